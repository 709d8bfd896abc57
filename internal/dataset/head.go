package dataset

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

// head is the start of a file, from which its format and layout are told.
type head struct {
	path      string
	hash      uint64 // of its text
	format    Format
	separator byte
	width     int   // the commonest number of cells
	rows      []row // the ones that are not blank

	parquet bool     // so the first row is a header
	typed   []bool   // the columns that Parquet holds as something other than text
	lists   []string // and those that it holds as lists, which are left out
}

type row struct {
	line, next int // its first line, and the line after its last
	cells      [][]byte
}

func (r row) cell(i int) []byte {
	if i >= len(r.cells) {
		return nil
	}
	return r.cells[i]
}

// at returns the place of h.rows[i].
func (h *head) at(i int) place { return place{h.path, h.rows[i].line, h.parquet} }

var (
	jsonStart    = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"[^"\n]*"\s*:`)
	packedSuffix = regexp.MustCompile(`\.(gz|zst|zstd|bz2)$`)
)

// readHead tells a file's format from its content, and from its name or a model's format where
// the content could be either. trained is nil for the first training file.
func readHead(l *lines, trained *Schema) (*head, error) {
	l.peek()
	text := l.held
	switch {
	case l.err != nil:
		return nil, l.err
	case 4*bytes.Count(text, []byte{0}) > len(text):
		return nil, invalid("%s is full of zero bytes; if it is text, name its encoding, as in --encoding utf-16le", l.path)
	case jsonStart.Match(text[:min(len(text), 1000)]):
		return nil, invalid("%s is JSON; save it as CSV or Parquet", l.path)
	}
	h := &head{path: l.path, hash: xxh3.Hash(text), format: Table}
	best := -1.0
	for _, separator := range []byte("\t;,|") {
		rows := headRows(l, separator)
		width, share := commonestWidth(rows)
		if share > best || share == best && h.losesTie(separator, width, rows) {
			best, h.separator, h.width, h.rows = share, separator, width, rows
		}
	}
	if len(h.rows) == 0 && l.ended {
		return nil, errEmpty
	} else if len(h.rows) == 0 {
		return nil, invalid("%s has no examples in its first %d lines; remove the blank ones", l.path, len(l.lengths))
	}

	var expected Format
	if trained != nil {
		expected = trained.Format
	}
	switch filepath.Ext(packedSuffix.ReplaceAllString(strings.ToLower(l.path), "")) {
	case ".svm", ".libsvm", ".svmlight", ".ffm":
		expected = LIBSVM
	case ".csv", ".tsv":
		expected = Table
	}
	words, pairs := countPairs(text[:min(len(text), headBytes)])
	switch {
	case h.width <= 1 && (pairs > 0 || expected == LIBSVM),
		expected != Table && 2*pairs > words,
		expected == LIBSVM && (pairs > 0 || h.separator == '\t'):
		h.format = LIBSVM
		return h, nil
	case best < 0.5 && (trained == nil || trained.Spaces || trained.features() > 1): // a lone column to predict from may hold spaces
		h.trySpaces(l, trained != nil)
	}
	nameRowNumbers(h.rows)
	return h, nil
}

// losesTie reports whether another separator, whose rows are as even, is the likelier. Tabs are rare inside cells,
// so they win, and commas that could all be decimal ones lose. Among the rest the widest table wins.
func (h *head) losesTie(separator byte, width int, rows []row) bool {
	switch {
	case h.separator == '\t' || width == 1:
		return false
	case separator == ',' && onlyDecimalCommas(h.rows):
		return false
	case h.separator == ',' && onlyDecimalCommas(rows):
		return true
	}
	return width > h.width
}

func onlyDecimalCommas(rows []row) bool {
	return !slices.ContainsFunc(rows, func(r row) bool {
		return slices.ContainsFunc(r.cells, func(cell []byte) bool { return bytes.IndexByte(cell, ',') >= 0 && isWords(cell) })
	})
}

