package dataset

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"unicode/utf8"
)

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
	paths       []string
	sizes       []int64
	done, total int64    // bytes on disk
	rows        int64    // that were examples, so far
	empty       []string // the files so far that had no examples
}

// newWalk lists the source by one of its methods, Files or inputs.
func newWalk(source Source, list func(Source) ([]string, error), pass Pass) (w *walk, err error) {
	if d := source.Decimal; d != "" && d != "point" && d != "comma" {
		return nil, invalid("unknown --decimal %s; use point or comma", show(d))
	}
	w = &walk{Source: source, Pass: pass}
	if w.paths, err = list(source); err != nil {
		return nil, err
	}
	w.sizes = make([]int64, len(w.paths))
	for i, path := range w.paths {
		if info, err := os.Stat(path); err == nil { // opening it will explain an error
			w.sizes[i] = info.Size()
		}
		w.total += w.sizes[i]
	}
	return w, nil
}

var errEmpty = errors.New("the file has no examples")

// files opens each file in turn, as one that should fit the schema of the moment, if there is one.
// Some may be empty, as Spark leaves them, but not all.
func (w *walk) files(ctx context.Context, schema func() *Schema, visit func(*input) error) error {
	for i, path := range w.paths {
		f, err := openInput(ctx, path, w.Encoding, schema())
		if err == nil {
			err = visit(f)
			f.close()
		}
		if errors.Is(err, errEmpty) {
			w.empty = append(w.empty, path)
		} else if err != nil {
			return err
		}
		w.done += w.sizes[i]
	}
	if len(w.empty) == len(w.paths) {
		return invalid("%s has no examples", w.names())
	}
	return nil
}

// records visits the records of one file.
func (w *walk) records(ctx context.Context, f *input, c *cutter, visit func(*record) error) error {
	empty := true
	var r record
	err := w.lines(ctx, f, c.layout, func(in *rows) error {
		if isExample, err := c.cut(in, &r); err != nil || !isExample {
			return err
		}
		empty = false
		w.rows++
		return visit(&r)
	})
	if err == nil && empty {
		return errEmpty
	}
	return err
}

// lines visits the first line of each row of one file. The visitor must read the row's other lines.
func (w *walk) lines(ctx context.Context, f *input, l *layout, visit func(*rows) error) error {
	in := &f.in
	for unreported := 0; in.next(); {
		if unreported -= len(in.text) + 1; unreported < 0 {
			unreported = 1 << 20
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if w.Progress != nil {
				w.Progress(w.done+f.offset(), w.total)
			}
		}
		if in.line < l.firstLine {
			continue
		}
		if err := visit(in); err != nil {
			return err
		}
	}
	return in.err
}

// cutter turns one file's rows into records.
type cutter struct {
	*layout
	format   Format
	label    int // its position in a table, or -1
	hasLabel bool
	needed   int // how many of a row's first cells its record must have
}

func (w *walk) cutter(s *Schema, h *head, l *layout) *cutter {
	c := &cutter{layout: l, format: s.Format, label: -1, needed: l.width}
	if s.Format == Table {
		c.label, l.decimals = l.positions[s.labelColumn()], h.decimals(l, w.Decimal, s.DecimalComma)
		// Data to predict may keep the label's column, with nothing in it.
		c.hasLabel = !w.Unlabelled || !h.parquet && c.label >= 0 && slices.ContainsFunc(h.rows, func(r row) bool {
			return r.line >= l.firstLine && len(r.cell(c.label)) > 0
		})
	}
	return c
}

// pass reports whether the row that begins on the current line is an example, and cuts it only if in doubt.
func (c *cutter) pass(in *rows) (bool, error) {
	text := in.text
	if c.format == LIBSVM {
		first, _ := cutToken(trim(text))
		return len(first) > 0, nil
	}
	if len(text) > 0 && text[0] > '#' && text[0] < utf8.RuneSelf && text[0] != in.separator && bytes.IndexByte(text, '"') < 0 &&
		(!c.joined || len(c.header[0]) == 0 || !bytes.HasPrefix(text, c.header[0])) {
		return true, nil
	}
	if err := in.split(); err != nil {
		return false, err
	}
	return c.check(in, c.hasLabel)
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
	if c.needed < c.width && in.splitFirst(c.needed, c.width) && c.plainlyExample(in.cells) {
		isExample = true
	} else if err = in.split(); err == nil {
		isExample, err = c.check(in, c.hasLabel)
	}
	if r.cells = in.cells; isExample && c.label >= 0 {
		r.label = r.cells[c.label]
	}
	return isExample, err
}
