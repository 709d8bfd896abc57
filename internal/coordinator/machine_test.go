package coordinator

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// story drives a machine. Session n lives on node "tn", and shards acknowledge at once unless held.
type story struct {
	*Machine
	t        *testing.T
	number   uint64
	answers  map[Key]Answer
	awaited  map[uint64][]uint64
	requests map[Key]*wire.Control
	hold     bool
	unacked  []Map
}

func newStory(t *testing.T, shards int) *story {
	s := &story{Machine: New(100), t: t, answers: map[Key]Answer{}, awaited: map[uint64][]uint64{}, requests: map[Key]*wire.Control{}}
	for i := range shards {
		s.take(s.AddShard(&wire.Shard{Name: fmt.Sprint("s", i), Addr: fmt.Sprint("addr", i)}, ""))
	}
	return s
}

func (s *story) take(e Effects) {
	for _, a := range e.Answers {
		s.answers[a.Key] = a
	}
	s.unacked = append(s.unacked, e.Maps...)
	if !s.hold && len(s.unacked) > 0 {
		m := s.unacked[0]
		s.unacked = s.unacked[1:]
		s.take(s.Acknowledge(m, nil))
	}
}

func (s *story) ask(session uint64, c *wire.Control) Key {
	s.number++
	c.Session, c.Number, c.Awaited = session, s.number, s.awaited[session]
	key := Key{session, s.number}
	s.awaited[session], s.requests[key] = append(slices.Clone(c.Awaited), s.number), c
	s.repeat(key)
	return key
}

func (s *story) repeat(key Key) {
	delete(s.answers, key)
	s.take(s.Handle(fmt.Sprint("t", key.Session), s.requests[key], nil))
}

func (s *story) open(session uint64, role wire.Open_Role, fresh bool) Key {
	return s.ask(session, &wire.Control{Command: &wire.Control_Open{Open: &wire.Open{Job: "j", Role: role, Fresh: fresh}}})
}

func (s *story) join(sessions ...uint64) {
	for _, id := range sessions {
		s.done(s.open(id, wire.Open_ROLE_TRAINER, false))
	}
}

func (s *story) plain(session uint64, p wire.Plain) Key {
	return s.ask(session, &wire.Control{Command: &wire.Control_Plain{Plain: p}})
}

func (s *story) declare(session uint64, lengths ...int64) Key {
	d := new(wire.Declare)
	for i, n := range lengths {
		d.Variables = append(d.Variables, &wire.Variable{Name: fmt.Sprint("v", i), Shape: []int64{n}, Rule: &wire.Rule{Kind: wire.Rule_KIND_SGD, Rate: 1}})
	}
	return s.ask(session, &wire.Control{Command: &wire.Control_Declare{Declare: d}})
}

func (s *story) barrier(session uint64) Key {
	return s.ask(session, &wire.Control{Command: &wire.Control_Barrier{Barrier: "b"}})
}

func (s *story) ends(key Key, want error) *wire.Outcome {
	s.t.Helper()
	a, ok := s.answers[key]
	if !ok || !errors.Is(a.Err, want) {
		s.t.Fatalf("request %v: answered %v with %v, want %v", key, ok, a.Err, want)
	}
	return a.Outcome
}

func (s *story) done(key Key) *wire.Outcome {
	s.t.Helper()
	return s.ends(key, nil)
}

func (s *story) waiting(key Key) {
	s.t.Helper()
	if a, ok := s.answers[key]; ok {
		s.t.Fatalf("request %v was answered early: %+v", key, a)
	}
}

func TestSmallVariablesAreFusedAndLargeOnesDealtOut(t *testing.T) {
	s := newStory(t, 2)
	s.join(1)
	var got []string
	for _, p := range s.done(s.declare(1, 10, 3<<16-1, 16384, 16384, 16384, 16384)).Placements {
		got = append(got, fmt.Sprint(p.First, p.Owners, p.Piece, p.Offset))
	}
	want := []string{"100 [0] 0 0", "101 [1 0 1] 0 0", "100 [0] 1 10", "100 [0] 2 16394", "100 [0] 3 32778", "104 [0] 0 0"}
	if !slices.Equal(got, want) {
		t.Fatalf("placed at %q, want %q", got, want)
	}
}

