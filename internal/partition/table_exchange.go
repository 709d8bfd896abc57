package partition

import (
	"iter"

	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

func (t *table) rounds(*link.Call) iter.Seq[*round] {
	return func(yield func(*round) bool) {
		if t.round != nil {
			yield(t.round)
		}
	}
}

func (t *table) prepare(*link.Call) error { return nil }

func (t *table) take(call *link.Call) (shares []float32, err error) {
	r, x := &call.Request, call.Request.Exchange
	var b Block
	ok := r.Op == wire.Op_OP_EXCHANGE
	if ok && x.Coded {
		var room *link.Buffer
		b, room, err = expandRows(call.Body.Bytes(), t.row.Values)
		defer room.Release()
		ok = err == nil
	} else if ok {
		b, ok = Unpack(call.Body.Bytes(), t.row.Rows(r.Rows, false))
	}
	rule, n := geo.Rule(x.Combine), len(b.IDs)
	if b.Meta = x.Counts; !ok || len(x.Counts) != 0 && len(x.Counts) != n || rule == geo.Overlap && len(x.Dots) != n {
		return nil, malformed(call)
	}
	bound := kernel.MaxAbs(b.Values)
	if !t.round.fits(bound) {
		return nil, notFinite(t.name, call)
	}
	if err := t.reserve(b.IDs, t.round.takes(x)); err != nil {
		return nil, t.refusal(err)
	}
	switch weight := t.round.weight(x); {
	case t.round.takes(x):
		t.round.add(r.Session, r.Step, bound)
		if b = t.sums.add(b, t.row.Values, len(x.Amends) > 0); len(b.IDs) == 0 {
			return nil, nil
		}
		defer t.insist()()
		kernel.Scale(b.Values, weight, b.Values)
	case x.Combine != 0:
		return t.combine(call, rule, b)
	case weight != 1:
		room, scaled := Floats(len(b.Values))
		defer room.Release()
		kernel.Scale(scaled, weight, b.Values)
		b.Values = scaled
	}
	if len(x.Amends) > 0 {
		return nil, t.changed(b.IDs, t.store.Amend(b.IDs, b.Meta, b.Values, r.Step))
	}
	return nil, t.changed(b.IDs, t.store.Push(b.IDs, b.Meta, b.Values, r.Step))
}

// combine applies a trainer's movement.
func (t *table) combine(call *link.Call, rule geo.Rule, b Block) ([]float32, error) {
	r, x, dim := &call.Request, call.Request.Exchange, t.row.Values
	arrival := geo.Arrival{Missed: t.missed(r.Session), Trainers: t.trainers}
	shares, uniform, next := make([]float32, len(b.IDs)), true, 0
	// The caller can work out what its movement made of a row, unless the row is not as it thought.
	skipTo := func(i int) {
		for ; next < i; next++ { // not admitted
			shares[next] = 1
			t.log.record(b.IDs[next], 0)
		}
	}
	err := t.store.Change(b.IDs, b.Meta, r.Step, func(i int, values, _ []float32, made bool) {
		skipTo(i)
		by := rule
		if arrival.Values = b.Values[i*dim:][:dim]; rule == geo.Overlap {
			// If the caller's base is rounded, the product would take that for the work of others.
			if arrival.Dot = x.Dots[i]; x.Answer != nil && !t.log.contested(b.IDs[i], r.Session, r.Cursor) {
				by = geo.Sum
			}
		}
		shares[i], next = by.Combine(values, arrival), i+1
		if made && t.row.Meta > 0 || rule == geo.Blend && arrival.Missed > 0 {
			t.log.record(b.IDs[i], 0)
		} else {
			t.log.record(b.IDs[i], r.Session)
		}
	})
	if err != nil {
		return nil, t.refusal(err)
	}
	skipTo(len(b.IDs))
	t.payLog()
	if t.version++; !x.More {
		t.record(r.Session)
	}
	for _, share := range shares {
		uniform = uniform && share == shares[0]
	}
	if uniform {
		return shares[:min(1, len(shares))], nil
	}
	return shares, nil
}

func (t *table) show(call *link.Call, closed bool) error {
	r, reply := &call.Request, &call.Reply
	switch r.Op {
	case wire.Op_OP_FETCH:
		return t.fetch(call)
	case wire.Op_OP_CHANGES:
		reply.Rates, reply.Cursor = append(reply.Rates, t.placement.Variable.Rule.Rate), r.Cursor
		if !closed {
			return nil
		}
		if t.tell(r.Session); t.replaying {
			t.log.follow(r.Session, r.Version)
			return nil
		}
		var ids []uint64
		ids, reply.Cursor, reply.Forgotten = t.log.since(r.Session, r.Version, r.Cursor)
		call.Answer, reply.More = PackIDs(ids), len(ids) == ChangesPerCall
	}
	return nil
}

func (t *table) fetch(call *link.Call) error {
	dim := t.row.Values
	ids, err := UnpackIDs(call.Body.Bytes(), nil, protocol.RowsPerCall(dim))
	spec, specErr := SpecOf(call.Request.Exchange.Answer)
	if err != nil || specErr != nil || !spec.Fine() {
		return malformed(call)
	}
	room, rows := Floats(len(ids) * dim)
	defer room.Release()
	found := make([]byte, len(ids))
	t.store.SetStep(call.Request.Step)
	t.store.Lookup(ids, rows, found)
	call.Answer = packFound(spec.Format, rows, found, dim)
	return nil
}
