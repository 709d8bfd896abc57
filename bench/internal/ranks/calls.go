package ranks

import (
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/braid-ml/braid/bench/internal/race"
	"github.com/braid-ml/braid/collective"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

const smallCalls, batches = 20_000, 10

// calls is bench/python/calls.py in Go.
func (r rank) calls([]int) error {
	ctx, data, ids := r.ctx, make([]float32, 1024), make([]uint64, 64)
	for i := range ids {
		ids[i] = uint64(i)
	}
	err := r.timeEach(
		func() error { return collective.Allreduce(ctx, r.Group, "grad", data, collective.Sum) },
		func() error {
			_, err := collective.AllreduceAsync(r.Group, "grad", data, collective.Sum).Wait(ctx)
			return err
		})
	if err != nil || r.Rank() > 0 {
		return err
	}
	if err := errors.Join(os.Unsetenv("BRAID_SEEDS"), os.Unsetenv("BRAID_SIZE")); err != nil {
		return err
	}
	c, err := communicator.New(communicator.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	w, denseErr := c.Dense("w", data, optim.SGD{Rate: 1})
	table, tableErr := c.Table("t", sparse.Config{Dim: 16, Rule: optim.SGD{Rate: 1}})
	if err := errors.Join(denseErr, tableErr, c.Start(ctx)); err != nil {
		return err
	}
	return errors.Join(r.timeEach(
		func() error { return w.Pull(ctx, data) },
		func() error { return w.Push(ctx, data) },
		func() error { return w.PushPull(ctx, data, data) },
		func() error { return table.Pull(ctx, ids, data) },
		func() error { return table.Push(ctx, ids, data) },
		func() error { return c.Step(ctx) },
	), c.Stop(ctx))
}

func (r rank) timeEach(calls ...func() error) error {
	for _, call := range calls {
		times := make([]float64, batches)
		for i := range times {
			began := time.Now()
			for range smallCalls / batches {
				if err := call(); err != nil {
					return err
				}
			}
			times[i] = time.Since(began).Seconds() * batches / smallCalls
		}
		r.report(race.Of("", times...).Median)
	}
	return nil
}
