package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

const (
	dim       = 16
	batchIDs  = 4096
	tableRows = 1_000_000
)

var embedding = sparse.Config{Dim: dim, Rule: optim.SGD{Rate: 1}}

// zipfBatches returns batches of ids, in which low ids are the common ones.
func zipfBatches() [][]uint64 {
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, tableRows-1)
	batches := make([][]uint64, 512)
	for i := range batches {
		for range batchIDs {
			batches[i] = append(batches[i], zipf.Uint64())
		}
	}
	return batches
}

// workload pulls and pushes batches in turn, and remembers what the table should hold.
type workload struct {
	c           *communicator.Communicator
	table       *communicator.Table
	batches     [][]uint64
	rows, grads []float32
	done        int
}

func newWorkload(ctx context.Context, shard *server, job, transport string) (*workload, error) {
	c, err := join(ctx, shard, job, transport)
	if err != nil {
		return nil, err
	}
	w := &workload{c: c, batches: zipfBatches(), rows: make([]float32, batchIDs*dim), grads: slices.Repeat([]float32{1}, batchIDs*dim)}
	w.table, err = c.Table("emb", embedding)
	return w, err
}

func (w *workload) next() []uint64 {
	w.done++
	return w.batches[(w.done-1)%len(w.batches)]
}

// finish checks that a row that is neither rare nor hot had each of its pushes once.
func (w *workload) finish(ctx context.Context) error {
	const id = 100
	var want float32
	for i := range w.done {
		for _, other := range w.batches[i%len(w.batches)] {
			if other == id {
				want--
			}
		}
	}
	row := make([]float32, dim)
	if err := errors.Join(w.c.Flush(ctx), w.table.Pull(ctx, []uint64{id}, row), w.c.Stop(ctx)); err != nil {
		return err
	}
	if row[0] != want {
		return fmt.Errorf("row %d is %v, want %v", id, row[0], want)
	}
	return nil
}

func sparseRows(ctx context.Context) (_ []string, err error) {
	shard, err := startServer("shard")
	if err != nil {
		return nil, err
	}
	defer shard.stop()
	var contenders []func() error
	for _, link := range links {
		w, startErr := newWorkload(ctx, shard, "sparse", link.transport)
		if startErr != nil {
			return nil, startErr
		}
		defer func() { err = errors.Join(err, w.finish(ctx)) }()
		step := func() error {
			ids := w.next()
			return errors.Join(w.table.Pull(ctx, ids, w.rows), w.table.Push(ctx, ids, w.grads))
		}
		contenders = append(contenders, step, func() error { return errors.Join(step(), w.c.Flush(ctx)) })
	}
	times, err := race(contenders...)
	if err != nil {
		return nil, err
	}
	fmt.Printf("\nSparse pull plus push of %d Zipf ids of %d, dim %d, million rows a second\n%8s %12s %12s\n",
		batchIDs, tableRows, dim, "link", "background", "flushed")
	for i, link := range links {
		fmt.Printf("%8s %12.1f %12.1f\n", link.name, batchIDs/times[2*i].Seconds()/1e6, batchIDs/times[2*i+1].Seconds()/1e6)
	}
	return nil, nil
}
