package dataset

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Summary is what a Survey learned.
type Summary struct {
	Schema              *Schema
	Rows                int64 // that Schema.Scan visits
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
	s := &surveyor{options: o}
	if err := s.survey(ctx, source, Source.Files, progress); err != nil {
		return nil, err
	}
	positive, err := s.labels.positive(o.Positive, source.names())
	if err == nil {
		err = s.settle(positive, source.names())
	}
	if err != nil {
		return nil, err
	}
	return &s.Summary, nil
}

// Glance returns the errors that a Survey would meet at the start of each file.
func Glance(ctx context.Context, source Source, o Options) error {
	return (&surveyor{options: o, limit: 1000}).survey(ctx, source, Source.Files, nil)
}

type surveyor struct {
	Summary
	options Options
	limit   int64    // of examples in each file, or 0
	profile *profile // nil unless the user will see it

	first   string // the file that set the columns
	labels  *labels
	counts  [2]int64 // of each class
	ids     []uint64
	tallies []tally
	open    []int // the columns that may yet be numeric
	sample  sample
	numbers []Number
}

var errEnough = errors.New("seen enough")

func (s *surveyor) survey(ctx context.Context, source Source, list func(Source) ([]string, error), progress func(done, total int64)) error {
	w, err := newWalk(source, list, Pass{Progress: progress})
	if err != nil {
		return err
	}
	err = w.files(ctx, func() *Schema { return s.Schema }, func(f *input) error {
		l, err := s.layout(f.head)
		if err != nil {
			return err
		}
		c, examples := w.cutter(s.Schema, f.head, l), int64(0)
		err = w.records(ctx, f, c, func(r *record) error {
			if examples++; examples == s.limit {
				return errEnough
			}
			err := s.add(r, l)
			if (s.counts[0]+s.counts[1])%256 == 0 {
				s.narrow(c)
			}
			return err
		})
		if errors.Is(err, errEnough) {
			return nil
		} else if err == nil && s.profile != nil {
			s.profile.addFile(f, l, examples)
		}
		return err
	})
	s.Rows = w.rows
	if len(w.empty) > 0 {
		s.hint("found no examples in %s", Source{Paths: w.empty}.names())
	}
	if key := partitionKey(w.paths); key != "" && s.Schema != nil {
		if _, held := s.Schema.find(key); !held {
			s.hint("column %s is left out, as it is only in the names of folders; to learn from it, save the data without partitioning by it", show(key))
		}
	}
	return err
}

var partitionFolder = regexp.MustCompile(`([^/=]+)=[^/]*/`)

// partitionKey returns the first KEY by which files lie in different folders named KEY=VALUE, or "".
func partitionKey(paths []string) string {
	for _, folder := range partitionFolder.FindAllStringSubmatch(paths[0], -1) {
		if slices.ContainsFunc(paths, func(path string) bool { return !strings.Contains(path, folder[0]) }) {
			return folder[1]
		}
	}
	return ""
}

func (s *surveyor) layout(h *head) (l *layout, err error) {
	if s.Schema != nil {
		if l, err = s.Schema.match(h, true); err != nil {
			return nil, err
		}
		used := make([]bool, len(l.header))
		for _, position := range l.positions {
			if position >= 0 && position < len(used) {
				used[position] = true
			}
		}
		for position, name := range l.header {
			if len(name) > 0 && !used[position] {
				s.hint("%s: column %s is left out, as %s lacks it", h.path, show(name), s.first)
			}
		}
		return l, nil
	}
	if s.Schema, l, err = newSchema(h, s.options); err != nil {
		return nil, err
	}
	for _, name := range h.lists {
		s.hint("%s: column %s holds lists, and is left out; to learn from it, give each value a column of its own", h.path, show(name))
	}
	s.first, s.labels, s.ids, s.tallies = h.path, s.Schema.labels(), s.Schema.columnIDs(), make([]tally, len(s.Schema.Columns))
	for i, c := range s.Schema.Columns {
		if c.Kind == Numeric {
			s.open = append(s.open, i)
		}
	}
	return l, nil
}

// narrow stops the parsing of columns that are plainly text, and the cutting of those at the end of a row.
func (s *surveyor) narrow(c *cutter) {
	s.open = slices.DeleteFunc(s.open, func(i int) bool { return s.tallies[i].plainlyText() })
	if s.profile == nil {
		c.needed = c.label + 1
		for _, i := range s.open {
			c.needed = max(c.needed, c.positions[i]+1)
		}
	}
}

func (s *surveyor) add(r *record, l *layout) error {
	class, err := s.labels.class(r.label, r.place)
	if err != nil {
		return err
	}
	s.counts[class]++
	numbers := r.numbers
	if s.Schema.Format == Table {
		numbers = s.numbers[:0]
		for _, i := range s.open {
			position := l.positions[i]
			if value, ok := s.tallies[i].add(r.cells[position], l.decimals[position], &r.place); ok {
				numbers = append(numbers, Number{s.ids[i], value})
			}
		}
		s.numbers = numbers
	}
	s.sample.offer(scramble(s.counts[0]+s.counts[1]), class == 1, numbers)
	if s.profile != nil {
		s.profile.add(s, r, l, class, numbers)
	}
	return nil
}

// settle completes the summary, once it is known which class is positive.
func (s *surveyor) settle(positive int, files string) error {
	s.Schema.Positive, s.Schema.Negative = s.labels.names[positive], s.labels.names[1-positive]
	s.Examples, s.Positives = s.counts[0]+s.counts[1], s.counts[positive]
	for i := range s.sample.examples {
		e := &s.sample.examples[i].Example
		e.Positive = e.Positive == (positive == 1)
		s.Sample = append(s.Sample, *e)
	}
	if s.Schema.Format == Table {
		return s.settleColumns(files)
	}
	return nil
}

func (s *surveyor) hint(format string, args ...any) {
	s.Hints = append(s.Hints, fmt.Sprintf(format, args...))
}
