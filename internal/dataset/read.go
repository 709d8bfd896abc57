package dataset

import "context"

// Pass says how to Read.
type Pass struct {
	Unlabelled bool // labels may be absent, and are not read

	// Progress, if set, is told now and then how many of the files' bytes have been read.
	Progress func(done, total int64)
}

// Read calls visit with each example, which is valid until visit returns. It returns their
// number, by which trainers can tell that they have the same files.
func (s *Schema) Read(ctx context.Context, source Source, pass Pass, visit func(*Example) error) (rows int64, err error) {
	w, err := newWalk(source, Source.inputs, pass)
	if err != nil {
		return 0, err
	}
	b := s.builder(pass)
	err = w.files(ctx, func() *Schema { return s }, func(f *input) error {
		l, err := s.match(f.head, !pass.Unlabelled)
		if err != nil {
			return err
		}
		return w.records(ctx, f, w.cutter(s, f.head, l), func(r *record) error {
			if err := b.build(r, l); err != nil {
				return err
			}
			return visit(&b.example)
		})
	})
	return w.rows, err
}

// builder turns records into examples.
type builder struct {
	schema  *Schema
	labels  *labels // nil if they are not read
	example Example

	ids, gaps           []uint64 // of each column, and of its missing cells
	categories, numbers []int    // the columns of each kind
}

func (s *Schema) builder(pass Pass) *builder {
	b := &builder{schema: s, ids: s.columnIDs()}
	for i, c := range s.Columns {
		b.gaps = append(b.gaps, categoryID(b.ids[i], nil))
		switch c.Kind {
		case Category:
			b.categories = append(b.categories, i)
		case Numeric:
			b.numbers = append(b.numbers, i)
		}
	}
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
	return b.fill(r, l)
}

func (b *builder) fill(r *record, l *layout) error {
	categories, numbers := b.example.Categories[:0], b.example.Numbers[:0]
	for _, i := range b.categories {
		id := b.gaps[i]
		if cell := r.cells[l.positions[i]]; len(cell) > 0 {
			id = categoryID(b.ids[i], cell)
		}
		categories = append(categories, id)
	}
	for _, i := range b.numbers {
		position := l.positions[i]
		switch value, reading := parseCell(r.cells[position], l.decimals[position]); reading {
		case isNumber:
			numbers = append(numbers, Number{b.ids[i], value})
		case isMissing:
			categories = append(categories, b.gaps[i])
		case isAmbiguous:
			return ambiguous(r.place, r.cells[position], b.schema.column(i))
		case isText:
			return invalid("%v: %s is not a number, and column %s held numbers in training; correct or empty the cell", r.place, show(r.cells[position]), show(b.schema.column(i)))
		}
	}
	b.example.Categories, b.example.Numbers = categories, numbers
	return nil
}

func ambiguous(at place, cell []byte, column string) error {
	return invalid("%v: the mark in %s, in column %s, may set off decimals or thousands; say --decimal point or --decimal comma", at, show(cell), show(column))
}
