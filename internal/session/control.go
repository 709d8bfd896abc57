package session

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

const (
	reportEvery = time.Second
	// A wait is logged at its second report, and then at every fifteenth.
	logFirst, logEvery = 2, 15
)

func plain(p wire.Plain) *wire.Control { return &wire.Control{Command: &wire.Control_Plain{Plain: p}} }

// send numbers a request and sends it. It stands until forget, or until its answer.
func (s *Session) send(c *wire.Control, blob []byte, done func(*link.Call)) {
	s.asking.Lock()
	defer s.asking.Unlock()
	s.number++
	c.Session, c.Number, c.Awaited, c.Step = s.id, s.number, slices.Clone(s.awaited), s.Step.Load()
	s.awaited = append(s.awaited, c.Number)
	s.Coordinator.Send(&link.Call{
		Request: wire.Request{Op: wire.Op_OP_CONTROL, Control: c}, Body: link.Wrap(blob),
		Priority: link.Control, From: s.Node.Name(), Done: done,
	})
}

func (s *Session) forget(c *wire.Control) {
	s.asking.Lock()
	defer s.asking.Unlock()
	s.awaited = slices.DeleteFunc(s.awaited, func(n uint64) bool { return n == c.Number })
}

// ask sends a request and waits for its answer. It takes over blob, and lends the one it returns.
func (s *Session) ask(ctx context.Context, c *wire.Control, blob []byte) (*wire.Outcome, []byte, error) {
	answered := make(chan *link.Call, 1)
	s.send(c, blob, func(call *link.Call) { answered <- call })
	call, err := take(ctx, s, answered)
	s.forget(c)
	if err != nil {
		// Any later request withdraws this one, so that it no longer counts at a barrier.
		next := plain(wire.Plain_PLAIN_REPORT)
		s.send(next, nil, func(*link.Call) {})
		s.forget(next)
		return nil, nil, s.Explain(err)
	}
	return call.Reply.Outcome, call.Answer.Bytes(), s.check(call.Err())
}

// Explain adds what the session was waiting for to the error of a wait that was given up.
func (s *Session) Explain(err error) error {
	if waits := s.waits.Load(); waits != nil && s.ctx.Err() == nil {
		return fmt.Errorf("waiting for %s: %w", *waits, err)
	}
	return err
}

func (s *Session) command(ctx context.Context, c *wire.Control) error {
	_, _, err := s.ask(ctx, c, nil)
	return err
}

// report tells the coordinator the step, and logs what the session waits for, until it ends.
func (s *Session) report() {
	tick := time.NewTicker(reportEvery)
	defer tick.Stop()
	var silence time.Duration
	var step uint64
	for stalled := 0; ; {
		select {
		case <-tick.C:
		case <-s.ctx.Done():
			return
		}
		outcome, _, _ := s.ask(s.ctx, plain(wire.Plain_PLAIN_REPORT), nil)
		// The coordinator gives up on a shard too, but after its own timeout.
		if shard := outcome.GetSilent(); shard == nil {
			silence = 0
		} else if silence += reportEvery; silence > s.Node.Timeout() {
			s.cancel(protocol.LostShard(shard, "no answer for "+s.Node.Timeout().String()))
		}
		awaited := outcome.GetWaits()
		late := s.stragglers(s.ctx)
		if s.late.Store(&late); len(late) > 0 {
			awaited = append(slices.Clip(awaited), toStep(late))
		}
		if len(awaited) == 0 {
			stalled = 0
			s.waits.Store(nil)
			continue
		}
		waits := strings.Join(awaited, ", and for ")
		s.waits.Store(&waits)
		if now := s.Step.Load(); now != step {
			stalled, step = 0, now
		}
		if stalled++; stalled%logEvery == logFirst {
			s.Node.Log().Info("waiting for "+waits, "job", s.Job)
		}
	}
}

// meet is command, for one that other trainers must send too.
func (s *Session) meet(ctx context.Context, c *wire.Control) error {
	s.blocked.Add(1)
	defer s.blocked.Add(-1)
	return s.command(ctx, c)
}

// Gather waits until this run of the job has had n trainers.
func (s *Session) Gather(ctx context.Context, n int) error {
	return s.meet(ctx, &wire.Control{Command: &wire.Control_Gather{Gather: uint32(n)}})
}

// Barrier waits until every trainer in the job has called it with this name.
func (s *Session) Barrier(ctx context.Context, name string) error {
	return s.meet(ctx, &wire.Control{Command: &wire.Control_Barrier{Barrier: name}})
}

// Publish stores a copy of data in the job.
func (s *Session) Publish(ctx context.Context, name string, data []byte) error {
	if len(data) > protocol.MaxBlob {
		return protocol.Errorf(protocol.ErrInvalid, "got %d bytes, over the limit of %d; publish it in parts", len(data), protocol.MaxBlob)
	}
	if err := put(ctx, s, s.publishing, struct{}{}); err != nil {
		return err
	}
	// The blob stays queued if the caller gives up, so the turn is held until its answer.
	result := make(chan error, 1)
	blob := bytes.Clone(data)
	go func() {
		_, _, err := s.ask(s.ctx, &wire.Control{Command: &wire.Control_Publish{Publish: name}}, blob)
		<-s.publishing
		result <- err
	}()
	err, waitErr := take(ctx, s, result)
	return errors.Join(err, waitErr)
}

// Await returns a copy of a blob, once it is published.
func (s *Session) Await(ctx context.Context, name string) ([]byte, error) {
	_, blob, err := s.ask(ctx, &wire.Control{Command: &wire.Control_Await{Await: name}}, nil)
	return bytes.Clone(blob), err
}

// Describe returns the job as the coordinator has it. The result must not be changed.
func (s *Session) Describe(ctx context.Context) (*wire.Outcome, error) {
	outcome, _, err := s.ask(ctx, plain(wire.Plain_PLAIN_DESCRIBE), nil)
	return outcome, err
}

// Saved tells the coordinator where a checkpoint is, in the words with which a loss will name it.
func (s *Session) Saved(ctx context.Context, where string) error {
	outcome, _, err := s.ask(ctx, &wire.Control{Command: &wire.Control_Saved{Saved: where}}, nil)
	if err == nil {
		s.noteSaved(outcome) // the cluster may be gone before the routes bring it
	}
	return err
}

// SetRate returns once every shard uses the rate for the variable.
func (s *Session) SetRate(ctx context.Context, variable string, rate float64) error {
	return s.command(ctx, &wire.Control{Command: &wire.Control_SetRate{SetRate: &wire.SetRate{Variable: variable, Rate: rate}}})
}
