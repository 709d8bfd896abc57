package quota

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/braid-ml/braid/internal/protocol"
)

func TestTheDefaultLeavesAFifth(t *testing.T) {
	machine, err := memlimit.FromSystem()
	if limit := New(0).Limit(); err != nil || limit <= 0 || uint64(limit) > machine/5*4 {
		t.Fatalf("the limit is %d of %d bytes (%v)", limit, machine, err)
	}
}

func TestRacingTakersGetExactlyTheLimit(t *testing.T) {
	q := New(1000)
	var (
		takers sync.WaitGroup
		got    atomic.Int64
	)
	for range 4 {
		takers.Go(func() {
			for q.Take(1) == nil {
				got.Add(1)
			}
		})
	}
	takers.Wait()
	if err := q.Take(1); got.Load() != 1000 || !errors.Is(err, protocol.ErrRefused) {
		t.Fatalf("they got %d bytes, and then %v", got.Load(), err)
	}
}

func TestReaches(t *testing.T) {
	for reach, want := range map[Reach]int64{Most: 150, All: 160, Beyond: 200} {
		a := Account{Quota: New(160), Reach: reach}
		for range 200 {
			_ = a.Grow(1)
		}
		got := a.Quota.Used()
		if a.Close(); got != want || a.Quota.Used() != 0 {
			t.Errorf("reach %d took %d bytes and kept %d, want %d and 0", reach, got, a.Quota.Used(), want)
		}
	}
}

func TestNilHasNoLimit(t *testing.T) {
	var q *Quota
	if q.Give(1); q.Take(1<<60) != nil || q.Limit() != 0 {
		t.Fatal("a nil quota has a limit")
	}
}
