package dataset

import (
	"bytes"
	"math/bits"
	"slices"
	"unicode"
	"unicode/utf8"
)

// rows cuts lines into cells. Unlike encoding/csv it bounds a row's size, allocates nothing, and
// can cut just a row's first cells; BenchmarkRows compares the two.
type rows struct {
	*lines
	separator byte
	start     place    // where the current row begins
	cells     [][]byte // trimmed; valid until the next line
	requoted  []byte
	unquoted  []byte
	ends      []int
}

// split cuts the row that begins on the current line, and reads on if a quote is open at its end.
func (r *rows) split() error {
	r.start = r.place
	r.cells = r.cells[:0]
	if bytes.IndexByte(r.text, '"') >= 0 {
		return r.splitQuoted()
	}
	if !r.splitPlain(MaxColumns) {
		return tooWide(r.start)
	}
	return nil
}

// splitFirst cuts only the first n cells of the current line, if it has width cells and no quotes.
func (r *rows) splitFirst(n, width int) bool {
	if bytes.IndexByte(r.text, '"') >= 0 || bytes.Count(r.text, []byte{r.separator}) != width-1 {
		return false
	}
	r.splitPlain(n)
	return true
}

// splitPlain cuts up to most cells from a line without quotes, and reports whether that was all.
func (r *rows) splitPlain(most int) (all bool) {
	text, cells, from := slices.Clip(r.text), r.cells[:0], 0
	separator := uint64(r.separator) * eachByte
	var padding uint64
	for at := 0; at < len(text) && len(cells) < most; at += 64 {
		var found uint64 // a bit for each separator among 64 bytes
		for i, block := 0, text[at:min(at+64, len(text))]; i < len(block); i += 8 {
			w := word(block[i:], 'x')
			others := atLeast(w^separator, 1)
			padding |= (w | ^atLeast(w, '!')) & others
			found |= (others ^ highBits) >> 7 * 0x0102040810204080 >> 56 << (i & 63)
		}
		for ; found != 0; found &= found - 1 {
			end := at + bits.TrailingZeros64(found)
			cells, from = append(cells, text[from:end]), end+1
		}
	}
	if all = len(cells) < most; all {
		cells = append(cells, text[from:])
	}
	if r.cells = cells[:min(most, len(cells))]; padding != 0 {
		for i, cell := range r.cells {
			r.cells[i] = trim(cell)
		}
	}
	return all
}

func tooWide(at place) error {
	return invalid("%v has more than the limit of %d columns; save data this wide as LIBSVM", at, MaxColumns)
}

// trim drops padding of any kind, and the byte order marks that joining files leaves behind.
func trim(cell []byte) []byte {
	if len(cell) == 0 || cell[0]-'!' < utf8.RuneSelf-'!' && cell[len(cell)-1]-'!' < utf8.RuneSelf-'!' {
		return cell
	}
	return trimPadding(cell)
}

func trimPadding(cell []byte) []byte {
	return bytes.TrimFunc(cell, func(r rune) bool { return r <= ' ' || unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' })
}

func filled(cells [][]byte) (n int) {
	for _, cell := range cells {
		if len(cell) > 0 {
			n++
		}
	}
	return n
}
