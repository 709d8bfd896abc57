package mesh

import (
	"slices"

	"github.com/braid-ml/braid/internal/codec"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/reduce"
	"github.com/braid-ml/braid/internal/wire"
)

// Between hosts, small segments keep the flows even, and let an urgent tensor through sooner.
const farSegment, minSegment = 64 << 10, 16 << 10

// reduction is the plan of an allreduce. Each segment has a root, which is a rank or a shard.
// Ranks that share a host first combine the segment on one of them, its delegate. The delegates
// send it to the root, and the result comes back the same way. Roles rotate with the segment.
type reduction struct {
	*Op
	hosts      [][]int // ranks; each is alone unless the plan is tiered
	home, seat int     // this rank's place in them
	tiered     bool
	roots      int
	salt       uint64 // spreads small tensors over the shards
	seed       uint64

	step, segments    int
	launched, settled int
	window, resizeAt  int
	far               bool
	onHost, atRoot    piles
}

func (o *Op) allreduce(intents []*intent) {
	all := func(has func(*intent) bool) bool {
		return !slices.ContainsFunc(o.active, func(rank int) bool { return !has(intents[rank]) })
	}
	switch {
	case o.data.size() == 0:
	case o.Adasum:
		o.adasum()
	case all(func(in *intent) bool { return in.Eager }):
		parts := append(make([]*link.Buffer, 0, 16), make([]*link.Buffer, len(o.active))...)
		for i, rank := range o.active {
			if in := intents[rank]; in.op == nil {
				in.part.B, parts[i] = in.data, &in.part
			}
		}
		o.mesh.folder.fold(o.Rule, o.data, o.data, 0, o.data.size(), parts, false)
	default:
		o.onShards = all(func(in *intent) bool { return in.Shards })
		r := &reduction{Op: o, onHost: piles{}, atRoot: piles{}, salt: o.ids[o.active[0]]}
		if !o.Codec.Exact() {
			r.salt, r.seed = o.seeds(intents)
		}
		r.layOut()
		o.plan, o.open = r, o.open+r.segments
		o.mesh.loads.add(o.Priority, r.segments, 0)
		r.launch()
	}
}

func (r *reduction) layOut() {
	m := r.mesh
	var byHost [][]int
	for _, rank := range r.active {
		i := slices.IndexFunc(byHost, func(ranks []int) bool { return m.hosts[ranks[0]] == m.hosts[rank] })
		if i < 0 {
			i, byHost = len(byHost), append(byHost, nil)
		}
		byHost[i] = append(byHost[i], rank)
	}
	// A partial result would round a half float twice, and could overflow an integer average. A small
	// tensor must get the bits that it would have got if the backlog had let it ride with the intents.
	exact := r.Codec.Exact() && !r.Rule.Type.Half() && (!r.Rule.Type.Integer() || !r.Average) && !r.small()
	r.hosts, r.tiered = byHost, exact && len(byHost) > 1 && len(byHost) < len(r.active)
	if !r.tiered {
		r.hosts = slices.Collect(slices.Chunk(r.active, 1))
	}
	r.home = r.hostOf(m.config.Rank)
	r.seat = slices.Index(r.hosts[r.home], m.config.Rank)
	if r.roots = len(r.hosts); r.onShards {
		r.roots = len(m.shards)
	}
	size, most := r.data.size(), maxSegment
	if r.far = len(byHost) > 1 || r.onShards; r.far {
		most = farSegment
	}
	r.step = ceilDiv(size, r.roots*ceilDiv(size, r.roots*most))
	r.step = max(minSegment, ceilDiv(r.step, 64)*64)
	r.segments = ceilDiv(size, r.step)
}

func (r *reduction) hostOf(rank int) int {
	return slices.IndexFunc(r.hosts, func(ranks []int) bool { return slices.Contains(ranks, rank) })
}

func (r *reduction) delegate(host, segment int) int {
	return r.hosts[host][segment/r.roots%len(r.hosts[host])]
}

func (r *reduction) bounds(segment int) (from, to int) {
	return segment * r.step, min((segment+1)*r.step, r.data.size())
}

func (r *reduction) sendSegment(rank int, lane uint8, segment int) {
	m := r.mesh
	from, to := r.bounds(segment)
	slot := m.ranks[rank].slots.New(to - from)
	if slot == nil {
		r.send(rank, lane, segment, r.data, from, to)
		return
	}
	m.spans = r.data.cut(m.spans[:0], from, to)
	gather(slot.B, m.spans)
	r.lend(rank, lane, segment, slot)
	slot.Release()
}

// launch gives this rank's part of as many segments as the window allows.
func (r *reduction) launch() {
	if r.settled >= r.resizeAt && r.launched < r.segments {
		r.resize()
	}
	// One segment may always go, or ranks that differ on the order of operations would wait for each other.
	for r.launched < r.segments && (r.launched == r.settled || r.mesh.loads.admit(r.Priority, r.step, r.window*r.step)) {
		segment := r.launched
		r.launched++
		r.mesh.loads.add(r.Priority, -1, r.step)
		r.mesh.pulse()
		if delegate := r.delegate(r.home, segment); delegate != r.mesh.config.Rank {
			r.sendSegment(delegate, hostLane, segment)
		} else if r.tiered {
			r.addOnHost(segment, r.seat, nil)
		} else {
			r.contribute(segment)
		}
	}
}

