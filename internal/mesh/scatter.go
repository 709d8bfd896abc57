package mesh

import (
	"slices"

	"github.com/braid-ml/braid/internal/link"
)

// scattering is the plan of a reducescatter: each rank sends every other its share.
type scattering struct {
	*Op
	own, out tensors
	piles    piles
}

// share returns a member's rows of every tensor. The first members get the rows that are left over.
func (o *Op) share(member int) (spans [][]byte) {
	n := len(o.set.ranks)
	for i, tensor := range o.Tensors {
		rows, width := o.rows(i)
		first := func(member int) int { return member*(rows/n) + min(member, rows%n) }
		spans = append(spans, tensor[first(member)*width:first(member+1)*width])
	}
	return spans
}

func (o *Op) reducescatter() {
	s := &scattering{Op: o, piles: piles{}}
	for i, rank := range o.set.ranks {
		share := o.share(i)
		if rank != o.mesh.config.Rank {
			o.stream(rank, partLane, concat(share...))
			continue
		}
		for _, span := range share {
			o.Out = append(o.Out, make([]byte, len(span)))
		}
		s.own, s.out = concat(share...), concat(o.Out...)
	}
	o.plan = s
	for at := 0; at < s.own.size(); at += maxSegment {
		o.open++
		s.add(at, o.mesh.config.Rank, nil)
	}
}

func (s *scattering) add(at, rank int, part *link.Buffer) {
	if parts := s.piles.add(at, slices.Index(s.set.ranks, rank), len(s.set.ranks), part); parts != nil {
		s.mesh.folder.fold(s.Rule, s.out, s.own, at, min(at+maxSegment, s.own.size()), parts, false)
		release(parts)
		s.advance()
	}
}

func (s *scattering) place(p *peer) bool {
	p.buffer()
	at, size := p.head.at, uint64(s.own.size())
	return at < size && uint64(p.head.size) == min(maxSegment, size-at) && slices.Contains(s.set.ranks, p.rank)
}

func (s *scattering) arrived(p *peer) error {
	s.add(int(p.head.at), p.rank, p.take())
	return nil
}
