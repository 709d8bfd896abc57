package mesh

import (
	"cmp"
	"slices"

	"github.com/braid-ml/braid/internal/protocol"
)

// inlets is the plan of an operation whose data lands where it is needed.
type inlets struct {
	op   *Op
	open map[inletKey]*inlet
}

type inletKey struct {
	rank int
	lane uint8
}

type inlet struct {
	into tensors
	got  int
	then func(from, to int)
}

// expect has a rank's stream land in t. then, if not nil, hears of each range that has.
func (o *Op) expect(rank int, lane uint8, t tensors, then func(from, to int)) {
	if t.size() == 0 {
		return
	}
	if o.plan == nil {
		o.plan = inlets{o, map[inletKey]*inlet{}}
	}
	o.plan.(inlets).open[inletKey{rank, lane}] = &inlet{into: t, then: then}
	o.open++
}

func (s inlets) place(p *peer) bool {
	in := s.open[inletKey{p.rank, p.head.lane}]
	if in == nil || p.head.at != uint64(in.got) || in.got+p.head.size > in.into.size() {
		return false
	}
	p.direct(in.into, in.got, in.got+p.head.size)
	return true
}

func (s inlets) arrived(p *peer) error {
	in := s.open[inletKey{p.rank, p.head.lane}]
	if in.got += p.head.size; in.then != nil {
		in.then(in.got-p.head.size, in.got)
	}
	if in.got == in.into.size() {
		s.op.advance()
	}
	return nil
}

// exchange sends a rank what is for it, and has what comes from it land in into.
func (o *Op) exchange(intents []*intent, rank int, out, into tensors) {
	own := o.mesh.config.Rank
	if rank == own {
		for i, part := range out.parts {
			copy(into.parts[i], part)
		}
		return
	}
	if !intents[own].Eager {
		o.stream(rank, partLane, out)
	}
	if intents[rank].Eager {
		scatter(into.parts, intents[rank].data)
	} else {
		o.expect(rank, partLane, into, nil)
	}
}

// allocate makes the output for one tensor, and returns each member's share of it.
func (o *Op) allocate(tensor int, rowsFrom func(rank int) uint64) (shares [][]byte) {
	_, width := o.rows(tensor)
	rows, total := make([]int, len(o.set.ranks)), 0
	for i, rank := range o.set.ranks {
		rows[i] = int(rowsFrom(rank))
		total += rows[i]
	}
	out := make([]byte, total*width)
	o.Out, o.Rows = append(o.Out, out), append(o.Rows, rows)
	for _, n := range rows {
		shares, out = append(shares, out[:n*width]), out[n*width:]
	}
	return shares
}

func (o *Op) allgather(intents []*intent) {
	into := make([][][]byte, len(o.set.ranks))
	for tensor := range o.Tensors {
		shares := o.allocate(tensor, func(rank int) uint64 {
			if intents[rank] == nil {
				return 0
			}
			return intents[rank].Sizes[tensor]
		})
		for i, share := range shares {
			into[i] = append(into[i], share)
		}
	}
	for i, rank := range o.set.ranks {
		if intents[rank] != nil {
			o.exchange(intents, rank, o.data, concat(into[i]...))
		}
	}
}

// split returns the range of an Alltoall's tensor that is for a member.
func (o *Op) split(own *intent, member int) (from, to int) {
	_, width := o.rows(0)
	for _, rows := range own.Sizes[:member] {
		from += int(rows) * width
	}
	return from, from + int(own.Sizes[member])*width
}

func (o *Op) alltoall(intents []*intent) {
	own := o.mesh.config.Rank
	self := slices.Index(o.set.ranks, own)
	shares := o.allocate(0, func(rank int) uint64 { return intents[rank].Sizes[self] })
	for i, rank := range o.set.ranks {
		o.exchange(intents, rank, o.data.slice(o.split(intents[own], i)), concat(shares[i]))
	}
}

// broadcast passes the data down a chain that enters each host once. Every link
// carries it once, and all carry it at the same time.
func (o *Op) broadcast(intents []*intent) error {
	own, root, hosts := o.mesh.config.Rank, o.set.ranks[o.Root], o.mesh.hosts
	source := intents[root]
	if source == nil {
		return protocol.Errorf(protocol.ErrMismatch, "its root, rank %d, called Join", root)
	}
	if o.Kind == BroadcastBytes {
		if o.Out = o.Tensors; own != root {
			o.Out = [][]byte{make([]byte, source.Sizes[0])}
			o.data = concat(o.Out...)
		}
	}
	if source.Eager {
		if own != root {
			scatter(o.data.parts, source.data)
		}
		return nil
	}
	distance := func(rank int) int {
		switch {
		case rank == root:
			return -2
		case hosts[rank] == hosts[root]:
			return -1
		}
		return hosts[rank]
	}
	chain := slices.SortedStableFunc(slices.Values(o.active), func(a, b int) int { return cmp.Compare(distance(a), distance(b)) })
	switch i := slices.Index(chain, own); {
	case len(chain) == 1:
	case i == 0:
		o.stream(chain[1], resultLane, o.data)
	case i == len(chain)-1:
		o.expect(chain[i-1], resultLane, o.data, nil)
	default:
		o.expect(chain[i-1], resultLane, o.data, func(from, to int) { o.send(chain[i+1], resultLane, from, o.data, from, to) })
	}
	return nil
}
