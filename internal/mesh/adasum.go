package mesh

import (
	"cmp"
	"slices"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/reduce"
)

// adasum is an Allreduce under Adasum. Its result is a weighted sum whose weights follow from the
// tensors' dot products. So each rank collects one slice of all ranks' data, all add up the
// slices' products, and each weighs its slice. That takes three hops on any number of ranks.
type adasum struct {
	*Op
	self   int
	slices [][]byte    // every other rank's part of this one's slice
	grams  [][]float64 // from each rank, a matrix for each tensor that its slice touches

	slicesDue, gramsDue int // bytes
}

func (o *Op) adasum() {
	n := len(o.active)
	a := &adasum{Op: o, self: slices.Index(o.active, o.mesh.config.Rank), slices: make([][]byte, n), grams: make([][]float64, n)}
	from, to := a.bounds(a.self)
	for i, rank := range o.active {
		theirs := o.data.slice(a.bounds(i))
		a.grams[i] = make([]float64, len(theirs.parts)*n*n)
		if i == a.self {
			continue
		}
		o.stream(rank, partLane, theirs)
		o.expect(rank, resultLane, theirs, nil)
		if from < to {
			a.slices[i] = make([]byte, to-from)
			a.slicesDue += to - from
			a.gramsDue += 8 * len(a.grams[i])
			o.expect(rank, partLane, concat(a.slices[i]), func(from, to int) { a.gotSlices(to - from) })
			o.expect(rank, gramLane, concat(kernel.Bytes(a.grams[i])), func(from, to int) { a.gotGrams(to - from) })
		}
	}
	if from < to {
		a.gramsDue++ // for its own
		a.gotSlices(0)
	}
}

func (a *adasum) bounds(member int) (from, to int) {
	width := a.Rule.Type.Size()
	values := a.data.size() / width
	return values * member / len(a.active) * width, values * (member + 1) / len(a.active) * width
}

// each visits the tensors that this rank's slice touches, a long one in several pieces.
func (a *adasum) each(visit func(i int, sources [][]byte)) {
	from, to := a.bounds(a.self)
	sources, at := make([][]byte, len(a.active)), 0
	for i, span := range a.data.cut(nil, from, to) {
		for piece := range slices.Chunk(span, 4*maxSegment) {
			for member, slice := range a.slices {
				if sources[member] = piece; member != a.self {
					sources[member] = slice[at:][:len(piece)]
				}
			}
			visit(i, sources)
			at += len(piece)
			a.mesh.pulse()
		}
	}
}

func (a *adasum) gotSlices(bytes int) {
	if a.slicesDue -= bytes; a.slicesDue > 0 {
		return
	}
	cells, own := len(a.active)*len(a.active), a.grams[a.self]
	a.each(func(i int, sources [][]byte) { reduce.Gram(own[i*cells:][:cells], a.Rule.Type, sources) })
	for i, rank := range a.active {
		if i != a.self && len(a.grams[i]) > 0 {
			a.stream(rank, gramLane, concat(kernel.Bytes(own)))
		}
	}
	a.gotGrams(1)
}

func (a *adasum) gotGrams(bytes int) {
	if a.gramsDue -= bytes; a.gramsDue > 0 {
		return
	}
	n := len(a.active)
	from, to := a.bounds(a.self)
	weights := make([][]float64, len(a.grams[a.self])/(n*n))
	for i := range weights {
		weights[i] = reduce.AdasumWeights(a.gram(a.data.index(from)+i), n)
		for member := range weights[i] {
			weights[i][member] *= cmp.Or(a.Rule.Pre, 1) * cmp.Or(a.Rule.Post, 1) // scaling all parts alike changes no weight
		}
	}
	a.each(func(i int, sources [][]byte) { reduce.Weigh(sources[a.self], a.Rule.Type, sources, weights[i]) })
	for i, rank := range a.active {
		if i != a.self {
			a.stream(rank, resultLane, a.data.slice(from, to))
		}
	}
}

// gram adds up a tensor's products over the slices that touch it.
func (a *adasum) gram(tensor int) []float64 {
	cells := len(a.active) * len(a.active)
	sum := make([]float64, cells)
	for member, grams := range a.grams {
		from, _ := a.bounds(member)
		if i := tensor - a.data.index(from); i >= 0 && i*cells < len(grams) {
			for cell := range sum {
				sum[cell] += grams[i*cells+cell]
			}
		}
	}
	return sum
}
