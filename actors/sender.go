package actors

import (
	"errors"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/merge"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/timeline"
)

// inlineAnswers is how many answers one goroutine handles for a sender before it gets back to its own work.
const inlineAnswers = 64

type wake struct{}

// senderActor sends one batch's flights, each as soon as the one before is settled.
// A stream has one payload unanswered at a time, and the link repeats that unchanged.
type senderActor struct {
	node  *node
	batch *merge.Batch
	fail  func(error)

	calls      []link.Call // one for each route
	sequences  []uint64
	next       int // the first route that this flight has not visited
	unanswered int // bytes
	cork       link.Cork

	applied, refused int // payloads of this flight
	refusal          error

	began time.Time // of this flight, if a timeline was running
	bytes int       // of its payloads and their answers
}

func (n *node) StartSender(b *merge.Batch, fail func(error)) (stop func()) {
	s := &senderActor{node: n, batch: b, fail: fail, calls: make([]link.Call, len(b.Routes)), sequences: make([]uint64, len(b.Routes))}
	var pid *actor.PID
	answered := func(call *link.Call) { n.system.Root.Send(pid, call) }
	for i := range s.calls {
		s.calls[i] = link.Call{Priority: b.Priority, Tag: i, From: n.name, Done: answered}
	}
	pid = n.spawn(actor.PropsFromProducer(func() actor.Actor { return s }, inline(inlineAnswers)), stopAnd(fail))
	b.Wake, b.Abort = func() { n.system.Root.Send(pid, wake{}) }, fail
	return func() { n.system.Root.Stop(pid) }
}

func (s *senderActor) Receive(c actor.Context) {
	switch m := c.Message().(type) {
	case wake:
		if s.batch.Freeze() {
			if timeline.On() && s.began.IsZero() {
				s.began = time.Now()
			}
			s.advance()
		}
	case *link.Call:
		if err := s.take(m); err != nil {
			s.fail(err)
			return
		}
		s.send(m.Tag)
		s.advance()
	}
}

// advance fills the window, and settles the flight when it is over.
func (s *senderActor) advance() {
	window := 0
	for _, shard := range s.batch.Shards() {
		window += shard.Conn().Window()
	}
	for ; s.next < len(s.calls) && s.unanswered < window; s.next++ {
		s.send(s.next)
	}
	s.cork.Flush()
	if s.unanswered == 0 {
		s.settle()
	}
}

// send sends a route's next payload, if the flight has one.
func (s *senderActor) send(i int) {
	call, route := &s.calls[i], s.batch.Routes[i]
	if !s.batch.Fill(i, call) {
		return
	}
	r := &call.Request
	r.Partition, r.Session, r.Stream = route.Partition, s.batch.Session, s.batch.Stream
	if merge.Writes(call) {
		s.sequences[i]++
		r.Sequence = s.sequences[i]
	}
	s.unanswered += call.Cost()
	s.bytes += len(call.Body.Bytes())
	s.cork.Send(route.For(call), call)
}

// take handles an answer. It returns an error only if the flight cannot be settled.
func (s *senderActor) take(call *link.Call) error {
	defer call.Reset()
	s.bytes += len(call.Answer.Bytes())
	if merge.Writes(call) {
		for range call.Resent {
			s.batch.Ledger.Retry()
		}
	}
	switch err := call.Err(); {
	case err == nil:
		if merge.Writes(call) {
			s.applied++
		}
		if err := s.batch.Install(call.Tag, call); err != nil {
			return err
		}
	case errors.Is(err, protocol.ErrRefused):
		s.batch.Refuse(call.Tag, call)
		if s.refused++; s.refusal == nil {
			s.refusal = protocol.Errorf(protocol.ErrRefused, "partition %d of %d: %w", call.Tag, len(s.calls), err)
		}
	default:
		return err
	}
	s.unanswered -= call.Cost()
	return nil
}

func (s *senderActor) settle() {
	refusal := s.refusal
	if refusal != nil {
		refusal = protocol.Errorf(protocol.ErrRefused, "%w (parts refused: %d; the other %d were applied)", refusal, s.refused, s.applied)
		s.node.config.Log.Warn("a shard refused a push", "cause", refusal)
	}
	s.record()
	s.next, s.applied, s.refused, s.refusal, s.began, s.bytes = 0, 0, 0, nil, time.Time{}, 0
	if more := s.batch.Settle(refusal); more {
		go s.batch.Wake() // this may be a caller's goroutine, which owes the next flight nothing
	}
}

// record puts the flight on the timeline, unless it had nothing to carry.
func (s *senderActor) record() {
	if s.began.IsZero() {
		return
	}
	name := "fetch"
	if s.applied+s.refused > 0 {
		name = "send"
	} else if s.bytes == 0 {
		return
	}
	timeline.Span(timeline.Batch(s.batch.Stream), name, s.began, time.Now(), s.bytes)
}
