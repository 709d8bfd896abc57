package merge

import (
	"context"
	"math"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
)

// Table is the batch of one table.
type Table struct {
	Batch
	rule    *wire.Rule
	dim     int
	mean    bool
	counted bool // whether admission or eviction needs to know how often an id came

	open, frozen *rows
	single       *rows // one push, summed by id before it is clipped
	sent         []int // how many of each partition's frozen rows have left
}

// rows is gradients summed by id.
type rows struct {
	Index
	grads  [][]float32
	counts [][]uint32
	pushes int
	bound  float64 // on the size of any value
}

// NewTable returns an empty batch. With mean, merged pushes are averaged.
func NewTable(config Config, v *wire.Variable, mean bool) *Table {
	n := len(config.Routes)
	t := &Table{
		rule: v.Rule, dim: int(v.Table.Dim), mean: mean, sent: make([]int, n),
		counted: v.Table.Admit > 1 || v.Table.MaxBytes > 0,
		open:    newRows(n), frozen: newRows(n), single: newRows(n),
	}
	t.Config, t.cargo = config, t
	return t
}

func newRows(partitions int) *rows {
	r := &rows{grads: make([][]float32, partitions), counts: make([][]uint32, partitions)}
	r.reset()
	return r
}

func (r *rows) reset() {
	r.Reset(len(r.grads))
	for p := range r.grads {
		r.grads[p], r.counts[p] = r.grads[p][:0], r.counts[p][:0]
	}
	r.pushes, r.bound = 0, 0
}

func (r *rows) add(id uint64, grad []float32, count uint32) {
	p, at, added := r.Add(id)
	if added {
		r.grads[p], r.counts[p] = append(r.grads[p], grad...), append(r.counts[p], count)
		return
	}
	kernel.Add(r.grads[p][at*len(grad):][:len(grad)], grad)
	r.counts[p][at] += count
}

func (r *rows) addAll(ids []uint64, grads []float32, dim int) {
	for i, id := range ids {
		r.add(id, grads[i*dim:][:dim], 1)
	}
}

// Push merges gradients, of which no value is larger than bound.
func (t *Table) Push(ctx context.Context, ids []uint64, grads []float32, bound float32) error {
	// A push that could overflow a sum flies alone, so that its refusal spoils no other.
	most := float64(bound) * float64(len(ids))
	rowBytes := 4*t.dim + 44 // with its id, its count and its share of the index
	err := t.enter(ctx, func() bool {
		return t.open.pushes > 0 && (t.open.pushes >= t.MaxMerge ||
			(t.open.len+len(ids))*rowBytes > t.MaxBytes || t.open.bound+most > math.MaxFloat32/2)
	})
	if err != nil {
		return err
	}
	if update.Clips(t.rule) {
		t.addClipped(ids, grads)
	} else {
		t.open.addAll(ids, grads, t.dim)
	}
	t.open.pushes++
	t.open.bound += most
	t.accept()
	return nil
}

func (t *Table) addClipped(ids []uint64, grads []float32) {
	t.single.reset()
	t.single.addAll(ids, grads, t.dim)
	for p, ids := range t.single.IDs {
		for i, id := range ids {
			grad := t.single.grads[p][i*t.dim:][:t.dim]
			update.Clip(t.rule, grad, update.ClipScale(t.rule, grad), grad)
			t.open.add(id, grad, t.single.counts[p][i])
		}
	}
}

func (t *Table) freeze() {
	t.open, t.frozen = t.frozen, t.open
	t.open.reset()
	clear(t.sent)
}

func (t *Table) fill(route int, call *link.Call) bool {
	r := t.frozen
	from := t.sent[route]
	to := min(len(r.IDs[route]), from+protocol.RowsPerCall(t.dim))
	if from == to {
		return false
	}
	t.sent[route] = to
	b := partition.Block{IDs: r.IDs[route][from:to], Values: r.grads[route][from*t.dim : to*t.dim]}
	if t.mean {
		kernel.Scale(b.Values, 1/float32(r.pushes), b.Values)
	}
	if t.counted {
		b.Meta = r.counts[route][from:to]
	}
	call.Request.Op, call.Request.Rows, call.Request.Full = wire.Op_OP_PUSH, uint32(to-from), t.counted
	call.Body = partition.Pack(b)
	return true
}

func (t *Table) install(int, *link.Call) error { return nil }
