package mesh

import (
	"context"
	"slices"
	"time"
)

const (
	// eagerBytes is the most data that rides with an operation's intents, to all ranks together.
	eagerBytes = 64 << 10
	// Other ranks hold an intent until they call too. Past eagerBacklog
	// data stays behind, and past maxBacklog the operation is refused.
	eagerBacklog, maxBacklog = 4 << 20, 32 << 20
	intentOverhead           = 256
)

// Start issues an operation, and returns at once.
func (s *Set) Start(r *Request) *Op { return s.issue(r, !r.attended) }

// Run issues an operation and waits for it. If ctx ends first, that breaks the
// group, since nothing else gives the tensors back while other ranks count on them.
func (s *Set) Run(ctx context.Context, r *Request) *Op {
	if ctx.Err() != nil {
		return Failed(r, context.Cause(ctx))
	}
	o := s.issue(r, false)
	if !o.Wait(ctx) {
		o.abandon(context.Cause(ctx))
	}
	return o
}

// Failed returns an operation that was never issued.
func Failed(r *Request, cause error) *Op {
	o := &Op{Request: *r, done: make(chan struct{})}
	o.conclude(cause)
	return o
}

func (s *Set) issue(r *Request, background bool) *Op {
	if err := r.check(len(s.ranks)); err != nil {
		return Failed(r, err)
	}
	m := s.mesh
	o := &Op{Request: *r, mesh: m, set: s, data: concat(r.Tensors...), done: make(chan struct{})}
	terms := r.terms(s.ranks)
	if m.recorder.Load() != nil {
		o.issuedAt = time.Now()
	}
	m.lock()
	defer m.mu.Unlock()
	if m.suspected != 0 && m.err == nil {
		m.blame()
	}
	in := m.intents.get()
	in.op, in.Set, in.Name, in.Join, in.Terms = o, s.id, r.Name, r.Kind == Join, terms
	var eager bool
	if err := o.admit(in); err != nil {
		o.conclude(err)
	} else {
		eager = in.Eager // a match recycles the intent
		o.announce(in)
		m.flush() // so that the others start while this rank does
		s.record(m.config.Rank, in)
		m.flush()
	}
	if background && !o.needsNobody(eager) || o.ended.Load() {
		m.rouse()
	}
	return o
}

// needsNobody reports whether the other ranks have all that they need for o, so that
// its end here can be left to whoever asks for it, or to the next tick.
func (o *Op) needsNobody(eager bool) bool {
	m := o.mesh
	return eager && o.reduces() && len(m.ops) == 1 && m.recorder.Load() == nil && !slices.ContainsFunc(m.peers, (*peer).owes)
}

// admit completes the intent and books the operation, unless it cannot run.
func (o *Op) admit(in *intent) error {
	m, s := o.mesh, o.set
	if m.err != nil {
		return m.err
	}
	in.Sizes, in.Shards = o.sizes(), o.Kind == PushPull && len(m.shards) > 0 && m.shardLoss == nil
	o.cost = intentOverhead + in.SizeVT()
	switch {
	case o.cost > maxFrame-eagerBytes:
		return invalid("the shapes take %d bytes to describe, and the limit is %d; make several groups", o.cost, maxFrame-eagerBytes)
	case m.backlog+o.cost > maxBacklog:
		return invalid("%d operations are under way, which is the limit; wait for some first", len(m.ops))
	case !o.Codec.Exact():
		if err := o.claimResidual(in); err != nil {
			return err
		}
	}
	if in.Eager = o.small() && m.backlog < eagerBacklog && !in.Shards; in.Eager {
		o.cost += o.data.size()
	}
	if s.issued++; in.Join {
		s.issued = 0
	} else if o.Name == "" {
		s.unnamed++
		o.number = s.unnamed
	}
	m.lastID++
	o.id, in.Id, o.tick = m.lastID, m.lastID, m.ticks
	m.ops[o.id], m.backlog = o, m.backlog+o.cost
	return nil
}

// sizes returns what the others need to know of this call beyond its terms.
func (o *Op) sizes() (sizes []uint64) {
	switch o.Kind {
	case Join:
		sizes = append(sizes, o.set.issued)
	case Allgather, BroadcastBytes:
		for i := range o.Tensors {
			rows, _ := o.rows(i)
			sizes = append(sizes, uint64(rows))
		}
	case Alltoall:
		rows, _ := o.rows(0)
		sizes = slices.Repeat([]uint64{uint64(rows / len(o.set.ranks))}, len(o.set.ranks))
		for i, split := range o.Splits {
			sizes[i] = uint64(split)
		}
	}
	return sizes
}

// small reports whether the data should ride with the intents, which takes one hop where a plan takes two or more.
func (o *Op) small() bool {
	copies := len(o.set.ranks) - 1
	switch o.Kind {
	case Reducescatter:
		return false
	case Alltoall:
		copies = 1
	case Broadcast, BroadcastBytes:
		if o.set.ranks[o.Root] != o.mesh.config.Rank {
			return false
		}
	}
	return o.data.size()*copies <= eagerBytes && !o.Adasum && o.Codec.Exact()
}

func (o *Op) announce(in *intent) {
	m := o.mesh
	from, to := 0, o.data.size()
	for i, rank := range o.set.ranks {
		if o.Kind == Alltoall {
			from, to = o.split(in, i)
		}
		p := m.ranks[rank]
		if p == nil || p.raw == nil {
			continue
		}
		if m.spans = m.spans[:0]; in.Eager {
			m.spans = o.data.cut(m.spans, from, to)
		}
		f := m.newFrame()
		f.announce(intentFrame, 0, &in.Intent, length(m.spans))
		for _, span := range m.spans {
			f.own = append(f.own, span...)
		}
		p.control = append(p.control, f)
	}
	clear(m.spans)
}