func (r *reduction) addOnHost(segment, seat int, part *link.Buffer) {
	if parts := r.onHost.add(segment, seat, len(r.hosts[r.home]), part); parts != nil {
		from, to := r.bounds(segment)
		r.mesh.folder.fold(reduce.Rule{Type: r.Rule.Type, Op: r.Rule.Op, Pre: r.Rule.Pre}, r.data, r.data, from, to, parts, false)
		release(parts)
		r.contribute(segment)
	}
}

// rootRule is what is left of the rule for the root.
func (r *reduction) rootRule() reduce.Rule {
	rule := r.Rule
	if r.tiered || !r.Codec.Exact() {
		rule.Pre = 0
	}
	return rule
}

// contribute passes a delegate's part to the root.
func (r *reduction) contribute(segment int) {
	var coded *link.Buffer
	if !r.Codec.Exact() {
		coded = r.encodePart(segment)
	}
	switch root := r.delegate(segment%len(r.hosts), segment); {
	case r.onShards:
		r.sendSummand(segment, coded)
	case root == r.mesh.config.Rank:
		r.addAtRoot(segment, r.home, coded)
	case coded != nil:
		r.sendBuffer(root, partLane, segment, coded)
		coded.Release()
	default:
		r.sendSegment(root, partLane, segment)
	}
}

func (r *reduction) sendSummand(segment int, coded *link.Buffer) {
	from, to := r.bounds(segment)
	rule, first := r.rootRule(), r.active[0]
	summand := &wire.Summand{
		Rank: uint32(first), Id: r.ids[first], Segment: uint64(segment),
		Index: uint32(r.home), Count: uint32(len(r.hosts)), Bytes: uint32(to - from), Priority: int64(r.Priority),
		Type: uint32(rule.Type), Pre: rule.Pre, Post: rule.Post, Divisor: uint32(rule.Divisor),
	}
	f := r.mesh.newFrame()
	if coded != nil {
		summand.Codec = &wire.Codec{Format: uint32(r.Codec.Format), Pick: uint32(r.Codec.Pick), Share: r.Codec.Share}
		summand.Seed, summand.Residual = r.seedOf(segment, -1), r.residualKey(segment)
		f.spans, f.held = append(f.spans, coded.B), coded
	} else {
		f.spans = r.data.cut(f.spans, from, to)
	}
	f.announce(summandFrame, r.id, summand, length(f.spans))
	r.enqueue(r.mesh.shards[(uint64(segment)+r.salt)%uint64(r.roots)], partLane, f)
}

func (r *reduction) addAtRoot(segment, host int, part *link.Buffer) {
	parts := r.atRoot.add(segment, host, len(r.hosts), part)
	if parts == nil {
		return
	}
	var coded *link.Buffer
	if from, to := r.bounds(segment); r.Codec.Exact() {
		r.mesh.folder.fold(r.rootRule(), r.data, r.data, from, to, parts, true)
		defer release(parts)
	} else if coded = r.sumCoded(segment, parts); coded == nil {
		return
	}
	for host := range r.hosts {
		switch rank := r.delegate(host, segment); {
		case host == r.home:
		case coded != nil:
			r.sendBuffer(rank, resultLane, segment, coded)
		case parts[host].InSlot():
			r.lend(rank, resultLane, segment, parts[host])
		default:
			r.sendSegment(rank, resultLane, segment)
		}
	}
	coded.Release()
	r.settle(segment)
}

// settle is for a segment whose result is in the tensor.
func (r *reduction) settle(segment int) {
	if own := r.mesh.config.Rank; r.delegate(r.home, segment) == own {
		for _, rank := range r.hosts[r.home] {
			if rank != own {
				r.sendSegment(rank, resultLane, segment)
			}
		}
	}
	r.settled++
	r.mesh.loads.add(r.Priority, 0, -r.step)
	r.advance()
}

func (r *reduction) place(p *peer) bool {
	h := p.head
	if h.at >= uint64(r.segments) || h.lane != resultLane && r.hostOf(p.rank) < 0 || h.lane == hostLane && r.hostOf(p.rank) != r.home {
		return false
	}
	switch from, to := r.bounds(int(h.at)); {
	case !r.Codec.Exact():
		p.buffer()
		return h.size <= codec.Bound(r.Codec, (to-from)/4)
	case h.size != to-from:
		return false
	case h.lane == resultLane:
		p.direct(r.data, from, to)
	default:
		p.buffer()
	}
	return true
}

func (r *reduction) arrived(p *peer) error {
	switch segment, body := int(p.head.at), p.take(); p.head.lane {
	case hostLane:
		r.addOnHost(segment, slices.Index(r.hosts[r.home], p.rank), body)
	case partLane:
		r.addAtRoot(segment, r.hostOf(p.rank), body)
	default:
		if body != nil {
			defer body.Release()
			if err := r.decode(segment, body); err != nil {
				return err
			}
		}
		r.settle(segment)
	}
	r.launch()
	return nil
}
