package word2vec

import (
	"context"
	"slices"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/kernel"
)

// localRows is a worker's copy of some rows of a table.
type localRows struct {
	table  *communicator.Table
	ids    []uint64
	pulled []float32

	// trained holds the rows padded with zeros to whole machine vectors, which the kernels get
	// through faster. Training leaves the zeros as they are.
	trained []float32
	stride  int
}

func newLocalRows(table *communicator.Table) localRows {
	return localRows{table: table, stride: (table.Dim() + 7) &^ 7}
}

func (r *localRows) row(i int32) []float32 { return r.trained[int(i)*r.stride:][:r.stride] }

func (r *localRows) pull(ctx context.Context, ids []uint64) error {
	dim := r.table.Dim()
	r.ids, r.pulled = ids, slices.Grow(r.pulled[:0], len(ids)*dim)[:len(ids)*dim]
	if err := r.table.Pull(ctx, ids, r.pulled); err != nil {
		return err
	}
	if need := len(ids) * r.stride; need > len(r.trained) {
		r.trained = make([]float32, need+need/4)
	}
	for i := range ids {
		copy(r.trained[i*r.stride:], r.pulled[i*dim:][:dim])
	}
	return nil
}

// push sends pulled - trained, damped: the gradient that moves the shard's rows as ours moved.
func (r *localRows) push(ctx context.Context, factors []float32, gain float32) error {
	dim := r.table.Dim()
	for i := range r.ids {
		grad := r.pulled[i*dim:][:dim]
		kernel.Axpy(grad, -1, r.trained[i*r.stride:][:dim])
		if factor := factors[i] * gain; factor != 1 {
			kernel.Scale(grad, factor, grad)
		}
	}
	return r.table.Push(ctx, r.ids, r.pulled)
}
