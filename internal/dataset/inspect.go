package dataset

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

// Description is how some files are read, for the user to check.
type Description struct {
	Files     []FileDescription `json:"files"`
	Examples  int64             `json:"examples"`
	Positives int64             `json:"positives"`
	Positive  string            `json:"positive"` // a label; "" if no example has it
	Negative  string            `json:"negative"`

	// Digest is a hash of the examples in their order. How they were saved, and the order of their
	// columns or pairs, do not count.
	Digest string `json:"digest"`

	Columns []ColumnDescription `json:"columns,omitempty"`
	Pairs   *PairsDescription   `json:"pairs,omitempty"`
	Hints   []string            `json:"hints,omitempty"`
}

// FileDescription is what was detected in one file that has examples.
type FileDescription struct {
	Path        string `json:"path"`
	Format      string `json:"format"` // "libsvm", "csv" or "parquet"
	Compression string `json:"compression,omitempty"`
	Separator   string `json:"separator,omitempty"`
	Header      bool   `json:"header"`
	FirstLine   int    `json:"first_line,omitempty"` // below any titles and the header
	Examples    int64  `json:"examples"`
}

// ColumnDescription is one column of a table.
type ColumnDescription struct {
	Name    string   `json:"name"` // or its position from 1
	Kind    Kind     `json:"kind"`
	Missing int64    `json:"missing"`
	First   string   `json:"first,omitempty"` // the start of its first cell that is not missing
	Min     *float64 `json:"min,omitempty"`   // of its finite numbers
	Max     *float64 `json:"max,omitempty"`
}

// PairsDescription is the pairs of LIBSVM files whose value is not 0.
type PairsDescription struct {
	Count int64  `json:"count"`
	MinID uint64 `json:"min_id,string"` // strings, which every JSON tool keeps past 2^53
	MaxID uint64 `json:"max_id,string"`
}

// Inspect describes files as a Survey would read them, except that one label is enough. It reads
// them once, so they may be pipes.
func Inspect(ctx context.Context, source Source, o Options) (*Description, error) {
	s := &surveyor{options: o, profile: new(profile)}
	if err := s.survey(ctx, source, Source.inputs, nil); err != nil {
		return nil, err
	}
	positive, err := s.labels.positive(o.Positive, source.names())
	if key := labelKey(s.labels.names[0]); len(s.labels.names) == 1 && (o.Positive != "" || key == "1" || meansNo(key)) {
		s.hint("%v", err)
		if positive, err = 1, nil; key == labelKey(strings.TrimSpace(cmp.Or(o.Positive, "1"))) {
			positive = 0
		}
		s.labels.names = append(s.labels.names, "")
	}
	if err == nil {
		err = s.settle(positive, source.names())
	}
	if err != nil {
		return nil, err
	}
	return s.profile.describe(&s.Summary, s.ids, positive), nil
}

// profile gathers a Description. A column's kind is known only at the end, so it keeps an account
// of each column as numbers and another as categories.
type profile struct {
	files   []FileDescription
	classes digest
	columns []columnProfile
	pairs   PairsDescription
	lines   digest // of LIBSVM
	sorted  []Number
}

type columnProfile struct {
	numbers, categories digest
	counted, named      int64 // the cells that are not missing, either way
	first               string
	low, high           float64
}

// digest is a hash of a sequence of words.
type digest uint64

func (d *digest) add(word uint64) {
	var b [16]byte
	binary.LittleEndian.PutUint64(b[:], uint64(*d))
	binary.LittleEndian.PutUint64(b[8:], word)
	*d = digest(xxh3.Hash(b[:]))
}

// addNumber takes -0 for 0.
func (d *digest) addNumber(x float64) { d.add(math.Float64bits(x + 0)) }

func (p *profile) addFile(f *input, l *layout, examples int64) {
	d := FileDescription{Path: f.path, Format: "libsvm", Compression: f.compression, Header: l.header != nil, Examples: examples}
	if f.parquet {
		d.Format = "parquet"
	} else if f.format == Table {
		d.Format, d.Separator, d.FirstLine = "csv", string(f.separator), max(l.firstLine, 1)
	}
	p.files = append(p.files, d)
}

// add takes a record, and the numbers that the survey found in it.
func (p *profile) add(s *surveyor, r *record, l *layout, class int, numbers []Number) {
	p.classes.add(uint64(class))
	if s.Schema.Format == LIBSVM {
		p.addPairs(numbers)
		return
	}
	if p.columns == nil {
		p.columns = slices.Repeat([]columnProfile{{low: math.Inf(1), high: math.Inf(-1)}}, len(l.positions))
	}
	for i, position := range l.positions {
		if position < 0 {
			continue
		}
		c, cell := &p.columns[i], r.cells[position]
		c.categories.add(categoryID(s.ids[i], cell))
		if !missing(cell) {
			if c.named++; c.named == 1 {
				c.first = fmt.Sprintf("%.40s", cell)
			}
		}
		x := math.NaN()
		if len(numbers) > 0 && numbers[0].ID == s.ids[i] {
			x, numbers = numbers[0].Value, numbers[1:]
			if c.counted++; !math.IsInf(x, 0) {
				c.low, c.high = min(c.low, x), max(c.high, x)
			}
		}
		c.numbers.addNumber(x)
	}
}

func (p *profile) addPairs(numbers []Number) {
	p.sorted = append(p.sorted[:0], numbers...)
	slices.SortFunc(p.sorted, func(a, b Number) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Value, b.Value)) })
	p.lines.add(uint64(len(numbers)))
	for _, n := range p.sorted {
		p.lines.add(n.ID)
		p.lines.addNumber(n.Value)
		if p.pairs.Count++; p.pairs.Count == 1 {
			p.pairs.MinID = n.ID
		}
		p.pairs.MinID, p.pairs.MaxID = min(p.pairs.MinID, n.ID), max(p.pairs.MaxID, n.ID)
	}
}

func (p *profile) describe(s *Summary, ids []uint64, positive int) *Description {
	d := &Description{Files: p.files, Examples: s.Examples, Positives: s.Positives, Positive: s.Schema.Positive, Negative: s.Schema.Negative, Hints: s.Hints}
	if s.Schema.Format == LIBSVM {
		d.Pairs = &p.pairs
	}
	var columns digest // a sum, so that their order does not count
	for i, column := range s.Schema.Columns {
		c := &p.columns[i]
		described := ColumnDescription{Name: s.Schema.column(i), Kind: column.Kind, Missing: s.Examples - c.named, First: c.first}
		switch column.Kind {
		case Category:
			columns += c.categories
		case Numeric:
			c.numbers.add(ids[i])
			columns += c.numbers
			if described.Missing = s.Examples - c.counted; c.low <= c.high {
				described.Min, described.Max = &c.low, &c.high
			}
		}
		d.Columns = append(d.Columns, described)
	}
	all := p.classes
	for _, word := range []digest{digest(positive), p.lines, columns} {
		all.add(uint64(word))
	}
	d.Digest = fmt.Sprintf("%016x", uint64(all))
	return d
}
