package dataset

import (
	"bytes"
	"context"
	"encoding/binary"
)

// Parser parses the rows of one Scan, in any order. It is not safe for concurrent use.
type Parser struct {
	files   []scanned
	builder *builder
	in      rows
	record  record
}

type scanned struct {
	cutter
	path      string
	separator byte
}

// Scan is Read for a caller that will want only some of the examples, and does not yet know which.
// It calls visit with each row, unparsed, in a form that is valid until visit returns.
func (s *Schema) Scan(ctx context.Context, source Source, progress func(done, total int64), visit func(row []byte) error) (*Parser, error) {
	w, err := newWalk(source, Pass{Progress: progress})
	if err != nil {
		return nil, err
	}
	p := &Parser{builder: s.builder(w.Pass), in: rows{lines: new(lines)}}
	var row []byte
	for file, path := range source.Paths {
		h, l, err := s.open(path, source, true)
		if err != nil {
			return nil, err
		}
		p.files = append(p.files, scanned{w.cutter(s, h, l), h.path, h.separator})
		err = w.lines(ctx, h, l, func(in *rows) error {
			line := in.line
			if s.Format == Table {
				if err := in.skip(); err != nil {
					return err
				}
			}
			row = binary.AppendUvarint(binary.AppendUvarint(row[:0], uint64(file)), uint64(line))
			if in.line == line {
				row = append(row, in.text...)
			} else { // only the cells are left of its earlier lines
				row = appendQuoted(row, in.cells, in.separator)
			}
			return visit(row)
		})
		if err != nil {
			return nil, err
		}
	}
	return p, nil
}

func appendQuoted(row []byte, cells [][]byte, separator byte) []byte {
	for _, cell := range cells {
		row = append(append(row, '"'), bytes.ReplaceAll(cell, []byte(`"`), []byte(`""`))...)
		row = append(row, '"', separator)
	}
	return row[:len(row)-1]
}

// Parse returns a row's example, which is valid until the next call, or nil if it has none.
func (p *Parser) Parse(row []byte) (*Example, error) {
	file, n := binary.Uvarint(row)
	line, m := binary.Uvarint(row[n:])
	f := &p.files[file]
	p.in.place, p.in.text, p.in.separator = place{f.path, int(line)}, row[n+m:], f.separator
	if isExample, err := f.cut(&p.in, &p.record); err != nil || !isExample {
		return nil, err
	}
	if err := p.builder.build(&p.record, f.layout); err != nil {
		return nil, err
	}
	return &p.builder.example, nil
}
