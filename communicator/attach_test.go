package communicator_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/braid-ml/braid/communicator"
)

type float interface{ float32 | float64 }

func nudge[T float](values []T, by T) {
	for i := range values {
		values[i] += by
	}
}

func wantSlice[T float](t *testing.T, got []T, want T) {
	t.Helper()
	if low, high := slices.Min(got), slices.Max(got); low != want || high != want {
		t.Fatalf("the slice runs from %v to %v, want all %v", low, high, want)
	}
}

func attached[T float](t *testing.T, config communicator.Config, n int, initial T) (*communicator.Communicator, []T) {
	t.Helper()
	c, weights := trainer(t, config), slices.Repeat([]T{initial}, n)
	check(t, c.Attach("w", weights), c.Start(t.Context()))
	return c, weights
}

func TestAttach(t *testing.T) {
	t.Run("float32", testAttach[float32])
	t.Run("float64", testAttach[float64])
}

func testAttach[T float](t *testing.T) {
	shards := twoShards(t)
	ctx := within(t, patience)

	t.Run("before Start", func(t *testing.T) {
		for _, n := range []int{3, 2<<16 + 7} {
			config := under(shards, summing(2))
			a, mine := attached[T](t, config, n, 1)
			b, theirs := attached[T](t, config, n, 42)
			wantSlice(t, theirs, 1)
			nudge(mine, 2)
			nudge(theirs, 4)
			check(t, a.Flush(ctx), b.Flush(ctx), a.Flush(ctx))
			wantSlice(t, slices.Concat(mine, theirs), 7)
			wantLedger(t, a, communicator.Ledger{Accepted: 1, Applied: 1}) // the second flush found no movement

			nudge(mine, 1)
			check(t, a.Stop(ctx))
			eventually(t, "steps bring the other's work", func() bool { return b.Step(ctx) == nil && slices.Min(theirs) == 8 })
			wantAll(t, values(t, dense(started(t, reading(config)), "w", n)), 8)
		}
	})

	t.Run("after Start", func(t *testing.T) {
		config := under(shards, summing(2))
		a, b := started(t, config), started(t, config)
		mine, theirs := []T{1, 1}, []T{42, 42}
		check(t, a.Attach("w", mine), a.Step(ctx), b.Attach("w", theirs), b.Step(ctx))
		wantSlice(t, theirs, 1)
		nudge(theirs, 4)
		check(t, b.Flush(ctx), a.Refresh(ctx))
		wantSlice(t, mine, 5)
	})

	// Under -race, any touch of the slice between calls is reported too.
	t.Run("while exchanges are under way", func(t *testing.T) {
		for mode, want := range map[communicator.Mode]T{summing(2): 400, communicator.DiLoCo{Steps: 4, Outer: sgd}: 200} {
			config := under(shards, mode)
			var results []<-chan error
			var trainers []*communicator.Communicator
			var weights [][]T
			for range 2 {
				c, w := attached[T](t, config, 1<<16+7, 0)
				trainers, weights = append(trainers, c), append(weights, w)
			}
			for i, c := range trainers {
				results = append(results, later(func() (err error) {
					for range 50 {
						nudge(weights[i], T(2+4*i))
						err = errors.Join(err, c.Step(ctx))
					}
					return errors.Join(err, c.Flush(ctx))
				}))
			}
			check(t, <-results[0], <-results[1], trainers[0].Refresh(ctx), trainers[1].Refresh(ctx))
			wantSlice(t, slices.Concat(weights...), want)
		}
	})

	t.Run("NaN", func(t *testing.T) {
		config := under(shards, summing(1))
		a, mine := attached[T](t, config, 4, 1)
		b, theirs := attached[T](t, config, 4, 1)
		mine[2] = T(math.NaN())
		wantError(t, a.Step(ctx), communicator.ErrRefused, `"w"`, "NaN")
		wantSlice(t, mine, 1)
		mine[0] = T(math.Inf(-1))
		wantError(t, a.Flush(ctx), communicator.ErrRefused, `"w"`, "Inf")
		check(t, b.Refresh(ctx))
		wantSlice(t, slices.Concat(mine, theirs), 1)

		// The values have been put back, so training can go on.
		nudge(mine, 2)
		check(t, a.Flush(ctx), b.Refresh(ctx))
		wantSlice(t, theirs, 3)
	})

	t.Run("restore", func(t *testing.T) {
		c, weights := attached[T](t, under(shards, communicator.Geo{}), 4, 1)
		dir := t.TempDir()
		nudge(weights, 1)
		check(t, c.Save(ctx, dir))
		nudge(weights, 10)
		check(t, c.Restore(ctx, dir))
		wantSlice(t, weights, 2)
		nudge(weights, 1)
		check(t, c.Flush(ctx))
		wantSlice(t, weights, 3)
	})
}

func TestAttachedSlicesMayDifferInPrecision(t *testing.T) {
	ctx, config := within(t, patience), under(twoShards(t), summing(1))
	a, narrow := attached[float32](t, config, 4, 1)
	b, wide := attached[float64](t, config, 4, 0)
	nudge(wide, 0.5)
	check(t, b.Flush(ctx), a.Refresh(ctx))
	wantSlice(t, narrow, 1.5)

	wide[0] = 1e300 // beyond float32
	wantError(t, b.Flush(ctx), communicator.ErrRefused, `"w"`)
	check(t, a.Refresh(ctx))
	wantSlice(t, narrow, 1.5)
}

func TestBadAttachments(t *testing.T) {
	c := trainer(t, communicator.Config{Mode: communicator.Geo{}})
	dense(c, "taken", 1)
	for _, values := range []any{nil, []int{1}, [2]float32{}, &[]float32{1}, [][]float64{{1}}, "weights"} {
		wantError(t, c.Attach("w", values), communicator.ErrInvalid, `"w"`, "float32", "float64")
	}
	for _, values := range []any{[]float32{}, []float64(nil), []float32{float32(math.NaN())}, []float64{math.Inf(1)}, []float64{1e300}} {
		wantError(t, c.Attach("w", values), communicator.ErrInvalid, `"w"`)
	}
	one := []float32{1}
	wantError(t, c.Attach("taken", one), communicator.ErrInvalid, "already")
	wantError(t, c.Attach("w", one, communicator.WithShape(2, 3)), communicator.ErrInvalid, "shape")
	for _, name := range []string{"async", "bounded", "sync", "half-async"} {
		wantError(t, c.Attach("w", one, communicator.WithMode(modes[name])), communicator.ErrInvalid, "Geo")
		wantError(t, trainer(t, communicator.Config{Mode: modes[name]}).Attach("w", one), communicator.ErrInvalid, "Geo")
	}
	check(t, c.Attach("w", one), trainer(t, communicator.Config{}).Attach("w", one, communicator.WithMode(communicator.DiLoCo{})))
}
