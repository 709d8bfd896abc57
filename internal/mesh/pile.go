package mesh

import (
	"slices"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/reduce"
)

// pile collects the parts of one segment. They are combined only once all are in,
// and in a fixed order, so that the result does not depend on who was quickest.
type pile struct {
	parts   []*link.Buffer // nil for this rank's own, which stays in its tensor
	missing int
}

// piles are those of one operation and lane, by segment.
type piles map[int]*pile

// add returns the segment's parts once it has all of them.
func (ps piles) add(segment, index, count int, part *link.Buffer) []*link.Buffer {
	p := ps[segment]
	if p == nil {
		p = &pile{parts: make([]*link.Buffer, count), missing: count}
		ps[segment] = p
	}
	p.parts[index] = part
	if p.missing--; p.missing > 0 {
		return nil
	}
	delete(ps, segment)
	return p.parts
}

func release(parts []*link.Buffer) {
	for _, part := range parts {
		part.Release()
	}
}

// foldBytes is how much is combined at a time, so that copies of it come from the fastest cache.
const foldBytes = 8 << 10

// folder is scratch space for combining parts.
type folder struct{ dst, src, sources [][]byte }

// fold combines a range of src with the others' parts, into the same range of dst. The two have tensors of
// the same sizes. With echo, the result also overwrites the parts that are in shared memory. Sending
// it back in memory that this core has just read saves a third of an allreduce on one host.
func (f *folder) fold(rule reduce.Rule, dst, src tensors, from, to int, parts []*link.Buffer, echo bool) {
	echo = echo && slices.ContainsFunc(parts, (*link.Buffer).InSlot)
	f.dst, f.src = dst.cut(f.dst[:0], from, to), src.cut(f.src[:0], from, to)
	at := 0
	for i, span := range f.dst {
		for own := f.src[i]; len(span) > 0; {
			n := len(span)
			if echo {
				n = min(n, foldBytes)
			}
			f.sources = f.sources[:0]
			for _, part := range parts {
				if part == nil {
					f.sources = append(f.sources, own[:n])
				} else {
					f.sources = append(f.sources, part.B[at:][:n])
				}
			}
			rule.Fold(span[:n], f.sources)
			for _, part := range parts {
				if echo && part.InSlot() {
					copy(part.B[at:], span[:n])
				}
			}
			span, own, at = span[n:], own[n:], at+n
		}
	}
	clear(f.dst)
	clear(f.src)
	clear(f.sources)
}
