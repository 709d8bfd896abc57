package coordinator

import (
	"fmt"
	"slices"
	"testing"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

func TestSmallVariablesAreFusedAndLargeOnesDealtOut(t *testing.T) {
	s := newStory(t, 2)
	s.join(1)
	var got []string
	for _, p := range s.done(s.declare(1, 10, 3<<16-1, 16384, 16384, 16384, 16384)).Placements {
		var owners []uint64
		for _, seat := range s.jobs["j"].seatsOf(p) {
			owners = append(owners, seat.Holders...)
		}
		got = append(got, fmt.Sprint(p.First, owners, p.Piece, p.Offset))
	}
	want := []string{"100 [1] 0 0", "101 [2 1 2] 0 0", "100 [1] 1 10", "100 [1] 2 16394", "100 [1] 3 32778", "104 [1] 0 0"}
	if !slices.Equal(got, want) {
		t.Fatalf("placed at %q, want %q", got, want)
	}
}

func TestAnswersWaitUntilTheShardsKnow(t *testing.T) {
	s := newStory(t, 2)
	s.join(1)
	s.hold = true
	declared := s.declare(1, 2<<16)
	s.acknowledge(1)
	s.waiting(declared)
	s.acknowledge(2)
	s.done(declared)
}

func TestTheNextTrainerLoadsWhatADeadOneBegan(t *testing.T) {
	s := newStory(t, 1)
	s.join(1, 2, 3)
	s.done(s.declare(1, 4))
	second, third := s.declare(2, 4), s.declare(3, 4)
	s.waiting(second)
	s.kill("t1")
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
	s.presence(&wire.Event_Presence{Node: "t1", Up: false})
	fresh := s.open(2, wire.Open_ROLE_TRAINER, true)
	s.waiting(fresh)
	s.presence(&wire.Event_Presence{Node: "t1", Up: true})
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
	s.kill("t2")
	s.ends(rejoin, protocol.ErrCheckpoint)
}

func TestTrainersWaitForAShardsCheckpoint(t *testing.T) {
	s := newStory(t, 1)
	s.enlist(&wire.Enlist{Shard: &wire.Shard{Id: 9, Name: "t9", Addr: "addr9"}, Restores: []string{"j"}})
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

func TestANewLeaderDoesNotReviveWhatWasGivenUp(t *testing.T) {
	s := newStory(t, 1)
	s.join(1, 2)
	barrier := s.barrier(1)
	s.awaited[1] = nil
	s.plain(1, wire.Plain_PLAIN_REPORT)
	s.repeat(barrier)
	s.ends(barrier, protocol.ErrStopped)
	s.waiting(s.barrier(2))

	open := s.open(3, wire.Open_ROLE_TRAINER, false)
	s.plain(3, wire.Plain_PLAIN_CLOSE)
	s.repeat(open)
	s.ends(open, protocol.ErrFenced)
}
