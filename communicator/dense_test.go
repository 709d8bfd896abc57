package communicator_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
)

func TestMergedPushesAreSummed(t *testing.T) {
	everyLink(t, func(t *testing.T, config communicator.Config) {
		ctx, c := t.Context(), trainer(t, config)
		var variables []*communicator.Dense
		for _, n := range []int{1, 7, 1 << 14, 1<<16 + 3} { // fused, and split
			variables = append(variables, must(c.Dense(fmt.Sprint("w", n), make([]float32, n), optim.SGD{Rate: 0.5})))
		}
		check(t, c.Start(ctx))
		var g errgroup.Group
		for _, w := range slices.Repeat(variables, 4) {
			g.Go(func() (err error) {
				grad, out := filled(w.Len(), 1), make([]float32, w.Len())
				for i := 0; i < 250 && err == nil; i++ {
					if i%50 == 0 {
						err = w.PushPull(ctx, grad, out)
					} else {
						err = w.Push(ctx, grad)
					}
				}
				return err
			})
		}
		check(t, g.Wait(), c.Flush(ctx))
		for _, w := range variables {
			wantAll(t, values(t, w), -500)
		}
		wantLedger(t, c, communicator.Ledger{Accepted: 4000, Applied: 4000})
	})
}

func TestPushPullKeepsEachValueInPlace(t *testing.T) {
	everyLink(t, func(t *testing.T, config communicator.Config) {
		const n = 20<<16 + 5 // more partitions than a sender's window
		ramp := make([]float32, n)
		for i := range ramp {
			ramp[i] = float32(i)
		}
		c := started(t, config)
		w := must(c.Dense("w", ramp, optim.SGD{Rate: 3}))
		both := slices.Clone(ramp)
		clear(ramp) // the declaration has its own copy
		check(t, w.PushPull(t.Context(), both, both))
		for i, x := range both {
			if x != -2*float32(i) {
				t.Fatalf("value %d is %v, want %v", i, x, -2*i)
			}
		}
		if !slices.Equal(values(t, w), both) {
			t.Fatal("Pull does not show what PushPull returned")
		}
	})
}

func TestSnapshotsAreNeverTorn(t *testing.T) {
	ctx, c := t.Context(), started(t, on(cluster(t, 1)[0]))
	w := dense(c, "w", 1<<16)
	pushing := later(func() (err error) {
		for i := 0; i < 500 && err == nil; i++ {
			err = w.Push(ctx, filled(1<<16, 1))
		}
		return err
	})
	for v := values(t, w); v[0] != -500; v = values(t, w) {
		wantAll(t, v, v[0])
	}
	check(t, <-pushing)
}

func TestPullAloneSeesOthers(t *testing.T) {
	shard := cluster(t, 1)[0]
	w := dense(started(t, on(shard)), "w", 4)
	wantAll(t, values(t, w), 0)
	spawn(t, "trainer", "SEEDS="+shard.addr).push(3)
	eventually(t, "Pull shows the other trainer's pushes", func() bool { return values(t, w)[0] == -3 })
}

func TestBadPushIsRefusedAlone(t *testing.T) {
	ctx, c := t.Context(), started(t, communicator.Config{})
	w, emb := dense(c, "w", 3), table(c, "emb", 3)
	for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
		grad := []float32{1, float32(bad), 1}
		check(t, w.Push(ctx, filled(3, 1)), emb.Push(ctx, []uint64{1}, filled(3, 1)))
		wantError(t, w.Push(ctx, grad), communicator.ErrRefused, `"w"`, "value 1", c.Peers()[0].Name)
		wantError(t, w.PushPull(ctx, grad, grad), communicator.ErrRefused, `"w"`)
		wantError(t, emb.Push(ctx, []uint64{1}, grad), communicator.ErrRefused, `"emb"`)
	}
	check(t, c.Flush(ctx))
	wantAll(t, append(values(t, w), rowsOf(t, emb, 1)...), -3)
	wantLedger(t, c, communicator.Ledger{Accepted: 15, Applied: 6, Refused: 9})
}

func TestHugePushesAreNotMergedIntoInfinity(t *testing.T) {
	ctx, c := t.Context(), started(t, communicator.Config{})
	w := must(c.Dense("w", make([]float32, 1), optim.SGD{Rate: 0x1p-127}))
	for range 100 {
		check(t, w.Push(ctx, []float32{0x1p127}))
	}
	check(t, c.Flush(ctx))
	wantAll(t, values(t, w), -100)
}

