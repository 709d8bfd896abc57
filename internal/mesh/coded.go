package mesh

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math"
	"slices"

	"github.com/braid-ml/braid/internal/codec"
	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/reduce"
)

// residual is what compression has left out of a named tensor, to be added to its next call.
type residual struct {
	calls uint64
	busy  bool
	part  []float32
	sums  map[uint64][]float32 // of the segments that this rank is the root of
}

// claimResidual also puts the count of calls in the intent, from which the ranks agree on a seed.
func (o *Op) claimResidual(in *intent) error {
	kept := o.set.residuals[o.Name]
	if kept == nil {
		kept = new(residual)
		o.set.residuals[o.Name] = kept
	}
	if !o.Codec.Rounds() {
		if kept.busy {
			return invalid("its last compressed call has not ended; wait for that first, or use another name")
		}
		kept.busy, o.residual = true, kept
	}
	kept.calls++
	in.Sizes = []uint64{kept.calls}
	return nil
}

// seeds returns a number that stays with the tensor, and one that is new for each call.
func (o *Op) seeds(intents []*intent) (tensor, call uint64) {
	if kept, n := o.residual, o.data.size()/4; kept != nil && len(kept.part) != n {
		kept.part, kept.sums = make([]float32, n), map[uint64][]float32{}
	}
	h := fnv.New64a()
	fmt.Fprint(h, o.set.id, o.Name, " ", o.data.size())
	return h.Sum64(), mix(h.Sum64(), intents[o.active[0]].Sizes[0])
}

func mix(a, b uint64) uint64 {
	x := (a ^ b) * 0x9e3779b97f4a7c15
	return x ^ x>>29
}

// seedOf is for a host's part, or with -1 for the sum. All choose the
// same values under random-k, so that their sum loses nothing more.
func (r *reduction) seedOf(segment, host int) uint64 {
	if r.Codec.Pick == codec.Random {
		host = 0
	}
	return mix(mix(r.seed, uint64(segment)), uint64(host))
}

func (r *reduction) residualKey(segment int) uint64 {
	from, to := r.bounds(segment)
	return mix(mix(r.salt, uint64(from)), uint64(to))
}

func (r *reduction) encodePart(segment int) *link.Buffer {
	m := r.mesh
	from, to := r.bounds(segment)
	values := m.squeezer.values((to - from) / 4)
	m.spans = r.data.cut(m.spans[:0], from, to)
	gather(kernel.Bytes(values), m.spans)
	if pre := cmp.Or(r.Rule.Pre, 1); pre != 1 {
		kernel.Scale(values, float32(pre), values)
	}
	var kept []float32
	if r.residual != nil {
		kept = r.residual.part[from/4 : to/4]
	}
	return m.squeezer.encode(r.Codec, values, kept, r.seedOf(segment, r.home))
}

// sumCoded puts the root's result in its tensor, as the others will read it. It returns nil if a part is corrupt.
func (r *reduction) sumCoded(segment int, parts []*link.Buffer) *link.Buffer {
	m := r.mesh
	defer release(parts)
	from, to := r.bounds(segment)
	var kept []float32
	if key := r.residualKey(segment); r.residual != nil {
		if kept = r.residual.sums[key]; kept == nil {
			kept = make([]float32, (to-from)/4)
			r.residual.sums[key] = kept
		}
	}
	sources := make([][]byte, len(parts))
	for i, part := range parts {
		sources[i] = part.B
	}
	sum, err := m.squeezer.sum(r.rootRule(), sources, (to-from)/4)
	if err == nil {
		coded := m.squeezer.encode(r.Codec, sum, kept, r.seedOf(segment, -1))
		if err = r.decode(segment, coded); err == nil {
			return coded
		}
	}
	m.told = protocol.Errorf(protocol.ErrInternal, "rank %d cannot read a part of %s: %v", m.config.Rank, r.Op, err)
	return nil
}

func (r *reduction) decode(segment int, coded *link.Buffer) error {
	m := r.mesh
	from, to := r.bounds(segment)
	values := m.squeezer.values((to - from) / 4)
	if _, err := m.squeezer.coder.Read(coded.B, values); err != nil {
		return err
	}
	m.spans = r.data.cut(m.spans[:0], from, to)
	scatter(m.spans, kernel.Bytes(values))
	return nil
}

// squeezer compresses segments, and sums compressed ones.
type squeezer struct {
	coder       codec.Coder
	main, other []float32
}

// values returns scratch space, which is also what sum returns.
func (q *squeezer) values(n int) []float32 {
	q.main, q.other = slices.Grow(q.main[:0], n)[:n], slices.Grow(q.other[:0], n)[:n]
	return q.main
}

// encode adds kept, if not nil, to values, and keeps there what the encoding leaves out.
func (q *squeezer) encode(spec codec.Spec, values, kept []float32, seed uint64) *link.Buffer {
	if kept != nil {
		kernel.Add(values, kept)
	}
	b := link.NewBuffer(codec.Bound(spec, len(values)))
	b.B = q.coder.AppendSeeded(b.B[:0], spec, values, seed)
	if kept != nil {
		_, _ = q.coder.Read(b.B, q.other) // it has just written this
		copy(kept, values)
		kernel.Axpy(kept, -1, q.other)
		// An overflow shows in this result, and must not spoil the later ones.
		if largest := float64(kernel.MaxAbs(kept)); math.IsNaN(largest) || math.IsInf(largest, 0) {
			clear(kept)
		}
	}
	return b
}

func (q *squeezer) sum(rule reduce.Rule, parts [][]byte, n int) ([]float32, error) {
	sum := q.values(n)
	clear(sum)
	for _, part := range parts {
		if _, err := q.coder.Read(part, q.other); err != nil {
			return nil, err
		}
		kernel.Add(sum, q.other)
	}
	rule.Fold(kernel.Bytes(sum), [][]byte{kernel.Bytes(sum)})
	return sum, nil
}