// trySpaces takes single spaces for the separator, as NumPy and R write by default, if every row
// then has one width. Whole numbers alone could be LIBSVM's bare ids, unless a table is due.
func (h *head) trySpaces(l *lines, table bool) {
	rows := headRows(l, ' ')
	if len(rows) == 0 {
		return
	}
	if names := rows[0].cells; len(names) > 1 && string(names[0]) == "#" { // NumPy's header
		rows[0].cells = names[1:]
	}
	width := len(rows[len(rows)-1].cells)
	for i, r := range rows {
		if n := len(r.cells); width < 2 || filled(r.cells) < n || n != width && (i > 0 || !hasRowNumbers(rows)) {
			return
		}
		table = table || slices.ContainsFunc(r.cells[1:], func(cell []byte) bool { return !allDigits(cell) })
	}
	if table {
		h.separator, h.width, h.rows = ' ', width, rows
	}
}

// nameRowNumbers gives an empty name to the row numbers that R's write.table leaves out of its header.
func nameRowNumbers(rows []row) {
	if hasRowNumbers(rows) {
		rows[0].cells = slices.Insert(rows[0].cells, 0, nil)
	}
}

func hasRowNumbers(rows []row) bool {
	isNumber := func(cell []byte) bool { _, ok := parsePlain(cell); return ok }
	names := rows[0].cells
	if len(rows) < 3 || filled(names) < len(names) || slices.ContainsFunc(names, isNumber) {
		return false
	}
	seen, last := map[string]bool{}, false
	for _, r := range rows[1:] {
		if number := r.cells[0]; len(r.cells) != len(names)+1 || !allDigits(number) || number[0] == '0' || seen[string(number)] {
			return false
		}
		seen[string(r.cells[0])], last = true, last || len(r.cells[len(names)]) > 0
	}
	return last && len(names) > 1 // and not a separator at the end of each row, or a title
}

func headRows(l *lines, separator byte) []row {
	r := rows{lines: l.peeked(), separator: separator}
	all, err := r.all()
	if err != nil && len(all) == 0 { // stands in for the row, so that its error is reached
		return []row{{r.start.line, r.start.line + 1, bytes.SplitN(l.held, []byte{separator}, MaxColumns+1)}}
	}
	return all // reading the file will report a later error, if this is its separator
}

// all returns the rows that are not blank, up to the first that is malformed. They share the memory
// of their lines, so those must be peeked ones.
func (r *rows) all() (all []row, err error) {
	for r.next() {
		if err := r.split(); err != nil {
			return all, err
		}
		if filled(r.cells) > 0 {
			all = append(all, row{r.start.line, r.line + 1, r.cells})
			r.cells, r.unquoted = nil, nil
		}
	}
	return all, nil
}

// commonestWidth returns the commonest width above 1 and the share of rows that have it, or else 1 and 0.
func commonestWidth(rows []row) (width int, share float64) {
	counts := map[int]int{}
	width = 1
	for _, r := range rows {
		if n := len(r.cells); n > 1 {
			if counts[n]++; counts[n] > counts[width] {
				width = n
			}
		}
	}
	if counts[width] == 0 || 10*counts[width] < len(rows) {
		return 1, 0
	}
	return width, float64(counts[width]) / float64(len(rows))
}

// countPairs counts the words that follow each line's first, and those among them like id:value.
func countPairs(text []byte) (words, pairs int) {
	for line := range bytes.Lines(text) {
		token, rest := cutToken(line)
		if bytes.ContainsAny(token, ",;|") {
			words++
			continue
		}
		for first := true; len(token) > 0; first = false {
			if _, value, ok := cutID(token); ok && len(value) > 0 {
				words, pairs = words+1, pairs+1
			} else if !first {
				words++
			}
			token, rest = cutToken(rest)
		}
	}
	return words, pairs
}
