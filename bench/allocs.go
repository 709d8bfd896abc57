package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/braid-ml/braid/optim"
)

// allocations counts those of the whole trainer, its sender and link included.
func allocations(ctx context.Context) (missed []string, err error) {
	shard, err := startServer("shard")
	if err != nil {
		return nil, err
	}
	defer shard.stop()
	fmt.Printf("\nAllocations for each steady Push, in the whole trainer\n%8s %8s %8s\n", "link", "dense", "table")
	for _, link := range links {
		w, err := newWorkload(ctx, shard, "allocs", link.transport)
		if err != nil {
			return nil, err
		}
		vector, err := w.c.Dense("w", w.rows, optim.SGD{Rate: 1})
		if err != nil {
			return nil, err
		}
		dense, denseErr := allocationsOf(func() error { return vector.Push(ctx, w.grads) })
		table, tableErr := allocationsOf(func() error { return w.table.Push(ctx, w.next(), w.grads) })
		if err := errors.Join(denseErr, tableErr, w.finish(ctx)); err != nil {
			return nil, err
		}
		fmt.Printf("%8s %8.2f %8.2f\n", link.name, dense, table)
		if most := max(dense, table); most > 1 {
			missed = append(missed, fmt.Sprintf("a Push (%s) allocates %.2f times; the target is one wake-up at most", link.name, most))
		}
	}
	return missed, nil
}

func allocationsOf(op func() error) (float64, error) {
	const runs = 3000
	var before, after runtime.MemStats
	for range 2 { // the first lets the buffers grow
		runtime.ReadMemStats(&before)
		for range runs {
			if err := op(); err != nil {
				return 0, err
			}
		}
		runtime.ReadMemStats(&after)
	}
	return float64(after.Mallocs-before.Mallocs) / runs, nil
}
