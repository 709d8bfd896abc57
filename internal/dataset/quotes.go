package dataset

import "bytes"

// splitQuoted is split for a line with a quote in it.
func (r *rows) splitQuoted() (err error) {
	text := r.text
	// Spark, and R's write.table, put a backslash before a quote in a cell, where CSV doubles it.
	if bytes.Contains(text, []byte(`\"`)) && !r.requote('"') && r.requote('\\') {
		text = r.requoted
	}
	r.unquoted, r.ends = r.unquoted[:0], r.ends[:0]
	for rest := text; ; rest = rest[1:] {
		if len(r.ends) == MaxColumns {
			return tooWide(r.start)
		}
		if rest, err = r.cutCell(rest); err != nil {
			return err
		}
		if len(r.unquoted) > MaxLine {
			return invalid("%v begins a row that is longer than the limit of %d MiB", r.start, MaxLine>>20)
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

// requote reports whether every quote on the line begins a cell, ends one or follows escape in one.
// If so, r.requoted is the line as CSV spells it.
func (r *rows) requote(escape byte) bool {
	text, inside := r.text, false
	r.requoted = r.requoted[:0]
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case inside && b == escape && i+1 < len(text) && (text[i+1] == '"' || text[i+1] == escape):
			if i++; text[i] == '"' {
				r.requoted = append(r.requoted, '"')
			}
		case b != '"':
		case inside:
			if after := r.unpadded(text[i+1:]); len(after) > 0 && after[0] != r.separator {
				return false
			}
			inside = false
		default:
			if before := bytes.TrimRight(text[:i], " "); len(before) > 0 && before[len(before)-1] != r.separator && text[i-1] != r.separator {
				return false
			}
			inside = true
		}
		r.requoted = append(r.requoted, text[i])
	}
	return !inside
}

// unpadded drops the spaces beside a quote.
func (r *rows) unpadded(text []byte) []byte {
	for len(text) > 0 && text[0] == ' ' && r.separator != ' ' {
		text = text[1:]
	}
	return text
}

// cutCell appends the first cell of text to r.unquoted, and returns the text from its separator on.
func (r *rows) cutCell(text []byte) ([]byte, error) {
	from, line := len(r.unquoted), r.line
	rest, open := bytes.CutPrefix(r.unpadded(text), []byte{'"'})
	for open {
		inside, after, found := bytes.Cut(rest, []byte{'"'})
		r.unquoted = append(r.unquoted, inside...)
		switch {
		case !found:
			if len(r.unquoted) > MaxLine {
				return nil, invalid("%v opens a quote that is still open after the limit of %d MiB; close it", place{path: r.path, line: line}, MaxLine>>20)
			}
			if !r.next() {
				return nil, r.unclosed(line)
			}
			r.unquoted, rest = append(r.unquoted, '\n'), r.text
		case len(after) > 0 && after[0] == '"':
			r.unquoted, rest = append(r.unquoted, '"'), after[1:]
		default:
			if after = r.unpadded(after); len(after) == 0 || after[0] == r.separator {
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
	return invalid(`%v opens a quote that is never closed; close it, or quote the cell and double the quotes in it ("")`, place{path: r.path, line: line})
}

// appendQuoted spells cells as a row of CSV.
func appendQuoted(row []byte, cells [][]byte, separator byte) []byte {
	for _, cell := range cells {
		row = append(row, '"')
		for i := bytes.IndexByte(cell, '"'); i >= 0; i = bytes.IndexByte(cell, '"') {
			row, cell = append(append(row, cell[:i+1]...), '"'), cell[i+1:]
		}
		row = append(append(row, cell...), '"', separator)
	}
	return row[:len(row)-1]
}
