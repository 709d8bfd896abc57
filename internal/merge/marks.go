package merge

import (
	"context"
	"math"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// marks follow how far a batch's pushes have come, for a caller that must not hasten them. They are under the batch's lock.
// A mark counts the changes made so far: pushes, and readings of attached values.
type marks struct {
	readings uint64
	boarded  uint64 // the mark up to which changes are in the flight, or an earlier one
	acked    uint64 // acknowledged by every partition
	applied  uint64 // and in no round that is still open
	refusals uint64 // flights that a partition would not take
	refusal  error  // the last of those
}

func (b *Batch) made() uint64 { return b.carried + b.open.pushes + b.readings }

// boardMarks notes what a flight takes, once the lanes have their parts.
func (b *Batch) boardMarks() {
	b.boarded = math.MaxUint64
	for i := range b.lanes {
		switch l := &b.lanes[i]; {
		case l.want&Send == 0:
		case b.local != nil && l.want&(turn|Rest) == turn:
			l.sent = max(l.sent, l.cut)
		default:
			l.sent = b.made()
		}
		b.boarded = min(b.boarded, b.lanes[i].sent)
	}
}

// settleMarks notes that the flight was answered.
func (b *Batch) settleMarks(refusal error) {
	if refusal != nil {
		b.refusals, b.refusal = b.refusals+1, refusal
	}
	b.confirm() // the rounds of the flight before may have closed unobserved
	b.acked = b.boarded
	for i := range b.lanes {
		b.lanes[i].round = b.lanes[i].clock
	}
}

// confirm returns the mark up to which changes show in the shards' values.
func (b *Batch) confirm() uint64 {
	for i := 0; i < len(b.lanes) && protocol.Rounds(b.Mode); i++ {
		if l := &b.lanes[i]; l.floor < l.round {
			return b.applied
		}
	}
	b.applied = b.acked
	return b.applied
}

// Made returns the mark of all changes so far, and sends nothing. It reads attached values, and the error is their refusal.
func (b *Batch) Made() (mark uint64, refusal error) {
	refusal = b.Gather()
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.made(), refusal
}

// Reached reports whether the changes up to a mark are acknowledged, and whether they are applied too.
func (b *Batch) Reached(mark uint64) (acked, applied bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.acked >= mark, b.confirm() >= mark
}

// AwaitApplied waits until the mode has, in its own time, had the changes up to a mark applied.
func (b *Batch) AwaitApplied(ctx context.Context, mark uint64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.confirm() < mark {
		if err := b.changed.wait(ctx, &b.mu); err != nil {
			return err
		}
	}
	return nil
}

// Refusals counts the flights that were refused, and returns the last refusal.
func (b *Batch) Refusals() (count uint64, last error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.refusals, b.refusal
}

// AwaitRounds waits until the rounds that a closed batch has joined are closed too. It fetches nothing.
func (b *Batch) AwaitRounds(ctx context.Context) error {
	for i := 0; i < len(b.lanes) && protocol.Rounds(b.Mode); i++ {
		l, answered := &b.lanes[i], make(chan struct{})
		b.mu.Lock()
		open, wait := l.floor < l.round, b.question(wire.Op_OP_WAIT, i, func(*link.Call) { close(answered) })
		b.mu.Unlock()
		if !open {
			continue
		}
		b.Routes[i].For(wait).Send(wait)
		select {
		case <-answered:
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := wait.Err(); err != nil {
			return err
		}
		b.mu.Lock()
		l.floor = max(l.floor, wait.Reply.Floor)
		b.mu.Unlock()
	}
	return nil
}
