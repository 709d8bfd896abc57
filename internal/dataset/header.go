package dataset

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// newSchema finds the columns and the label of the first training file. Columns that the user did
// not call categories are Numeric until the survey has seen their cells.
func newSchema(h *head, o Options) (*Schema, *layout, error) {
	s := &Schema{Format: h.format, Spaces: h.separator == ' '}
	if h.format == LIBSVM {
		if o.Label != "" && o.Label != "1" || len(o.Categorical) > 0 && !slices.Equal(o.Categorical, []string{"all"}) {
			return nil, nil, invalid("%s is LIBSVM, which has no columns; leave out --label and --categorical", h.path)
		}
		return s, &layout{}, nil
	}
	if h.width == 1 && h.parquet {
		return nil, nil, invalid("%s has one column, %s, besides any lists; give the label and each feature a column of its own", h.path, show(h.rows[0].cells[0]))
	}
	if h.width == 1 {
		return nil, nil, invalid("%v has no comma, semicolon, tab or | between columns, and no ID:VALUE pairs; save the file as CSV, TSV or LIBSVM, or name it *.svm if it lists bare ids", h.at(0))
	}
	label, top, named, err := h.findLabel(o)
	if err != nil {
		return nil, nil, err
	}
	l := h.asFirst(top, named)
	if !h.parquet {
		s.Start = &start{h.hash, top, named}
	}
	if label >= l.width {
		return nil, nil, invalid("%s has %d columns, so --label %s names none", h.path, l.width, o.Label)
	}
	s.Columns = make([]Column, l.width)
	positions := map[string]int{}
	for i := range s.Columns {
		s.Columns[i].Kind = Numeric
		if !named {
			continue
		}
		s.Columns[i].Name = string(l.header[i])
		key := nameKey(s.Columns[i].Name)
		if first, taken := positions[key]; taken && key != "" {
			if _, number := parsePlain(l.header[i]); number && !h.parquet {
				return nil, nil, invalid("%v is neither a header, as it has %s twice, nor an example, as its label is not like those below; correct the line", h.at(top), show(l.header[i]))
			}
			return nil, nil, invalid("%v: columns %d and %d are both called %s; rename one", h.at(top), first+1, i+1, show(l.header[i]))
		}
		positions[key] = i
	}
	if named {
		for i := range indexColumns(l.header) {
			s.Columns[i].Kind = Ignored
		}
	}
	s.Columns[label].Kind = Label
	return s, l, s.markCategories(h.path, o.Categorical)
}

var indexName = regexp.MustCompile(`^(Unnamed: 0(\.\d+)?|\.\.\.1)$`)

// isIndex reports whether a first column's name is what pandas and R give their row numbers.
func isIndex(name []byte) bool { return len(name) == 0 || indexName.Match(name) }

// indexColumns counts the row numbers at the start of a header. Each reading and saving may add some.
func indexColumns(names [][]byte) (n int) {
	for n < len(names)-1 && isIndex(names[n]) && (n == 0 || len(names[n]) > 0) {
		n++
	}
	return n
}

func (s *Schema) markCategories(path string, columns []string) error {
	for _, name := range columns {
		switch i, ok := s.find(name); {
		case ok && s.Columns[i].Kind == Label:
			return invalid("%s: column %s is the label; leave it out of --categorical", path, show(name))
		case ok:
			s.Columns[i].Kind = Category
		case strings.EqualFold(name, "all"):
			for i, c := range s.Columns {
				if c.Kind == Numeric {
					s.Columns[i].Kind = Category
				}
			}
		default:
			names := make([][]byte, len(s.Columns))
			for i := range names {
				names[i] = []byte(s.column(i))
			}
			return invalid("%s has no column %s; give --categorical all, or some of %s", path, show(name), list(names))
		}
	}
	return nil
}

// findLabel returns the label's column, the first of h.rows below any titles, and whether that row is a header.
func (h *head) findLabel(o Options) (label, top int, named bool, err error) {
	if h.parquet {
		label, err = h.findParquetLabel(o.Label)
		return label, 0, true, err
	}
	position, err := strconv.Atoi(o.Label)
	if o.Label != "" && (err != nil || position < 1 || position > h.width) {
		return h.findName(o.Label)
	}
	label = max(position-1, 0)
	top = h.belowTitles(label)
	if o.Label != "" && h.numbersColumns(top) && slices.ContainsFunc(h.rows[top].cells, func(name []byte) bool { return string(name) == o.Label }) {
		return h.findName(o.Label) // a name comes before a position, as in --categorical
	}
	if n := indexColumns(h.rows[top].cells); o.Label == "" && h.width > 2 && n > 0 && !h.isData(top, n, o.Positive) {
		return n, top, true, nil
	}
	named = !h.isData(top, label, o.Positive)
	if !named && top > 0 && filled(h.rows[top-1].cells) > h.width/2 && !bytes.HasPrefix(h.rows[top-1].cells[0], []byte("#")) {
		top, named = top-1, true // a header of the wrong width, which reading will report
	}
	return label, top, named, nil
}

