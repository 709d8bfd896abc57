package dataset

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Summary is what a Survey learned.
type Summary struct {
	Schema              *Schema
	Rows                int64 // as Schema.Read counts them
	Examples, Positives int64
	Sample              []Example // drawn evenly from all the files, with their Numbers only
	Hints               []string  // for the user
}

// String tells the user how the files were read.
func (s *Summary) String() string {
	text := fmt.Sprintf("found %d examples, %d of them with the label %s", s.Examples, s.Positives, show(s.Schema.Positive))
	if s.Schema.Format == LIBSVM {
		return text
	}
	kinds := map[Kind]int{}
	for _, c := range s.Schema.Columns {
		kinds[c.Kind]++
	}
	return fmt.Sprintf("%s in column %s; the other columns are %d numeric and %d categorical",
		text, show(s.Schema.column(s.Schema.labelColumn())), kinds[Numeric], kinds[Category])
}

// Survey reads every training file once, so that any malformed line is found before training.
func Survey(ctx context.Context, source Source, o Options, progress func(done, total int64)) (*Summary, error) {
	s, err := survey(ctx, source, o, progress, -1)
	if err != nil {
		return nil, err
	}
	files := strings.Join(source.Paths, ", ")
	positive, err := s.labels.positive(o.Positive, files)
	if err != nil {
		return nil, err
	}
	s.Schema.Positive, s.Schema.Negative = s.labels.names[positive], s.labels.names[1-positive]
	s.Examples, s.Positives = s.counts[0]+s.counts[1], s.counts[positive]
	for i := range s.sample.examples {
		e := &s.sample.examples[i].Example
		e.Positive = e.Positive == (positive == 1)
		s.Sample = append(s.Sample, *e)
	}
	if s.Schema.Format == Table {
		if err := s.settleColumns(files); err != nil {
			return nil, err
		}
	}
	return &s.Summary, nil
}

// Glance returns the errors that a Survey would meet at the start of each file.
func Glance(ctx context.Context, source Source, o Options) error {
	_, err := survey(ctx, source, o, nil, 1000)
	return err
}

type surveyor struct {
	Summary
	labels  *labels
	counts  [2]int64 // of each class
	ids     []uint64
	tallies []tally
	sample  sample
	numbers []Number
}

var errEnough = errors.New("seen enough")

func survey(ctx context.Context, source Source, o Options, progress func(done, total int64), limit int) (*surveyor, error) {
	w, err := newWalk(source, Pass{Progress: progress})
	if err != nil {
		return nil, err
	}
	s := new(surveyor)
	for _, path := range source.Paths {
		h, l, err := s.open(path, source, o)
		if err != nil {
			return nil, err
		}
		examples := 0
		err = w.file(ctx, s.Schema, h, l, func(r *record) error {
			if examples++; examples == limit {
				return errEnough
			}
			return s.add(r, l)
		})
		if err != nil && !errors.Is(err, errEnough) {
			return nil, err
		}
	}
	s.Rows = w.rows
	return s, nil
}

func (s *surveyor) open(path string, source Source, o Options) (h *head, l *layout, err error) {
	if s.Schema != nil {
		if h, l, err = s.Schema.open(path, source, true); err != nil {
			return nil, nil, err
		}
		for position, name := range l.header {
			if len(name) > 0 && !slices.Contains(l.positions, position) {
				s.hint("%s: column %s is left out, as %s lacks it", path, show(name), source.Paths[0])
			}
		}
		return h, l, nil
	}
	if h, err = readHead(path, source.Encoding, ""); err != nil {
		return nil, nil, err
	}
	if s.Schema, l, err = newSchema(h, o); err != nil {
		return nil, nil, err
	}
	s.labels, s.ids, s.tallies = s.Schema.labels(), s.Schema.columnIDs(), make([]tally, len(s.Schema.Columns))
	return h, l, nil
}

func (s *surveyor) add(r *record, l *layout) error {
	class, err := s.labels.class(r.label, r.place)
	if err != nil {
		return err
	}
	s.counts[class]++
	s.numbers = append(s.numbers[:0], r.numbers...)
	for i, position := range l.positions {
		if t := &s.tallies[i]; s.Schema.Columns[i].Kind == Numeric && !t.plainlyText() {
			if value, ok := t.add(r.cells[position], l.decimals[position], r.place); ok {
				s.numbers = append(s.numbers, Number{s.ids[i], value})
			}
		}
	}
	s.sample.offer(scramble(s.counts[0]+s.counts[1]), class == 1, s.numbers)
	return nil
}

func (s *surveyor) hint(format string, args ...any) {
	s.Hints = append(s.Hints, fmt.Sprintf(format, args...))
}
