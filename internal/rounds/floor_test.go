package rounds

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/braid-ml/braid/internal/wire"
)

var start = time.Unix(1000, 0)

func trainers(sessions ...uint64) (roster []*wire.Trainer) {
	for _, s := range sessions {
		roster = append(roster, &wire.Trainer{Session: s, Node: fmt.Sprint("trainer-", s)})
	}
	return roster
}

func floorOf(mode *wire.Mode, sessions ...uint64) *Floor {
	f := New(mode)
	f.SetRoster(trainers(sessions...), nil)
	return f
}

// reach has some trainers reach a clock at a time, and checks the floor.
func reach(t *testing.T, f *Floor, after time.Duration, clock, want uint64, sessions ...uint64) {
	t.Helper()
	for _, s := range sessions {
		f.Reach(s, clock)
	}
	if f.Advance(start.Add(after)); f.Value() != want {
		t.Fatalf("after %v reached %d the floor is %d, want %d", sessions, clock, f.Value(), want)
	}
}

func TestTheFloorIsTheSlowestTrainer(t *testing.T) {
	f := floorOf(&wire.Mode{Kind: wire.Mode_KIND_BOUNDED}, 1, 2, 3)
	reach(t, f, 0, 9, 0, 1, 2)
	if got := f.Missing(9); !slices.Equal(got, []string{"trainer-3"}) {
		t.Errorf("missing: %v", got)
	}
	reach(t, f, 0, 4, 4, 3)
	reach(t, f, 0, 2, 4, 3) // a repeat of an old call

	f.SetRoster(trainers(1, 2, 4), nil)
	reach(t, f, 0, 0, 4) // the joiner holds it where it is
	f.SetRoster(trainers(1, 2, 4), []uint64{4})
	reach(t, f, 0, 0, 9)
}

func TestDefaultQuorums(t *testing.T) {
	for n, want := range map[uint64]int{1: 1, 2: 1, 3: 2, 4: 3, 16: 12} {
		var sessions []uint64
		for s := range n {
			sessions = append(sessions, s)
		}
		for mode, want := range map[*wire.Mode]int{
			{Kind: wire.Mode_KIND_HALF_ASYNC}: want, {Kind: wire.Mode_KIND_DILOCO}: int(n), {Kind: wire.Mode_KIND_DILOCO, Quorum: 99}: int(n),
		} {
			f := floorOf(mode, sessions...)
			reach(t, f, 0, 1, 0, sessions[:want-1]...)
			reach(t, f, 0, 1, 1, sessions[want-1])
		}
	}
}

func TestGraceIsForThoseWhoMadeTheLastRound(t *testing.T) {
	f := floorOf(&wire.Mode{Kind: wire.Mode_KIND_HALF_ASYNC, Quorum: 2, Grace: int64(time.Second)}, 1, 2, 3)
	reach(t, f, 0, 1, 0, 1, 2)
	if !f.Deadline().Equal(start.Add(time.Second)) {
		t.Fatalf("the deadline is %v", f.Deadline())
	}
	reach(t, f, time.Second/2, 1, 1, 3) // all are in, so it ends early

	reach(t, f, 2*time.Second, 2, 1, 1, 2)
	reach(t, f, 3*time.Second-1, 0, 1)
	reach(t, f, 3*time.Second, 0, 2)
	reach(t, f, 3*time.Second, 3, 3, 1, 2) // the third is not waited for again

	reach(t, f, 3*time.Second, 3, 3, 3) // until it has caught up
	reach(t, f, 3*time.Second, 4, 3, 1, 2)
}

func TestTrainersWhoStopInTurnWeighTheSame(t *testing.T) {
	f := floorOf(&wire.Mode{Kind: wire.Mode_KIND_DILOCO}, 1, 2, 3)
	reach(t, f, 0, 1, 1, 1, 2, 3)
	if f.SetRoster(trainers(3), nil); f.Size() != 3 {
		t.Errorf("before the next round the size is %d, want 3", f.Size())
	}
	if reach(t, f, 0, 2, 2, 3); f.Size() != 1 {
		t.Errorf("after it the size is %d, want 1", f.Size())
	}
	f.Reach(3, 7)
	f.SetRoster(nil, nil)
	reach(t, f, 0, 0, 7) // what the last one left is applied
}
