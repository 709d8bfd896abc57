package merge

import (
	"slices"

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

	// Scratch space for addAll, by distinct id.
	places []Place
	sums   []*float32
	times  []uint32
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
	distinct := FindDistinct(ids)
	defer distinct.Release()
	r.places = r.AddAll(distinct.IDs, r.places)
	for p, ids := range r.IDs {
		r.grads[p], r.counts[p] = padded(r.grads[p], len(ids)*dim), padded(r.counts[p], len(ids))
	}
	r.sums, r.times = sized(r.sums, len(r.places)), padded(r.times[:0], len(r.places))
	for _, pick := range distinct.Picks {
		r.times[pick]++
	}
	for i, place := range r.places {
		r.sums[i] = &r.grads[place.Partition][int(place.At)*dim]
		r.counts[place.Partition][place.At] += r.times[i]
	}
	kernel.AddRows(r.sums, distinct.Picks, grads, dim)
}

// padded returns s with zeros up to a length of n.
func padded[T any](s []T, n int) []T {
	grown := slices.Grow(s, n-len(s))[:n]
	clear(grown[len(s):])
	return grown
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
