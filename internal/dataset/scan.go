package dataset

import (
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
	*cutter
	file      place
	separator byte
}

// Scan is Read for a caller that will want only some of the examples, and does not yet know which.
// It calls visit with each example's row, unparsed, in a form that is valid until visit returns.
func (s *Schema) Scan(ctx context.Context, source Source, progress func(done, total int64), visit func(row []byte) error) (*Parser, error) {
	w, err := newWalk(source, Source.Files, Pass{Progress: progress})
	if err != nil {
		return nil, err
	}
	var files []scanned
	var row []byte
	err = w.files(ctx, func() *Schema { return s }, func(f *input) error {
		l, err := s.match(f.head, true)
		if err != nil {
			return err
		}
		c := w.cutter(s, f.head, l)
		files = append(files, scanned{c, f.in.place, f.separator})
		return w.lines(ctx, f, l, func(in *rows) error {
			line := in.line
			if isExample, err := c.pass(in); err != nil || !isExample {
				return err
			}
			row = binary.AppendUvarint(binary.AppendUvarint(row[:0], uint64(len(files)-1)), uint64(line))
			if in.line == line {
				row = append(row, in.text...)
			} else { // only the cells are left of its earlier lines
				row = appendQuoted(row, in.cells, in.separator)
			}
			return visit(row)
		})
	})
	if err != nil {
		return nil, err
	}
	return &Parser{files: files, builder: s.builder(w.Pass), in: rows{lines: &lines{ended: true}}}, nil
}

// Parse returns a row's example, which is valid until the next call.
func (p *Parser) Parse(row []byte) (*Example, error) {
	file, n := binary.Uvarint(row)
	line, m := binary.Uvarint(row[n:])
	f := &p.files[file]
	p.in.place, p.in.text, p.in.separator = place{f.file.path, int(line), f.file.parquet}, row[n+m:], f.separator
	if isExample, err := f.cut(&p.in, &p.record); err != nil {
		return nil, err
	} else if !isExample {
		return nil, invalid("%v is not the example that it was; was the row altered?", p.record.place)
	}
	if err := p.builder.build(&p.record, f.layout); err != nil {
		return nil, err
	}
	return &p.builder.example, nil
}
