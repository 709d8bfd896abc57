package dataset

import (
	"bytes"
	"slices"
)

// layout says where one file keeps a schema's columns.
type layout struct {
	firstLine int      // the lines above it are titles and the header
	header    [][]byte // nil if there is none
	joined    bool     // a row like the header is the header again, and not data
	width     int
	positions []int // of each column of the schema in this file, or -1
	decimals  []decimals
}

// layoutAt begins the layout of a table whose first row, a header if named, is h.rows[top].
func (h *head) layoutAt(top int, named bool) *layout {
	r := h.rows[top]
	if named {
		// A few names that are all numbers, such as 0,1,2, could well be data too.
		word := slices.ContainsFunc(r.cells, func(name []byte) bool { _, number := parsePlain(name); return !number })
		return &layout{firstLine: r.next, header: r.cells, joined: !h.parquet && (word || len(r.cells) > 4), width: len(r.cells)}
	}
	if top == 0 {
		return &layout{width: h.width}
	}
	return &layout{firstLine: h.rows[top-1].next, width: h.width}
}

// asFirst is the layout of the file that set the schema's columns.
func (h *head) asFirst(top int, named bool) *layout {
	l := h.layoutAt(top, named)
	for i := range l.width {
		l.positions = append(l.positions, i)
	}
	return l
}

// match finds the schema's columns in a file: by name if both have a header, and else by position.
func (s *Schema) match(h *head, needLabel bool) (*layout, error) {
	l, err := s.matchColumns(h, needLabel)
	if err != nil {
		return nil, err
	}
	return l, s.checkDates(h, l)
}

func (s *Schema) matchColumns(h *head, needLabel bool) (*layout, error) {
	if h.format != s.Format {
		return nil, invalid("%s is %s, but training began with %s; give every file in one format", h.path, h.format.inWords(), s.Format.inWords())
	}
	if s.Format == LIBSVM {
		return &layout{}, nil
	}
	if s.Start != nil && s.Start.Hash == h.hash && uint(s.Start.Top) < uint(len(h.rows)) {
		if l := h.asFirst(s.Start.Top, s.Start.Named); l.width == len(s.Columns) {
			return l, nil
		}
	}
	wanted := map[string]int{}
	for i, c := range s.Columns {
		if key := nameKey(c.Name); key != "" {
			wanted[key] = i
		}
	}
	if h.parquet && len(wanted) > 0 {
		return s.matchNames(h, 0, wanted, needLabel)
	} else if h.parquet {
		return s.matchPositions(h, false, needLabel)
	}
	for top, r := range h.rows[:min(len(h.rows), 50)] {
		names, words := 0, 0
		for _, cell := range r.cells {
			if _, known := wanted[nameKey(string(cell))]; known {
				names++
				if _, number := parsePlain(cell); !number {
					words++
				}
			}
		}
		// A row of data may hold numbers that are names too, but hardly all of them in their order.
		if (top == 0 || names > 2) && names > 0 && s.listsNames(r.cells) {
			return s.matchNames(h, top, wanted, needLabel)
		}
		if words > 0 && 2*names >= min(len(wanted), h.width) && (names > 1 || top == 0 || h.width == 1) {
			return s.matchNames(h, top, wanted, needLabel)
		}
	}
	return s.matchPositions(h, len(wanted) > 0, needLabel)
}

// listsNames reports whether cells are the schema's names in order. An index and columns that
// prediction does not need may be left out.
func (s *Schema) listsNames(cells [][]byte) bool {
	if isIndex(cells[0]) {
		cells = cells[1:]
	}
	for _, c := range s.Columns {
		if len(cells) > 0 && string(cells[0]) == c.Name {
			cells = cells[1:]
		} else if c.Kind != Label && c.Kind != Ignored {
			return false
		}
	}
	return filled(cells) == 0
}

func (s *Schema) matchNames(h *head, top int, wanted map[string]int, needLabel bool) (*layout, error) {
	l := h.layoutAt(top, true)
	l.positions = slices.Repeat([]int{-1}, len(s.Columns))
	at := h.at(top)
	for position, name := range l.header {
		i, ok := wanted[nameKey(string(name))]
		if len(name) == 0 && position < len(s.Columns) && s.Columns[position].Name == "" {
			i, ok = position, true
		}
		if ok && l.positions[i] >= 0 {
			return nil, invalid("%v: columns %d and %d are both called %s; rename one", at, l.positions[i]+1, position+1, show(name))
		} else if ok {
			l.positions[i] = position
		}
	}
	for i, c := range s.Columns {
		if l.positions[i] < 0 && c.Kind != Ignored && (c.Kind != Label || needLabel) {
			return nil, invalid("%v has no column %s, which training had; add it, or correct its name", at, show(s.column(i)))
		}
	}
	return l, nil
}

// check reports whether a row is an example. Blank rows and comments are not, nor is the header
// where joined files repeat it.
func (l *layout) check(in *rows, hasLabel bool) (bool, error) {
	cells, at := in.cells, in.start
	if len(cells[0]) == 0 && filled(cells) == 0 {
		// Without a label, bare separators or quotes are an example with every cell missing, and are owed a prediction.
		return !hasLabel && len(cells) == l.width && (l.width > 1 || at.parquet || len(trim(in.text)) > 0), nil
	}
	if len(cells) < l.width || filled(cells[l.width:]) > 0 {
		if len(cells) == 1 && cells[0][0] == '#' {
			return false, nil
		}
		if len(cells) == 1 {
			return false, invalid("%v, %s, is not a row of %d fields; remove or correct it", at, show(cells[0]), l.width)
		}
		others := "the other rows have"
		if l.header != nil {
			others = "the header has"
		}
		return false, invalid("%v has %d fields, and %s %d; correct the line, and quote any cell that holds the separator", at, len(cells), others, l.width)
	}
	return !l.repeatsHeader(cells), nil
}

func (l *layout) repeatsHeader(cells [][]byte) bool {
	return l.joined && slices.EqualFunc(cells, l.header, bytes.Equal)
}

// plainlyExample reports whether the first cells of a row of the right width show that check would pass it.
func (l *layout) plainlyExample(first [][]byte) bool {
	return len(first[0]) > 0 && (l.header == nil || !slices.EqualFunc(first, l.header[:len(first)], bytes.Equal))
}
