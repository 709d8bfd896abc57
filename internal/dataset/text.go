package dataset

import (
	"bytes"
	"cmp"
	"strings"
	"unicode"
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

// The classes of bytes that decide how a category is spelled.
const (
	digitByte = 1 << iota
	upperByte
	wideByte
)

var byteClasses = func() (classes [256]uint8) {
	for b := range classes {
		switch {
		case b >= '0' && b <= '9':
			classes[b] = digitByte
		case b >= 'A' && b <= 'Z':
			classes[b] = upperByte
		case b >= utf8.RuneSelf:
			classes[b] = wideByte
		}
	}
	return classes
}()

// categoryID hashes a cell under its column's id. Saved models depend on it, so it cannot change.
// Words are equal in any letter case, as a spreadsheet turns True into TRUE; codes, which hold a
// digit or are one letter, are not.
func categoryID(column uint64, cell []byte) uint64 {
	if n := len(cell); n > 4 && cell[n-1] != '.' && cell[n-2] != '.' && lowerASCII(cell) {
		return xxh3.HashSeed(cell, column) // nothing below would change it
	}
	if missing(cell) {
		return xxh3.HashSeed(nil, column)
	}
	var classes uint8
	for _, b := range cell {
		classes |= byteClasses[b]
	}
	if classes&wideByte != 0 && norm.NFKC.QuickSpan(cell) < len(cell) {
		cell = norm.NFKC.Bytes(cell)
	}
	switch {
	case classes&digitByte != 0:
		// pandas writes the integers of a column with gaps as 12.0.
		if whole, ok := bytes.CutSuffix(cell, []byte(".0")); ok && allDigits(bytes.TrimPrefix(whole, []byte("-"))) {
			cell = whole
		}
	case len(cell) > 1:
		if cell = bytes.TrimSuffix(cell, []byte(".")); classes != 0 {
			var room [128]byte // on the stack
			return xxh3.HashSeed(appendLower(room[:0], cell), column)
		}
	}
	return xxh3.HashSeed(cell, column)
}

// appendLower is bytes.ToLower without its allocation.
func appendLower(lower, text []byte) []byte {
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case b >= utf8.RuneSelf:
			r, size := utf8.DecodeRune(text[i:])
			lower, i = utf8.AppendRune(lower, unicode.ToLower(r)), i+size-1
		case b-'A' < 26:
			lower = append(lower, b+'a'-'A')
		default:
			lower = append(lower, b)
		}
	}
	return lower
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
	return cmp.Or(strings.TrimLeft(strings.Join(words, " "), "# "), strings.TrimSpace(name)) // "#" alone is a name
}