func TestAnswersWaitUntilTheShardsKnow(t *testing.T) {
	s := newStory(t, 2)
	s.join(1)
	s.hold = true
	declared := s.declare(1, 4)
	s.take(s.Acknowledge(s.unacked[0], nil))
	s.waiting(declared)
	s.take(s.Acknowledge(s.unacked[1], nil))
	s.done(declared)
}

func TestTheNextTrainerLoadsWhatADeadOneBegan(t *testing.T) {
	s := newStory(t, 1)
	s.join(1, 2, 3)
	s.done(s.declare(1, 4))
	second, third := s.declare(2, 4), s.declare(3, 4)
	s.waiting(second)
	s.take(s.Remove("t1", errors.New("killed")))
	if load := s.done(second).Load; len(load) != 1 {
		t.Fatalf("the second trainer loads %v", load)
	}
	s.waiting(third)
	s.plain(2, wire.Plain_PLAIN_COMMIT)
	if load := s.done(third).Load; len(load) != 0 {
		t.Fatalf("the third trainer loads %v", load)
	}
	s.ends(s.plain(1, wire.Plain_PLAIN_COMMIT), protocol.ErrFenced)
}

func TestARepeatedBarrierDoesNotEnterTheNext(t *testing.T) {
	s := newStory(t, 1)
	s.join(1, 2)
	first := s.barrier(1)
	s.repeat(first)
	s.waiting(first)
	s.done(s.barrier(2))
	s.repeat(first) // its answer was lost
	s.done(first)
	s.waiting(s.barrier(2))
}

func TestADroppedLinkIsNotTheEndOfARun(t *testing.T) {
	s := newStory(t, 1)
	s.join(1)
	s.declare(1, 4)
	s.plain(1, wire.Plain_PLAIN_COMMIT)
	watch, gather := s.plain(1, wire.Plain_PLAIN_WATCH), s.ask(1, &wire.Control{Command: &wire.Control_Gather{Gather: 2}})
	s.take(s.Link("t1", false))
	fresh := s.open(2, wire.Open_ROLE_TRAINER, true)
	s.waiting(fresh)
	s.take(s.Link("t1", true))
	s.waiting(watch)
	s.done(gather)
	if job := s.done(s.plain(2, wire.Plain_PLAIN_DESCRIBE)); job.Resumed || len(job.Placements) != 1 || job.Run != 1 {
		t.Fatalf("the second trainer sees %v", job)
	}
}

func TestAnInterruptedRestoreIsNotAJob(t *testing.T) {
	s := newStory(t, 1)
	s.join(1)
	watch := s.plain(1, wire.Plain_PLAIN_WATCH)
	s.done(s.open(2, wire.Open_ROLE_RESTORER, false))
	s.ends(watch, protocol.ErrFenced)
	rejoin := s.open(3, wire.Open_ROLE_TRAINER, false)
	s.waiting(rejoin)
	s.take(s.Remove("t2", errors.New("killed")))
	s.ends(rejoin, protocol.ErrCheckpoint)
}

func TestTrainersWaitForAShardsCheckpoint(t *testing.T) {
	s := newStory(t, 1)
	s.take(s.AddShard(&wire.Shard{Name: "t9", Addr: "addr9"}, "j"))
	trainer := s.open(1, wire.Open_ROLE_TRAINER, false)
	s.done(s.open(9, wire.Open_ROLE_RECOVERER, false))
	s.declare(9, 4)
	s.plain(9, wire.Plain_PLAIN_COMMIT)
	s.waiting(trainer)
	s.plain(9, wire.Plain_PLAIN_RESTORED)
	if !s.done(trainer).Resumed {
		t.Fatal("the trainer was not told that it resumes")
	}
}

func TestBarriersOfSeveralGoroutinesDoNotReleaseEachOther(t *testing.T) {
	s := newStory(t, 1)
	s.join(1, 2)
	s.barrier(1)
	s.done(s.barrier(2))
	again := s.barrier(1)
	s.waiting(s.ask(2, &wire.Control{Command: &wire.Control_Barrier{Barrier: "other"}}))
	s.waiting(again)
}
