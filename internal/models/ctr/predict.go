package ctr

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/dataset"
)

// Predict writes the probability that each example is positive, one a line, under the model saved in dir.
func Predict(ctx context.Context, dir string, source dataset.Source, w io.Writer) error {
	s, err := loadScorer(ctx, dir)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	var line []byte
	err = s.score(ctx, source, dataset.Pass{Unlabelled: true}, func(logit float64, _ bool) error {
		line = append(strconv.AppendFloat(line[:0], sigmoid(logit), 'f', -1, 32), '\n')
		_, err := out.Write(line)
		return err
	})
	// Also after an error, so that the output never ends in half a number.
	if flushErr := out.Flush(); err == nil {
		err = flushErr
	}
	return err
}

func loadScorer(ctx context.Context, dir string) (*scorer, error) {
	saved, err := checkpoint.Open(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer saved.Close()
	if !slices.Contains(saved.Blobs(), specBlob) {
		return nil, invalid(`%s holds job %q, which is not a click model; give the --out folder of "braid train ctr"`, dir, saved.Job())
	}
	data, err := saved.Blob(specBlob)
	if err != nil {
		return nil, err
	}
	s := new(scorer)
	if s.spec, err = decodeSpec(data); err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	if s.weightRows, err = loadTable(ctx, saved, weightsTable, 1); err == nil && s.Dim > 0 {
		s.factorRows, err = loadTable(ctx, saved, factorsTable, s.Dim)
	}
	return s, err
}

// savedTable is a table of a checkpoint, in memory.
type savedTable struct {
	dim    int
	starts map[uint64]int
	values []float32
}

func loadTable(ctx context.Context, saved *checkpoint.Reader, name string, dim int) (*savedTable, error) {
	rows := int(saved.Rows(name))
	t := &savedTable{dim: dim, starts: make(map[uint64]int, rows), values: make([]float32, 0, rows*dim)}
	for block, err := range saved.Blocks(name) {
		switch {
		case err != nil:
			return nil, err
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case len(block.Values) != len(block.IDs)*dim:
			return nil, invalid("the saved %q is not a table of dim %d, as its %s says; train the model again", name, dim, specBlob)
		}
		for i, id := range block.IDs {
			t.starts[id] = len(t.values) + i*dim
		}
		t.values = append(t.values, block.Values...)
	}
	return t, nil
}

func (t *savedTable) Lookup(_ context.Context, ids []uint64, rows []float32, found []bool) error {
	clear(rows)
	for i, id := range ids {
		var start int
		if start, found[i] = t.starts[id]; found[i] {
			copy(rows[i*t.dim:], t.values[start:start+t.dim])
		}
	}
	return nil
}
