package dataset

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"

	"github.com/braid-ml/braid/internal/textfile"
)

const (
	headLines = 500
	headBytes = 1 << 20
)

// head is the start of a file, from which its format and layout are told.
type head struct {
	path      string
	format    Format
	separator byte
	width     int   // the commonest number of cells
	rows      []row // the ones that are not blank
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

// readHead tells a file's format from its content, and from its name or a model's format where
// the content could be either.
func readHead(path, encoding string, expected Format) (*head, error) {
	text, err := headText(path, encoding)
	if err != nil {
		return nil, err
	}
	h := &head{path: path, format: Table}
	best := -1.0
	for _, separator := range []byte("\t;,|") {
		rows := headRows(text, separator)
		width, share := commonestWidth(rows)
		// Tabs are rare inside cells, so they win a tie; among the rest the widest table does.
		if share > best || share == best && width > h.width && h.separator != '\t' {
			best, h.separator, h.width, h.rows = share, separator, width, rows
		}
	}

	switch filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz")) {
	case ".svm", ".libsvm", ".svmlight", ".ffm":
		expected = LIBSVM
	case ".csv", ".tsv":
		expected = Table
	}
	words, pairs := countPairs(text)
	switch {
	case h.width <= 1 && (pairs > 0 || expected == LIBSVM),
		expected != Table && 2*pairs > words,
		expected == LIBSVM && (pairs > 0 || h.separator == '\t'):
		h.format = LIBSVM
	case len(h.rows) == 0:
		return nil, noExamples(path)
	}
	return h, nil
}

func noExamples(path string) error { return invalid("%s has no examples", path) }

func headText(path, encoding string) ([]byte, error) {
	file, err := textfile.Open(path, encoding)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var text []byte
	l := newLines(path, file)
	for n := 0; n < headLines && (len(text) < headBytes || n < 3) && l.next(); {
		text = append(append(text, l.text...), '\n')
		if len(l.text) > 0 {
			n++
		} else if len(text) >= headBytes {
			break
		}
	}
	if l.err == nil && 4*bytes.Count(text, []byte{0}) > len(text) {
		return nil, invalid("%s is full of zero bytes; if it is text, name its encoding, as in --encoding utf-16le; if it is an archive, unpack it", path)
	}
	return text, l.err
}

// headRows stops at the first malformed row: reading the file will report it, if this is its separator.
func headRows(text []byte, separator byte) (all []row) {
	r := rows{lines: newLines("", bytes.NewReader(text)), separator: separator}
	for r.next() {
		err := r.split()
		if err != nil && len(all) == 0 { // stands in for the row, so that its error is reached
			return []row{{r.start.line, r.start.line + 1, bytes.SplitN(text, []byte{separator}, MaxColumns+1)}}
		} else if err != nil {
			break
		}
		if filled(r.cells) > 0 {
			cells := slices.Clone(r.cells)
			for i := range cells {
				cells[i] = bytes.Clone(cells[i])
			}
			all = append(all, row{r.start.line, r.line + 1, cells})
		}
	}
	return all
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

// decimals settles the decimal mark of each of n columns: by the user's word, by the column's own
// numbers, by the file's, or by what is usual with its separator, unless training had decimal commas.
func (h *head) decimals(n int, stated string, trainedOnCommas bool) []decimals {
	marks := make([]decimals, n)
	switch stated {
	case "comma":
		return slices.Repeat([]decimals{decimalComma}, n)
	case "point":
		return marks
	}
	votes := make([]decimalVotes, n)
	var file decimalVotes
	for i := range votes {
		for _, r := range h.rows {
			votes[i].add(r.cell(i))
		}
		file.point += votes[i].point
		file.comma += votes[i].comma
	}
	usual := map[byte]decimals{',': decimalPoint, ';': unsettled, '\t': likelyPoint, '|': likelyPoint}[h.separator]
	if trainedOnCommas {
		usual = unsettled
	}
	for i := range marks {
		marks[i] = votes[i].winner(file.winner(usual))
	}
	return marks
}
