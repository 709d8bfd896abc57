package merge

import (
	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
)

// rows is gradients summed by id.
type rows struct {
	Index
	grads  [][]float32
	counts [][]uint32
	pushes int
	bound  float64 // on the size of any value
}

func newRows(partitions int) *rows {
	r := &rows{grads: make([][]float32, partitions), counts: make([][]uint32, partitions)}
	r.reset()
	return r
}

// rowBytes returns the memory of a row, with its id, its count and its share of the index.
func rowBytes(dim int) int { return 4*dim + 44 }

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

// single makes r one push, summed by id and then clipped.
func (r *rows) single(rule *wire.Rule, ids []uint64, grads []float32, dim int) {
	r.reset()
	if r.addAll(ids, grads, dim); !update.Clips(rule) {
		return
	}
	for _, grads := range r.grads {
		for ; len(grads) > 0; grads = grads[dim:] {
			update.Clip(rule, grads[:dim], update.ClipScale(rule, grads[:dim]), grads[:dim])
		}
	}
}

// counted reports whether a table's admission or eviction needs to know how often an id came.
func counted(v *wire.Variable) bool { return v.Table.Admit > 1 || v.Table.MaxBytes > 0 }
