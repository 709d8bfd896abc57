package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/braid-ml/braid/internal/merge"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// probeWait bounds the search for whom to blame, when a caller has given up.
const probeWait = 200 * time.Millisecond

// Advance ends a step. Every batch says its part before any waits, so trainers never wait for each other in a circle.
func (s *Session) Advance(ctx context.Context) error {
	if rest := protocol.Rest(ctx, s); rest != nil {
		return rest(ctx)
	}
	_, paced := s.allBatches()
	// A step whose caller gave up waiting must end before the next.
	if err := s.await(ctx, paced, 0); err != nil {
		return err
	}
	return s.finishStep(ctx, s.Step.Add(1), paced, paced, nil)
}

// finishStep has some batches begin a step, and then waits for all.
func (s *Session) finishStep(ctx context.Context, step uint64, unbegun, paced []*merge.Batch, refused error) error {
	var left []*merge.Batch
	var failure error
	for _, b := range unbegun {
		if err := b.BeginStep(ctx, step); errors.Is(err, protocol.ErrRefused) {
			refused = cmp.Or(refused, err)
		} else if err != nil {
			left, failure = append(left, b), cmp.Or(failure, err)
		}
	}
	if failure != nil {
		failure = s.blame(ctx, failure)
	} else if failure = s.await(ctx, paced, step); failure == nil {
		return refused
	}
	s.pauseStep(ctx, step, left, paced, refused)
	return failure
}

func (s *Session) pauseStep(ctx context.Context, step uint64, unbegun, paced []*merge.Batch, refused error) {
	protocol.Pause(ctx, s, func(ctx context.Context) error { return s.finishStep(ctx, step, unbegun, paced, refused) })
}

func (s *Session) await(ctx context.Context, paced []*merge.Batch, step uint64) error {
	for _, b := range paced {
		if err := b.EndStep(ctx, step); err != nil {
			return s.blame(ctx, err)
		}
	}
	return nil
}

// Flush has every batch send, fetch or both, and waits for that. An Async push is waited for in any case.
func (s *Session) Flush(ctx context.Context, want merge.Want) error {
	all, _ := s.allBatches()
	return s.flush(ctx, all, want)
}

// Flush waits until the pushes of the variable's batch are applied.
func (b *Binding) Flush(ctx context.Context) error {
	return b.Session.flush(ctx, []*merge.Batch{b.Batch}, merge.Send)
}

// Pending reports whether a flush would make a round.
func (s *Session) Pending() bool {
	_, paced := s.allBatches()
	return slices.ContainsFunc(paced, (*merge.Batch).Pending)
}

func (s *Session) flush(ctx context.Context, batches []*merge.Batch, want merge.Want) error {
	// What is sent to a round shows only once that has closed.
	later := func(b *merge.Batch) bool { return want&merge.Send != 0 && protocol.Rounds(b.Mode) }
	var refusal error
	if want&merge.Send != 0 {
		refusal = gather(batches)
	}
	err := fly(ctx, batches, func(b *merge.Batch) merge.Want {
		if later(b) {
			return merge.Send
		}
		return want
	})
	if err != nil {
		return err
	}
	rounds := slices.DeleteFunc(slices.Clone(batches), func(b *merge.Batch) bool { return !later(b) })
	for _, b := range rounds {
		if err := b.Reach(ctx); err != nil {
			return s.blame(ctx, err)
		}
	}
	if want&merge.Fetch == 0 {
		return refusal
	}
	if err := dispatch(ctx, rounds, want&^merge.Send); err != nil {
		return err
	}
	for _, b := range batches {
		refusal = cmp.Or(refusal, b.Land())
	}
	return refusal
}

// gather takes the changes to attached values. The error is their refusal, and stops nothing.
func gather(batches []*merge.Batch) (refusal error) {
	for _, b := range batches {
		refusal = cmp.Or(refusal, b.Gather())
	}
	return refusal
}

// fly has each batch make a flight, and waits for all.
func fly(ctx context.Context, batches []*merge.Batch, want func(*merge.Batch) merge.Want) error {
	flights := make([]uint64, len(batches))
	for i, b := range batches {
		// A fragment that has yet to leave would take the later steps into its round.
		if b.Mode.GetKind() == wire.Mode_KIND_DILOCO {
			if err := b.Await(ctx, b.Mark(0)); err != nil {
				return err
			}
		}
		flights[i] = b.Flush(want(b))
	}
	for i, b := range batches {
		if err := b.Await(ctx, flights[i]); err != nil {
			return err
		}
	}
	return nil
}

// dispatch is fly with the same want for all.
func dispatch(ctx context.Context, batches []*merge.Batch, want merge.Want) error {
	return fly(ctx, batches, func(*merge.Batch) merge.Want { return want })
}

// drain refuses further pushes, and sends the earlier ones. It waits for no other trainer:
// what it adds to a round is applied when the others close that, or at once if none is left.
func (s *Session) drain(ctx context.Context) (refusal, err error) {
	s.mu.Lock()
	s.draining = true
	batches := s.batches
	s.mu.Unlock()
	for _, b := range batches {
		b.Close(protocol.ErrStopped)
	}
	refusal = gather(batches)
	err = dispatch(ctx, batches, merge.Send)
	if err == nil && slices.ContainsFunc(batches, func(b *merge.Batch) bool { return protocol.Waits(b.Mode) }) {
		err = s.command(ctx, plain(wire.Plain_PLAIN_LEAVE))
	}
	return refusal, err
}

// blame adds the trainers that were waited for to the error of a wait that was given up.
func (s *Session) blame(ctx context.Context, err error) error {
	if ctx.Err() == nil || s.ctx.Err() != nil {
		return err
	}
	if late := s.stragglers(context.WithoutCancel(ctx)); len(late) > 0 {
		return fmt.Errorf("waiting for %s: %w", toStep(late), err)
	}
	return err
}

// stragglers returns the trainers whose steps this one waits for.
func (s *Session) stragglers(ctx context.Context) []string {
	_, paced := s.allBatches()
	answer := make(chan []string, 1)
	if !slices.ContainsFunc(paced, func(b *merge.Batch) bool { return b.Probe(func(nodes []string) { answer <- nodes }) }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, probeWait)
	defer cancel()
	nodes, _ := take(ctx, s, answer)
	return nodes
}

func toStep(nodes []string) string { return strings.Join(nodes, ", ") + " to finish a step" }