// stalled returns a trainer whose shard is frozen, with one push of ones in flight.
func stalled(t *testing.T, config communicator.Config, opts ...communicator.Option) (*process, *communicator.Communicator, *communicator.Dense) {
	shard := cluster(t, 1)[0]
	config.Seeds, config.MaxMerge = []string{shard.addr}, 3
	c := trainer(t, config)
	w := must(c.Dense("w", make([]float32, 4), sgd, opts...))
	check(t, c.Start(t.Context()))
	shard.freeze()
	wantError(t, w.PushPull(within(t, 100*time.Millisecond), filled(4, 1), make([]float32, 4)), context.DeadlineExceeded)
	return shard, c, w
}

func TestPushWaitsAtTheMergeCap(t *testing.T) {
	for want, opts := range map[float32][]communicator.Option{-7: nil, -3: {communicator.WithMean()}} {
		shard, c, w := stalled(t, communicator.Config{}, opts...)
		for i := range 3 {
			check(t, w.Push(t.Context(), filled(4, float32(i+1))))
		}
		wantError(t, w.Push(within(t, 50*time.Millisecond), filled(4, 100)), context.DeadlineExceeded, `push "w"`)
		wantAll(t, values(t, w), 0) // Pull does not wait
		shard.thaw()
		check(t, c.Flush(t.Context()))
		wantAll(t, values(t, w), want)
		wantLedger(t, c, communicator.Ledger{Accepted: 4, Applied: 4})
	}
}

func TestAbandonedPushPullLetsGoOfItsSlices(t *testing.T) {
	const n = 40 << 16
	shard := cluster(t, 1)[0]
	c := trainer(t, on(shard))
	w := dense(c, "w", n)
	check(t, c.Start(t.Context()))
	shard.freeze()
	grad, out := filled(n, 1), filled(n, 9)
	ctx, cancel := context.WithCancel(t.Context())
	result := later(func() error { return w.PushPull(ctx, grad, out) })
	eventually(t, "the push is accepted", func() bool { return c.Ledger().Accepted == 1 })
	cancel()
	wantError(t, <-result, context.Canceled)
	clear(grad)
	shard.thaw()
	check(t, c.Flush(t.Context()))
	wantAll(t, values(t, w), -1)
	wantAll(t, out, 9)
}

func TestWrongLengths(t *testing.T) {
	ctx, c := t.Context(), started(t, communicator.Config{})
	w, emb := dense(c, "w", 4), table(c, "emb", 16)
	wantError(t, w.Push(ctx, filled(3, 1)), communicator.ErrInvalid, `push "w": got 3 values, want 4`)
	wantError(t, w.Pull(ctx, nil), communicator.ErrInvalid, "got 0 values")
	wantError(t, w.PushPull(ctx, filled(4, 1), filled(5, 1)), communicator.ErrInvalid, "got 5 values")
	wantError(t, emb.Push(ctx, upTo(65), filled(1024, 1)), communicator.ErrInvalid, `push "emb": got 1024 values for 65 ids of dim 16, want 1040`)
	wantError(t, emb.Pull(ctx, upTo(1), nil), communicator.ErrInvalid, "want 16")
	wantError(t, emb.Set(ctx, upTo(1), nil), communicator.ErrInvalid, "want 16")
	wantError(t, emb.Lookup(ctx, upTo(1), filled(16, 0), nil), communicator.ErrInvalid, "found")
	check(t, c.Flush(ctx))
	wantAll(t, values(t, w), 0)
	wantLedger(t, c, communicator.Ledger{})
}

func TestNaNIsFoundAnywhereInALargePush(t *testing.T) {
	const n = 1<<21 + 3 // several cores share the search
	w, grad := dense(started(t, communicator.Config{}), "w", n), filled(n, 1)
	for _, i := range []int{0, 1 << 16, n/2 - 1, n / 2, n - 1} {
		grad[i] = float32(math.NaN())
		wantError(t, w.Push(t.Context(), grad), communicator.ErrRefused, fmt.Sprint("value ", i, " "))
		grad[i] = 1
	}
}
