package partition

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// exchange handles the calls of every mode and codec but plain Async.
func (p *Partition) exchange(call *link.Call) error {
	r := &call.Request
	if r.Op == wire.Op_OP_FETCH {
		return p.show(call, true)
	}
	// A reader may ask for a mirror, but has no part in streams or rounds.
	pushes := len(call.Body.Bytes()) > 0 // a link drops an empty body
	if pushes || r.Exchange.Clock > 0 {
		if err := p.streams.Check(r.Session); err != nil {
			return err
		}
	}
	switch r.Op {
	case wire.Op_OP_WAIT:
		if p.reached(call) {
			return nil
		}
		p.waiting = append(p.waiting, call)
		return ErrKept
	case wire.Op_OP_PROBE:
		for round := range p.rounds(call) {
			call.Reply.Missing = append(call.Reply.Missing, round.Missing(r.Exchange.Clock)...)
		}
		slices.Sort(call.Reply.Missing)
		call.Reply.Missing = slices.Compact(call.Reply.Missing)
		return nil
	}
	// Whatever can fail does so before the payload is applied, so an error means to a copy that nothing was.
	refusal := p.refused
	if refusal == nil {
		refusal = p.prepare(call)
	}
	if pushes {
		var verdict error
		call.Reply.Shares, verdict = p.streams.Combine(r.Session, r.Stream, r.Sequence, func() ([]float32, error) {
			if refusal != nil {
				return nil, refusal
			}
			return p.take(call)
		})
		refusal = cmp.Or(verdict, refusal)
	}
	// A refused payload still ends the caller's part of the round.
	gathers := p.arrive(call)
	if err := cmp.Or(p.failure, refusal); err != nil {
		return err
	}
	return p.show(call, p.reached(call) || !gathers)
}

// arrive moves the caller's clock, and reports whether its variables are applied in rounds.
func (p *Partition) arrive(call *link.Call) (gathers bool) {
	r, x := &call.Request, call.Request.Exchange
	if x.Clock == 0 {
		return false
	}
	rose := false
	for round := range p.rounds(call) {
		gathers = gathers || protocol.Rounds(round.mode)
		if x.Pushed && !p.dense && round.takes(x) {
			round.count(r.Session)
		}
		if !x.More {
			round.Reach(r.Session, x.Clock)
			rose = p.advance(round) || rose
		}
	}
	if rose {
		p.release()
	}
	return gathers
}

// reached tells the caller the floor of its variables, and reports whether that is up to its clock.
func (p *Partition) reached(call *link.Call) bool {
	floor := uint64(math.MaxUint64)
	for round := range p.rounds(call) {
		floor = min(floor, round.Value())
	}
	if floor == math.MaxUint64 {
		return true
	}
	call.Reply.Floor = floor
	return floor >= call.Request.Exchange.Clock
}

func (p *Partition) advance(r *round) bool {
	if !r.Advance(p.Now) {
		return false
	}
	if err := r.close(); err != nil {
		p.failure = protocol.Errorf(protocol.ErrInternal, "a round could not be applied: %v; restore the job from a checkpoint", err)
	}
	return true
}

// release answers the waits that are over.
func (p *Partition) release() {
	waiting := p.waiting
	p.waiting = nil
	for _, call := range waiting {
		if err := cmp.Or(p.failure, p.streams.Check(call.Request.Session)); err != nil || p.reached(call) {
			call.Reply.Version = p.changes()
			p.finish(call, err)
		} else {
			p.waiting = append(p.waiting, call)
		}
	}
}

func (p *Partition) finish(call *link.Call, err error) {
	if p.Finish != nil {
		p.Finish(call, err)
	} else {
		call.Finish(err)
	}
}

// Tick closes the rounds whose grace has ended, or whose roster has shrunk.
func (p *Partition) Tick() {
	if p.loading != nil {
		return
	}
	p.recall()
	for round := range p.rounds(nil) {
		p.advance(round)
	}
	p.release()
}

// Timed reports whether a variable has a grace, so that Now and Deadline matter.
func (p *Partition) Timed() bool { return p.timed }

// Deadline returns when Tick is next due, or the zero time.
func (p *Partition) Deadline() (first time.Time) {
	for round := range p.rounds(nil) {
		if at := round.Deadline(); !at.IsZero() && (first.IsZero() || at.Before(first)) {
			first = at
		}
	}
	return first
}

// Abandon fails the calls that the partition keeps.
func (p *Partition) Abandon(cause error) {
	waiting := p.waiting
	p.waiting = nil
	for _, call := range waiting {
		p.finish(call, cause)
	}
}
