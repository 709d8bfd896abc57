package dataset

import (
	"context"
	"encoding/binary"
	"os"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/braid-ml/braid/internal/textfile"
)

// Pass says which examples a Read wants.
type Pass struct {
	Part, Parts int  // one share of the examples; the zero value is all of them
	Unlabelled  bool // labels may be absent, and are not read

	// Progress, if set, is told now and then how many of the files' bytes have been read.
	Progress func(done, total int64)
}

// Read calls visit with each example of a share, which is valid until visit returns. The shares of
// one Source hold each example once, and each is spread evenly over the files. Read returns the
// number of rows in all shares, by which trainers can tell that they have the same files.
func (s *Schema) Read(ctx context.Context, source Source, pass Pass, visit func(*Example) error) (rows int64, err error) {
	w, err := newWalk(source, pass)
	if err != nil {
		return 0, err
	}
	labels, ids := s.labels(), s.columnIDs()
	var e Example
	for _, path := range source.Paths {
		h, l, err := s.open(path, source, !pass.Unlabelled)
		if err != nil {
			return 0, err
		}
		err = w.file(ctx, s, h, l, func(r *record) error {
			if !pass.Unlabelled {
				class, err := labels.class(r.label, r.place)
				if err != nil {
					return err
				}
				e.Positive = class == 1
			}
			if s.Format == LIBSVM {
				e.Numbers = r.numbers
			} else if err := s.fill(&e, r, l, ids); err != nil {
				return err
			}
			return visit(&e)
		})
		if err != nil {
			return 0, err
		}
	}
	return w.rows, nil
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

// walk goes through the records of one share of some files.
type walk struct {
	Source
	Pass
	done, total int64 // bytes on disk
	rows        int64 // passed so far, of all shares
	own         int64 // the row of the current round that is this share's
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

// owns deals the next row. Each round of Parts rows starts at a random part, so that a pattern in
// the file, such as alternating labels, cannot line up with the parts.
func (w *walk) owns() bool {
	row, parts := w.rows, int64(w.Parts)
	w.rows++
	if parts <= 1 {
		return true
	}
	if row%parts == 0 {
		w.own = row + (int64(scramble(row)>>2)+int64(w.Part))%parts
	}
	return row == w.own
}

func scramble(n int64) uint64 {
	var b [8]byte
	binary.LittleEndian.PutUint64(b[:], uint64(n))
	return xxh3.Hash(b[:])
}

func (w *walk) file(ctx context.Context, s *Schema, h *head, l *layout, visit func(*record) error) error {
	file, err := textfile.Open(h.path, w.Encoding)
	if err != nil {
		return err
	}
	defer file.Close()
	in := rows{lines: newLines(h.path, file), separator: h.separator}
	label, hasLabel := -1, false
	if s.Format == Table {
		label, l.decimals = l.positions[s.labelColumn()], h.decimals(l.width, w.Decimal, s.DecimalComma)
		// Data to predict may keep the label's column, with nothing in it.
		hasLabel = !w.Unlabelled || label >= 0 && slices.ContainsFunc(h.rows, func(r row) bool {
			return r.line >= l.firstLine && len(r.cell(label)) > 0
		})
	}
	var r record
	empty := w.Parts <= 1 // one share of several may well be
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
		r.place = in.place
		var isExample bool
		switch owned := w.owns(); {
		case s.Format == LIBSVM && owned:
			text := trim(in.text)
			if first, _ := cutToken(text); len(first) > 0 {
				r.label, r.numbers, err = parseLIBSVM(text, r.place, r.numbers[:0])
				isExample = true
			}
		case s.Format == LIBSVM:
		case !owned:
			err = in.skip()
		default:
			if err = in.split(); err == nil {
				isExample, err = l.check(&in, hasLabel)
			}
			if r.cells = in.cells; isExample && label >= 0 {
				r.label = r.cells[label]
			}
		}
		if err == nil && isExample {
			empty, err = false, visit(&r)
		}
		if err != nil {
			return err
		}
	}
	w.done += file.Size()
	if empty && in.err == nil {
		return noExamples(h.path)
	}
	return in.err
}
