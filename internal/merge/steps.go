package merge

import (
	"cmp"
	"context"
	"math/bits"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// local is the cargo of a batch whose rule runs on the trainer. Its errors are refusals of attached values, and stop nothing.
type local interface {
	// gather reads attached values, on the routes given, and reports whether they have moved.
	gather(routes func(int) bool) (moved bool, err error)
	// cut fixes the movement that some routes will send next, so that a round holds the same steps of every trainer.
	cut(routes func(int) bool)
	// land lets training see what has arrived.
	land() error
	// attached reports whether the batch has values that change without a push.
	attached() bool
}

func every(int) bool { return true }

// BeginStep does what the mode does when the trainer has finished a step, but for the waiting, which is in EndStep.
func (b *Batch) BeginStep(ctx context.Context, step uint64) error {
	if b.local != nil {
		if b.local.attached() {
			b.imply()
		}
		if b.Mode.Kind == wire.Mode_KIND_GEO {
			return b.stepGeo(ctx)
		}
		return b.stepDiLoCo(ctx, step)
	}
	b.mu.Lock()
	if b.Mode.Kind == wire.Mode_KIND_BOUNDED {
		for i := range b.lanes {
			l := &b.lanes[i]
			l.nextClock, l.need = max(l.nextClock, protocol.Clock(step)), max(l.need, protocol.Clock(step-min(step, b.Mode.Staleness)))
		}
		b.ask(Fetch)
		b.review()
	} else {
		b.askRound(protocol.Clock(step))
	}
	b.leave()
	return nil
}

// EndStep waits for the other trainers, as far as the mode does at every step.
func (b *Batch) EndStep(ctx context.Context, step uint64) error {
	if b.local != nil {
		return nil
	}
	err := b.Reach(ctx)
	if err == nil && b.Mode.Kind == wire.Mode_KIND_BOUNDED {
		b.mu.Lock()
		b.lead = max(b.lead, step-min(step, protocol.Step(b.Floor())))
		b.mu.Unlock()
	}
	return err
}

// askRound sends the pushes so far to a round: the one at clock or, if that is 0, one within the step.
func (b *Batch) askRound(clock uint64) {
	within := clock == 0
	if within {
		clock = protocol.Clock(b.Step.Load()) + 1
	}
	for i := range b.lanes {
		if clock = max(clock, b.lanes[i].nextClock+1); within {
			clock = max(clock, b.lanes[i].floor+1)
		}
	}
	for i := range b.lanes {
		b.lanes[i].nextClock, b.lanes[i].need = clock, clock
	}
	b.ask(Send | Fetch | turn)
	b.review()
}

// imply counts the changes to attached values as a push, unless one is waiting to leave.
func (b *Batch) imply() {
	b.mu.Lock()
	if b.readings++; b.open.pushes > 0 || b.failure != nil {
		b.mu.Unlock()
		return
	}
	b.accept()
}

func (b *Batch) stepGeo(ctx context.Context) error {
	b.mu.Lock()
	b.steps++
	overdue := b.Mode.MaxSteps > 0 && b.steps >= b.Mode.MaxSteps
	if overdue {
		if err := b.Await(ctx, b.leave()); err != nil {
			return err
		}
		b.mu.Lock()
	}
	due := b.steps >= b.Mode.Steps && (overdue || b.settled.Load() >= b.exchange.Load())
	if due {
		b.steps = 0
	}
	b.mu.Unlock()
	err := b.local.land()
	if !due {
		return err
	}
	_, refusal := b.local.gather(every)
	b.exchange.Store(b.Mark(Send | Fetch))
	return cmp.Or(err, refusal)
}

// stepDiLoCo sends each fragment whose turn has come, once the one before has landed.
// Turns follow the job's steps, so all trainers agree on them without a word.
func (b *Batch) stepDiLoCo(ctx context.Context, step uint64) error {
	fragments, steps := b.Mode.Fragments, b.Mode.Steps
	turns := mulDiv(step, fragments, 0, steps)
	first := !b.stepped
	if b.stepped = true; first {
		b.steps = mulDiv(step-1, fragments, 0, steps)
	}
	if !first && turns == b.steps {
		return b.local.land()
	}
	if err := b.Reach(ctx); err != nil {
		return err
	}
	// last returns the latest turn of a route's fragment, or 0.
	last := func(route int) uint64 {
		return turns - min(turns, (turns%fragments+fragments-b.Routes[route].Partition%fragments)%fragments)
	}
	clockOf := func(route int) uint64 { return protocol.Clock(mulDiv(last(route), steps, fragments-1, fragments)) }
	// A trainer that has skipped to the job's step keeps its movement for the next round, since those it skipped are closed.
	open := make([]bool, len(b.lanes))
	b.mu.Lock()
	for i := range open {
		if open[i] = last(i) > b.steps && clockOf(i) > b.lanes[i].floor; open[i] {
			b.lanes[i].cut = b.made()
		}
	}
	b.mu.Unlock()
	due := func(route int) bool { return open[route] }
	err := b.local.land()
	_, refusal := b.local.gather(due)
	b.local.cut(due)
	b.mu.Lock()
	for i := range b.lanes {
		l, clock := &b.lanes[i], clockOf(i)
		switch {
		case due(i):
			b.askLane(l, Send|Fetch|turn)
		case first && clock > 0: // others may be waiting for this trainer in a round from before it joined
			b.askLane(l, Fetch)
		default:
			continue
		}
		l.nextClock, l.need = clock, clock
	}
	b.steps = turns
	b.review()
	b.leave()
	return cmp.Or(err, refusal)
}

// mulDiv returns (a*b + round) / c, for a result that fits.
func mulDiv(a, b, round, c uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	lo, carry := bits.Add64(lo, round, 0)
	quotient, _ := bits.Div64(hi+carry, lo, c)
	return quotient
}

// Gather takes what the program has changed in attached values. The error is their refusal, and stops nothing.
func (b *Batch) Gather() error {
	if b.local == nil {
		return nil
	}
	moved, refusal := b.local.gather(every)
	if moved {
		b.imply()
	}
	return refusal
}

// Flush asks for a flight, and returns it for Await. With Send, that carries all that was pushed or gathered so far.
// Under rounds, Reach must follow.
func (b *Batch) Flush(want Want) (flight uint64) {
	b.mu.Lock()
	switch {
	case want&Send == 0:
	case b.local != nil:
		want |= Rest
	case protocol.Rounds(b.Mode) && b.open.pushes > 0:
		b.askRound(0)
		want |= Rest
	case b.Compression.Push.Exact():
		want &^= Send // there is nothing to send, or it leaves by itself
	default:
		want |= Rest
	}
	b.ask(want)
	return b.leave()
}

// Pending reports whether a flush would make a round.
func (b *Batch) Pending() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.open.pushes > 0 && b.local == nil && protocol.Rounds(b.Mode)
}

// Land lets training see what has arrived, in a local mode.
func (b *Batch) Land() error {
	if b.local == nil {
		return nil
	}
	return b.local.land()
}
