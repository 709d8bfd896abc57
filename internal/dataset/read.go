package dataset

import (
	"context"
	"encoding/binary"
	"os"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/braid-ml/braid/internal/textfile"
)

// Pass says how to Read.
type Pass struct {
	Unlabelled bool // labels may be absent, and are not read

	// Progress, if set, is told now and then how many of the files' bytes have been read.
	Progress func(done, total int64)
}

// Read calls visit with each example, which is valid until visit returns. It returns the number of
// rows, by which trainers can tell that they have the same files.
func (s *Schema) Read(ctx context.Context, source Source, pass Pass, visit func(*Example) error) (rows int64, err error) {
	w, err := newWalk(source, pass)
	if err != nil {
		return 0, err
	}
	b := s.builder(pass)
	for _, path := range source.Paths {
		h, l, err := s.open(path, source, !pass.Unlabelled)
		if err != nil {
			return 0, err
		}
		err = w.file(ctx, s, h, l, func(r *record) error {
			if err := b.build(r, l); err != nil {
				return err
			}
			return visit(&b.example)
		})
		if err != nil {
			return 0, err
		}
	}
	return w.rows, nil
}

// builder turns records into examples.
type builder struct {
	schema  *Schema
	labels  *labels // nil if they are not read
	ids     []uint64
	example Example
}

func (s *Schema) builder(pass Pass) *builder {
	b := &builder{schema: s, ids: s.columnIDs()}
	if !pass.Unlabelled {
		b.labels = s.labels()
	}
	return b
}

func (b *builder) build(r *record, l *layout) error {
	if b.labels != nil {
		class, err := b.labels.class(r.label, r.place)
		if err != nil {
			return err
		}
		b.example.Positive = class == 1
	}
	if b.schema.Format == LIBSVM {
		b.example.Numbers = r.numbers
		return nil
	}
	return b.schema.fill(&b.example, r, l, b.ids)
}

func (s *Schema) open(path string, source Source, needLabel bool) (*head, *layout, error) {
	h, err := readHead(path, source.Encoding, s.Format)
	if err != nil {
		return nil, nil, err
	}
	l, err := s.match(h, needLabel)
	return h, l, err
}

func (s *Schema) fill(e *Example, r *record, l *layout, ids []uint64) error {
	e.Categories, e.Numbers = e.Categories[:0], e.Numbers[:0]
	for i, position := range l.positions {
		switch s.Columns[i].Kind {
		case Category:
			e.Categories = append(e.Categories, categoryID(ids[i], r.cells[position]))
		case Numeric:
			switch value, reading := parseCell(r.cells[position], l.decimals[position]); reading {
			case isNumber:
				e.Numbers = append(e.Numbers, Number{ids[i], value})
			case isMissing:
				e.Categories = append(e.Categories, categoryID(ids[i], nil))
			case isAmbiguous:
				return ambiguous(r.place, r.cells[position], s.column(i))
			case isText:
				return invalid("%v: %s is not a number, and column %s held numbers in training; correct or empty the cell", r.place, show(r.cells[position]), show(s.column(i)))
			}
		}
	}
	return nil
}

func ambiguous(at place, cell []byte, column string) error {
	return invalid("%v: the mark in %s, in column %s, may set off decimals or thousands; say --decimal point or --decimal comma", at, show(cell), show(column))
}

// record is an example as the file spells it.
type record struct {
	place
	label   []byte
	cells   [][]byte // in a table
	numbers []Number // in LIBSVM
}

// walk goes through the rows of some files.
type walk struct {
	Source
	Pass
	done, total int64 // bytes on disk
	rows        int64 // passed so far
}

func newWalk(source Source, pass Pass) (*walk, error) {
	if d := source.Decimal; d != "" && d != "point" && d != "comma" {
		return nil, invalid("unknown --decimal %s; use point or comma", show(d))
	}
	if len(source.Paths) == 0 {
		return nil, invalid("no data; name a LIBSVM, CSV or TSV file")
	}
	w := &walk{Source: source, Pass: pass}
	for _, path := range source.Paths {
		if info, err := os.Stat(path); err == nil { // opening it will explain an error
			w.total += info.Size()
		}
	}
	return w, nil
}

func scramble(n int64) uint64 {
	var b [8]byte
	binary.LittleEndian.PutUint64(b[:], uint64(n))
	return xxh3.Hash(b[:])
}

// file visits the records of one file.
func (w *walk) file(ctx context.Context, s *Schema, h *head, l *layout, visit func(*record) error) error {
	c, empty := w.cutter(s, h, l), true
	var r record
	err := w.lines(ctx, h, l, func(in *rows) error {
		if isExample, err := c.cut(in, &r); err != nil || !isExample {
			return err
		}
		empty = false
		return visit(&r)
	})
	if err == nil && empty {
		return noExamples(h.path)
	}
	return err
}

// lines visits the first line of each row of one file. The visitor must read the row's other lines.
func (w *walk) lines(ctx context.Context, h *head, l *layout, visit func(*rows) error) error {
	file, err := textfile.Open(h.path, w.Encoding)
	if err != nil {
		return err
	}
	defer file.Close()
	in := rows{lines: newLines(h.path, file), separator: h.separator}
	for unreported := 0; in.next(); {
		if unreported -= len(in.text) + 1; unreported < 0 {
			unreported = 1 << 20
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if w.Progress != nil {
				w.Progress(w.done+file.Offset(), w.total)
			}
		}
		if in.line < l.firstLine {
			continue
		}
		w.rows++
		if err := visit(&in); err != nil {
			return err
		}
	}
	w.done += file.Size()
	return in.err
}

// cutter turns one file's rows into records.
type cutter struct {
	*layout
	format   Format
	label    int // its position in a table, or -1
	hasLabel bool
}

func (w *walk) cutter(s *Schema, h *head, l *layout) cutter {
	c := cutter{layout: l, format: s.Format, label: -1}
	if s.Format == Table {
		c.label, l.decimals = l.positions[s.labelColumn()], h.decimals(l.width, w.Decimal, s.DecimalComma)
		// Data to predict may keep the label's column, with nothing in it.
		c.hasLabel = !w.Unlabelled || c.label >= 0 && slices.ContainsFunc(h.rows, func(r row) bool {
			return r.line >= l.firstLine && len(r.cell(c.label)) > 0
		})
	}
	return c
}

func (c *cutter) cut(in *rows, r *record) (isExample bool, err error) {
	r.place = in.place
	if c.format == LIBSVM {
		text := trim(in.text)
		if first, _ := cutToken(text); len(first) == 0 {
			return false, nil
		}
		r.label, r.numbers, err = parseLIBSVM(text, r.place, r.numbers[:0])
		return true, err
	}
	if err = in.split(); err == nil {
		isExample, err = c.check(in, c.hasLabel)
	}
	if r.cells = in.cells; isExample && c.label >= 0 {
		r.label = r.cells[c.label]
	}
	return isExample, err
}
