package rowstore

import (
	"math"
	"slices"
	"testing"

	"github.com/braid-ml/braid/sparse"
)

func TestEachMarkKnowsTheRowsChangedSinceIt(t *testing.T) {
	s := open(t, sparse.Config{Dim: 1})
	push(t, s, 0, span(0, 200)...)
	first := s.Mark(0)
	push(t, s, 0, 63, 64)
	second := s.Mark(0)
	push(t, s, 0, 199, 1000)
	must(t, s.Set(Block{IDs: []uint64{5}, Values: []float32{1}}, 0))
	pull(s, 6, 2000)
	for m, want := range map[*Mark][]uint64{first: {5, 63, 64, 199, 1000}, second: {5, 199, 1000}, s.Mark(0): {}} {
		if b, _, done := s.ScanSince(m, 0, math.MaxInt, false); !s.Tells(m) || !done || !slices.Equal(b.IDs, want) {
			t.Errorf("got %v, want %v", b.IDs, want)
		}
	}
}

func TestAMarkTellsNothingOnceRowsMayHaveGone(t *testing.T) {
	for _, c := range []sparse.Config{{Dim: 1, MaxAge: 1}, {Dim: 1, MaxBytes: 4096}} {
		s := open(t, c)
		push(t, s, 0, 1)
		m := s.Mark(0)
		before := s.Tells(m)
		if push(t, s, 2, span(2, 1000)...); !before || s.Tells(m) {
			t.Errorf("%+v: the mark told: %v; and tells: %v", c, before, s.Tells(m))
		}
	}
}

func TestAStoreForgetsTheMarkThatWasUsedLongestAgo(t *testing.T) {
	s := open(t, sparse.Config{Dim: 1})
	used, idle := s.Mark(0), s.Mark(0)
	for range maxMarks - 1 {
		s.FindMark(used.ID, math.MaxUint64)
		s.Mark(0)
	}
	if s.FindMark(used.ID, math.MaxUint64) != used || s.FindMark(idle.ID, math.MaxUint64) != nil {
		t.Fatal("it forgot the other one, or neither")
	}
}
