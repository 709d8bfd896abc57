package dataset

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// rows cuts lines into cells. Unlike encoding/csv it bounds a row's size, allocates nothing, and
// passes over rows without cutting them; BenchmarkRows compares the two.
type rows struct {
	*lines
	separator byte
	start     place    // where the current row begins
	cells     [][]byte // trimmed; valid until the next line
	unquoted  []byte
	ends      []int
}

// skip passes over the row that begins on the current line.
func (r *rows) skip() error {
	if bytes.IndexByte(r.text, '"') < 0 {
		return nil
	}
	return r.split()
}

// split cuts the row that begins on the current line, and reads on if a quote is open at its end.
func (r *rows) split() error {
	r.start = r.place
	r.cells = r.cells[:0]
	if bytes.IndexByte(r.text, '"') >= 0 {
		return r.splitQuoted()
	}
	text, separator, cells, from := r.text, r.separator, r.cells, 0
	for i, b := range text {
		if b == separator {
			if cells = append(cells, trim(text[from:i])); len(cells) == MaxColumns {
				return r.tooWide()
			}
			from = i + 1
		}
	}
	cells = append(cells, trim(text[from:]))
	r.cells = cells
	return nil
}

func (r *rows) splitQuoted() (err error) {
	r.unquoted, r.ends = r.unquoted[:0], r.ends[:0]
	for rest := r.text; ; rest = rest[1:] {
		if len(r.ends) == MaxColumns {
			return r.tooWide()
		}
		if rest, err = r.cutCell(rest); err != nil {
			return err
		}
		r.ends = append(r.ends, len(r.unquoted))
		if len(rest) == 0 {
			break
		}
	}
	from := 0
	for _, end := range r.ends {
		r.cells = append(r.cells, trim(r.unquoted[from:end]))
		from = end
	}
	return nil
}

// cutCell appends the first cell of text to r.unquoted, and returns the text from its separator on.
func (r *rows) cutCell(text []byte) ([]byte, error) {
	from, line := len(r.unquoted), r.line
	rest, open := bytes.CutPrefix(bytes.TrimLeft(text, " "), []byte{'"'})
	for open {
		inside, after, found := bytes.Cut(rest, []byte{'"'})
		r.unquoted = append(r.unquoted, inside...)
		switch {
		case !found:
			if len(r.unquoted) > MaxLine || !r.next() {
				return nil, r.unclosed(line)
			}
			r.unquoted, rest = append(r.unquoted, '\n'), r.text
		case len(after) > 0 && after[0] == '"':
			r.unquoted, rest = append(r.unquoted, '"'), after[1:]
		default:
			if after = bytes.TrimLeft(after, " "); len(after) == 0 || after[0] == r.separator {
				return after, nil
			}
			if r.line != line {
				return nil, r.unclosed(line)
			}
			open = false // as in `"Best" buys`: the quotes are part of the text
		}
	}
	end := bytes.IndexByte(text, r.separator)
	if end < 0 {
		end = len(text)
	}
	r.unquoted = append(r.unquoted[:from], text[:end]...)
	return text[end:], nil
}

func (r *rows) unclosed(line int) error {
	if r.err != nil {
		return r.err
	}
	return invalid(`%v opens a quote that is never closed; close it, or quote the cell and double the quotes in it ("")`, place{r.path, line})
}

func (r *rows) tooWide() error {
	return invalid("%v has more than the limit of %d columns; save data this wide as LIBSVM", r.start, MaxColumns)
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
