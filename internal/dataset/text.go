package dataset

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/zeebo/xxh3"
	"golang.org/x/text/unicode/norm"
)

// missing reports whether a cell is empty, or spells "no value" as R, pandas, SQL or a spreadsheet does.
func missing(cell []byte) bool {
	if len(cell) > 4 {
		return false
	}
	var lower [4]byte
	for i, b := range cell {
		if b-'A' < 26 {
			b += 'a' - 'A'
		}
		lower[i] = b
	}
	switch string(lower[:len(cell)]) {
	case "", "?", "na", "n/a", "nan", "null", `\n`, "#n/a", "<na>":
		return true
	}
	return false
}

// categoryID hashes a cell under its column's id. Saved models depend on it, so it cannot change.
// Letter case counts, as it does in many ids.
func categoryID(column uint64, cell []byte) uint64 {
	var bits byte
	for _, b := range cell {
		bits |= b
	}
	switch {
	case bits >= utf8.RuneSelf:
		cell = norm.NFC.Bytes(cell)
	case missing(cell):
		cell = nil
	default:
		// pandas writes the integers of a column with gaps as 12.0.
		if whole, ok := bytes.CutSuffix(cell, []byte(".0")); ok && allDigits(bytes.TrimPrefix(whole, []byte("-"))) {
			cell = whole
		}
	}
	return xxh3.HashSeed(cell, column)
}

// columnIDs returns the id of each column: a hash of its name, or of its position if it has none.
func (s *Schema) columnIDs() []uint64 {
	ids := make([]uint64, len(s.Columns))
	for i, c := range s.Columns {
		if ids[i] = xxh3.HashString(nameKey(c.Name)); c.Name == "" {
			ids[i] = xxh3.HashSeed(nil, uint64(i)+1)
		}
	}
	return ids
}

// nameKey is equal for two spellings of one column's name.
func nameKey(name string) string {
	words := strings.FieldsFunc(strings.ToLower(norm.NFKC.String(name)), func(r rune) bool { return r <= ' ' || r == '_' })
	return strings.TrimLeft(strings.Join(words, " "), "# ")
}
