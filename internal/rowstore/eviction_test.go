package rowstore

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/braid-ml/braid/sparse"
)

// Which rows go is the store's choice. But it stays within its limit, its index agrees with its
// rows, every row holds the pushes since it was made, and a twin makes the same choices.
func TestLimitedStoresStayWholeAndAgree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := sparse.Config{
			Dim:      rapid.SampledFrom([]int{1, 5, 64}).Draw(t, "dim"),
			MaxBytes: rapid.Int64Range(4000, 100_000).Draw(t, "max bytes"),
			MaxAge:   rapid.IntRange(0, 3).Draw(t, "max age"),
			Admit:    rapid.IntRange(0, 2).Draw(t, "admit"),
		}
		s, twin := open(t, c), open(t, c)
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		universe, before := span(0, 3*s.rows.limit), map[uint64]float32{}
		for step := range 8 {
			r.Shuffle(len(universe), func(i, j int) { universe[i], universe[j] = universe[j], universe[i] })
			n := r.IntN(len(universe))
			push(t, s, step, universe[:n]...)
			push(t, twin, step, universe[:n]...)

			b := dump(s)
			if s.Bytes() > c.MaxBytes || !reflect.DeepEqual(b, dump(twin)) {
				t.Fatalf("at step %d the store takes %d bytes, or differs from its twin", step, s.Bytes())
			}
			if present(s, universe...) != len(b.IDs) || !slices.Equal(pull(s, b.IDs...), b.Values) {
				t.Fatalf("at step %d the index disagrees with the rows", step)
			}
			after := map[uint64]float32{}
			for i, id := range b.IDs {
				got, want := b.Values[i*c.Dim], before[id]
				if b.Meta[2*i+1] == uint32(step) && got != 1 {
					want++
				} else if b.Meta[2*i+1] == uint32(step) {
					want = 1 // made, or evicted and made again, by this push
				}
				if after[id] = got; got != want {
					t.Fatalf("at step %d row %d is %v, want %v", step, id, got, want)
				}
			}
			before = after
		}
	})
}

func TestHotRowsOutlastAFloodOfNewIDs(t *testing.T) {
	for name, test := range map[string]struct{ flood, stepsPerRound int }{
		"steps advance":           {1000, 1},
		"steps never advance":     {1000, 0},
		"pushes exceed the limit": {20_000, 1},
	} {
		t.Run(name, func(t *testing.T) {
			const limit, rounds = 1 << 19, agingPushes + 8
			s := open(t, sparse.Config{Dim: 16, MaxBytes: limit})
			hot := span(0, s.rows.limit/2) // a run of rows longer than one search
			push(t, s, 0, hot...)
			var flood []uint64
			for round := 1; round < rounds; round++ {
				flood = span(round*1e6, test.flood)
				push(t, s, round*test.stepsPerRound, slices.Concat(hot, flood)...)
			}
			if least := slices.Min(pull(s, hot...)); least != rounds {
				t.Errorf("a hot row has %v of its %d pushes", least, rounds)
			}
			if n := present(s, flood[len(flood)-1000:]...); n < 990 {
				t.Errorf("only %d of the newest 1000 ids have rows", n)
			}
			if s.Bytes() > limit || s.Len()*80 < limit*8/10 {
				t.Errorf("%d rows of 80 bytes take %d, under a limit of %d", s.Len(), s.Bytes(), limit)
			}
		})
	}
}

func TestRowsThatWereHotMakeWay(t *testing.T) {
	t.Run("for new hot rows, with no steps", func(t *testing.T) {
		s := open(t, sparse.Config{Dim: 16, MaxBytes: 1 << 18})
		old, fresh := span(0, s.rows.limit), span(1e6, s.rows.limit/2)
		for range 50 {
			push(t, s, 0, old...)
		}
		for range 6 * agingPushes {
			push(t, s, 0, fresh...)
		}
		if n := present(s, fresh...); n != len(fresh) {
			t.Errorf("%d of %d new hot ids have rows", n, len(fresh))
		}
	})
	t.Run("for any rows, once idle", func(t *testing.T) {
		s := open(t, sparse.Config{Dim: 16, MaxBytes: 1 << 18})
		old := span(0, 100)
		for range 50 {
			push(t, s, 0, old...)
		}
		push(t, s, idleSteps+1, span(1e6, 8*s.rows.limit)...)
		if n := present(s, old...); n != 0 {
			t.Errorf("%d idle rows are left", n)
		}
	})
}

func TestExpiredRowsAreReused(t *testing.T) {
	s := open(t, sparse.Config{Dim: 4, MaxAge: 9})
	lasting := span(0, 1000)
	for step := range 1000 {
		push(t, s, step, slices.Concat(lasting, span((step+1)*1000, 100))...)
	}
	if s.Len() != 2000 || s.used > 2400 {
		t.Errorf("%d rows take the room of %d, want 2000 in at most 2400", s.Len(), s.used)
	}
}

func TestReadingRenewsNothing(t *testing.T) {
	s := open(t, sparse.Config{Dim: 1, MaxAge: 3, Init: sparse.Constant{Value: 5}})
	push(t, s, 10, 1)
	for step, want := range []float32{6, 6, 6, 6, 5} {
		if s.SetStep(uint64(10 + step)); pull(s, 1)[0] != want {
			t.Errorf("%d steps after its push, the row is %v, want %v", step, pull(s, 1), want)
		}
	}
}

func TestEvictionAcrossManySegments(t *testing.T) {
	s, ids := open(t, sparse.Config{Dim: 1, MaxBytes: 1 << 20}), span(0, 120_000)
	push(t, s, 0, ids...)
	if n := s.Len(); s.index.shape.segments() < 4 || present(s, ids...) != n || present(s, ids[len(ids)-n:]...) != n {
		t.Errorf("in %d segments, the %d rows are not those of the newest ids", s.index.shape.segments(), n)
	}
}
