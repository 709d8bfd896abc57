package dataset

import (
	"bytes"
	"context"

	"github.com/braid-ml/braid/internal/parquetfile"
	"github.com/braid-ml/braid/internal/textfile"
)

// input is an open file, before its first line.
type input struct {
	*head
	in          rows
	compression string
	offset      func() int64 // about how many of its bytes have been read
	close       func()
}

// openInput opens a file and reads its head. trained is nil for the first training file.
func openInput(ctx context.Context, path, encoding string, trained *Schema) (f *input, err error) {
	if textfile.Rereadable(path) == nil && parquetfile.Is(path) {
		return openParquet(path)
	}
	stream := textfile.NewStream(ctx, path, encoding)
	f = &input{in: rows{lines: newLines(textfile.Name(path), stream)}, offset: stream.Offset, close: stream.Close}
	if f.head, err = readHead(f.in.lines, trained); err != nil {
		stream.Close()
		return nil, err
	}
	f.in.separator, f.compression = f.separator, stream.Compression()
	return f, nil
}

// openParquet presents a Parquet file as CSV whose header is line 0, so that lines count its rows.
func openParquet(path string) (*input, error) {
	file, err := parquetfile.Open(path)
	if err != nil {
		return nil, err
	}
	source := &parquetLines{file: file, at: place{path: path, parquet: true}}
	f := &input{in: rows{lines: &lines{place: source.at, read: source.next}, separator: ','}, offset: file.Offset, close: file.Close}
	if f.head, err = parquetHead(file, &f.in); err != nil {
		file.Close()
		return nil, err
	}
	return f, nil
}

func parquetHead(file *parquetfile.File, in *rows) (*head, error) {
	h := &head{path: in.path, format: Table, separator: ',', width: len(file.Columns), parquet: true, lists: file.Lists}
	switch {
	case h.width > MaxColumns:
		return nil, tooWide(in.place)
	case h.width == 0:
		return nil, invalid("%s has no column with one value in each row; give each feature a column of its own", h.path)
	}
	header := row{next: 1}
	for i := range file.Columns {
		c := &file.Columns[i]
		header.cells, h.typed = append(header.cells, trim([]byte(c.Name))), append(h.typed, !c.Text)
	}
	h.rows = []row{header}
	if in.peek(); in.err != nil {
		return nil, in.err
	}
	first := rows{lines: in.peeked(), separator: ','}
	below, err := first.all()
	h.rows = append(h.rows, below...)
	return h, err
}

type parquetLines struct {
	file *parquetfile.File
	at   place
	line []byte
}

func (p *parquetLines) next() ([]byte, error) {
	cells, err := p.file.Next()
	if err != nil {
		return nil, err
	}
	p.at.line++
	p.line = p.line[:0]
	for i, cell := range cells {
		if len(p.line)+len(cell) > MaxLine {
			return nil, invalid("%v is longer than the limit of %d MiB; leave out column %s", p.at, MaxLine>>20, show(p.file.Columns[i].Name))
		}
		p.line = append(append(p.line, cell...), ',')
	}
	if bytes.Count(p.line, []byte{','}) > len(cells) || bytes.IndexByte(p.line, '"') >= 0 {
		p.line = appendQuoted(p.line[:0], cells, ',')
		return p.line, nil
	}
	return p.line[:len(p.line)-1], nil
}
