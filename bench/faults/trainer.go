package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

const dim, batchIDs = 16, 4096

// trainer waits for each of its pushes, so that merging hides neither a cost nor a pause.
type trainer struct {
	*communicator.Communicator
	w   *communicator.Dense
	emb *communicator.Table

	ids                          []uint64
	grad, values, rowGrads, rows []float32
	densePushes, rowPushes       int
}

func startTrainer(ctx context.Context, seed string, values int) (*trainer, error) {
	c, err := communicator.New(communicator.Config{Seeds: []string{seed}, Logger: quiet})
	if err != nil {
		return nil, err
	}
	t := &trainer{
		Communicator: c, grad: slices.Repeat([]float32{1}, values), values: make([]float32, values),
		rowGrads: slices.Repeat([]float32{1}, batchIDs*dim), rows: make([]float32, batchIDs*dim),
	}
	for id := range uint64(batchIDs) {
		t.ids = append(t.ids, id)
	}
	if t.w, err = c.Dense("w", t.values, optim.SGD{Rate: 1}); err != nil {
		return nil, err
	}
	if t.emb, err = c.Table("emb", sparse.Config{Dim: dim, Rule: optim.SGD{Rate: 1}}); err != nil {
		return nil, err
	}
	return t, c.Start(ctx)
}

func (t *trainer) pushDense(ctx context.Context) error {
	t.densePushes++
	return t.w.PushPull(ctx, t.grad, t.values)
}

func (t *trainer) pushRows(ctx context.Context) error {
	t.rowPushes++
	return errors.Join(t.emb.Push(ctx, t.ids, t.rowGrads), t.Flush(ctx))
}

func (t *trainer) pullRows(ctx context.Context) error { return t.emb.Pull(ctx, t.ids, t.rows) }

func (t *trainer) holds(ctx context.Context, dense, rows float32) error {
	if err := errors.Join(t.Refresh(ctx), t.w.Pull(ctx, t.values), t.pullRows(ctx)); err != nil {
		return err
	}
	all := func(name string, got []float32, want float32) error {
		if low, high := slices.Min(got), slices.Max(got); low != want || high != want {
			return fmt.Errorf("%s run from %v to %v, want %v", name, low, high, want)
		}
		return nil
	}
	return errors.Join(all("dense values", t.values, dense), all("rows", t.rows, rows))
}
