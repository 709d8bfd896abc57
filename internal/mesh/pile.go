package mesh

import (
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

// folder is scratch space for combining parts.
type folder struct{ dst, src, sources [][]byte }

// fold combines a range of src with the others' parts, into the same range of dst. The two have tensors of the same sizes.
func (f *folder) fold(rule reduce.Rule, dst, src tensors, from, to int, parts []*link.Buffer) {
	f.dst, f.src = dst.cut(f.dst[:0], from, to), src.cut(f.src[:0], from, to)
	at := 0
	for i, span := range f.dst {
		f.sources = f.sources[:0]
		for _, part := range parts {
			if part == nil {
				f.sources = append(f.sources, f.src[i])
			} else {
				f.sources = append(f.sources, part.B[at:][:len(span)])
			}
		}
		rule.Fold(span, f.sources)
		at += len(span)
	}
	clear(f.dst)
	clear(f.src)
	clear(f.sources)
	release(parts)
}
