package main

import (
	"context"
	"errors"
	"fmt"
)

// memory fills a table on a new shard, and divides the peak of that whole process by the rows.
func memory(ctx context.Context) (missed []string, err error) {
	shard, err := startServer("shard")
	if err != nil {
		return nil, err
	}
	defer shard.stop()
	w, err := newWorkload(ctx, shard, "memory", "")
	if err != nil {
		return nil, err
	}
	ids := make([]uint64, 0, batchIDs)
	for id := range uint64(*rows) {
		// An odd multiplier spreads the ids over all 64 bits, and keeps them distinct.
		if ids = append(ids, id*0x2545f4914f6cdd1d); len(ids) < batchIDs && int(id) < *rows-1 {
			continue
		}
		if err := w.table.Push(ctx, ids, w.grads[:len(ids)*dim]); err != nil {
			return nil, err
		}
		ids = ids[:0]
	}
	held := 0
	count := func(_ uint64, row []float32) bool {
		if row[dim-1] == -1 {
			held++
		}
		return true
	}
	if err := errors.Join(w.c.Flush(ctx), w.table.Range(ctx, count), w.c.Stop(ctx)); err != nil {
		return nil, err
	}
	if held != *rows {
		return nil, fmt.Errorf("the table holds %d right rows, want %d", held, *rows)
	}
	each := float64(shard.stop()) / float64(*rows)
	fmt.Printf("\nMemory of %d rows of %d floats under SGD: %.1f bytes a row at the shard's peak\n", *rows, dim, each)
	if each > 90 {
		missed = append(missed, fmt.Sprintf("a row takes %.1f bytes; the target is 90", each))
	}
	return missed, nil
}