func (h *head) findName(name string) (label, top int, named bool, err error) {
	key, first := nameKey(name), h.belowTitles(0)
	_, numeric := parsePlain([]byte(name))
	for top, r := range h.rows {
		label := slices.IndexFunc(r.cells, func(cell []byte) bool { return nameKey(string(cell)) == key })
		if label >= 0 && (2*filled(r.cells) > h.width || top == len(h.rows)-1 || h.labelLike(top+1, label)) {
			if (numeric || top > first) && h.repeats(top, label) && !h.namesNumbers(top) {
				break // one of the labels, and not their name
			}
			return label, top, true, nil
		}
	}
	return 0, 0, false, h.noLabel(name, first)
}

func (h *head) findParquetLabel(name string) (int, error) {
	if name == "" {
		return indexColumns(h.rows[0].cells), nil
	}
	var names Schema
	for _, cell := range h.rows[0].cells {
		names.Columns = append(names.Columns, Column{Name: string(cell)})
	}
	if label, ok := names.find(name); ok {
		return label, nil
	}
	return 0, h.noLabel(name, 0)
}

func (h *head) noLabel(name string, top int) error {
	return invalid("%s has no column %s: %s holds %s; give --label one of these, or a position from 1 to %d", h.path, show(name), h.at(top).within(), list(h.rows[top].cells), h.width)
}

// belowTitles returns the first row that is as wide as the table and more than half full, or holds a label.
func (h *head) belowTitles(label int) int {
	for i, r := range h.rows {
		full := len(r.cells) >= h.width && 2*filled(r.cells) > h.width
		if full || len(r.cells) > 1 && h.labelLike(i, label) {
			return i
		}
	}
	return 0
}

// labelLike reports whether a cell is a number, or repeats.
func (h *head) labelLike(i, column int) bool {
	cell := h.rows[i].cell(column)
	if _, r := parseCell(cell, decimalPoint); r == isNumber || len(cell) == 0 {
		return r == isNumber
	}
	return h.repeats(i, column)
}

// repeats reports whether a cell comes again below, in a row that is not a copy of its own.
func (h *head) repeats(i, column int) bool {
	cell := h.rows[i].cell(column)
	return slices.ContainsFunc(h.rows[i+1:], func(r row) bool {
		return bytes.EqualFold(r.cell(column), cell) && !slices.EqualFunc(r.cells, h.rows[i].cells, bytes.Equal)
	})
}

// isData tells a first row of data from a header.
func (h *head) isData(i, label int, positive string) bool {
	first := h.rows[i]
	if _, r := parseCell(first.cell(label), decimalPoint); r == isNumber {
		return !h.numbersColumns(i)
	}
	key := labelKey(string(first.cell(label)))
	switch {
	case h.namesNumbers(i):
		return false
	case h.labelLike(i, label):
		return true
	case missing(first.cell(label)): // an example without its label, unless its numbers could be names
		return slices.ContainsFunc(first.cells, func(cell []byte) bool { _, number := parsePlain(cell); return number })
	case len(first.cell(label)) == 1 && key == "1":
		return false // "y" and "t" are likelier names than the only positive
	}
	return key == "1" || key == "0" || positive != "" && key == labelKey(positive)
}

// numbersColumns reports whether row i is 0, 1, 2 and so on, as pandas names the columns of an array.
// A short such row could be data, so it must also stand above a column that has no whole number.
func (h *head) numbersColumns(i int) bool {
	cells, from := h.rows[i].cells, 0
	if isIndex(cells[0]) {
		from = 1
	}
	for n, cell := range cells[from:] {
		if string(cell) != strconv.Itoa(n) {
			return false
		}
	}
	for column := from; column < len(cells) && len(cells)-from > 1; column++ {
		whole := func(r row) bool { return allDigits(bytes.TrimPrefix(r.cell(column), []byte("-"))) }
		given := func(r row) bool { return !missing(r.cell(column)) }
		if below := h.rows[i+1:]; len(below) > 1 && !slices.ContainsFunc(below, whole) && slices.ContainsFunc(below, given) {
			return true
		}
	}
	return len(cells)-from > 4
}

// namesNumbers reports whether row i numbers the columns, or else has text above a column of
// numbers and no number of its own.
func (h *head) namesNumbers(i int) (found bool) {
	if h.numbersColumns(i) {
		return true
	}
	for column, cell := range h.rows[i].cells {
		switch _, r := parseCell(cell, decimalPoint); {
		case r == isNumber:
			return false
		case r == isText && !found:
			var counts [isMissing + 1]int
			for _, below := range h.rows[i+1:] {
				_, r := parseCell(below.cell(column), decimalPoint)
				counts[r]++
			}
			found = counts[isNumber] > 0 && counts[isText] == 0
		}
	}
	return found
}

// list shows the first few of some cells.
func list(cells [][]byte) string {
	var shown []string
	for _, cell := range cells[:min(len(cells), 20)] {
		shown = append(shown, show(cell))
	}
	if len(cells) > len(shown) {
		shown = append(shown, "...")
	}
	return strings.Join(shown, ", ")
}
