package communicator_test

import (
	"math"
	"slices"
	"testing"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

func TestSetRateTakesEffectFromThenOn(t *testing.T) {
	everyLink(t, func(t *testing.T, config communicator.Config) {
		ctx, c := t.Context(), started(t, config)
		w, emb := dense(c, "w", 3<<16), table(c, "emb", 1)
		push := func() { check(t, w.Push(ctx, filled(w.Len(), 1)), emb.Push(ctx, upTo(100), filled(100, 1))) }
		push()
		check(t, w.SetRate(ctx, 0.25), emb.SetRate(ctx, 0.25))
		push()
		check(t, w.SetRate(ctx, 0), emb.SetRate(ctx, 0))
		push()
		wantError(t, w.SetRate(ctx, math.NaN()), communicator.ErrInvalid, `"w"`)
		check(t, c.Flush(ctx))
		wantAll(t, append(values(t, w), rowsOf(t, emb, upTo(100)...)...), -1.25)
	})
}

func TestRestartWithAnotherRateKeepsTheJobs(t *testing.T) {
	ctx, config := t.Context(), on(cluster(t, 1)[0])
	first := started(t, config)
	check(t, dense(first, "w", 1).Push(ctx, []float32{1}), first.Stop(ctx))

	var log journal
	config.Logger = log.logger()
	c := trainer(t, config)
	w := must(c.Dense("w", []float32{42}, optim.SGD{Rate: 100}))
	check(t, c.Start(ctx), w.Push(ctx, []float32{1}), c.Flush(ctx))
	wantAll(t, values(t, w), -2)
	log.await(t, "resuming")
	log.await(t, "rate=1 declared=100")
}

func TestSchedulesCountTheJobsSteps(t *testing.T) {
	ctx, config := t.Context(), on(cluster(t, 1)[0])
	rule := optim.SGD{Rate: 1, Schedule: optim.Linear{Steps: 4}}
	// The second trainer starts at the step where the first left off.
	for _, want := range []float32{-1 - 0.75, -1.75 - 0.5 - 0.25} {
		c := started(t, config)
		w, out := must(c.Dense("w", []float32{0}, rule)), []float32{0}
		for range 2 {
			check(t, w.PushPull(ctx, []float32{1}, out), c.Step(ctx))
		}
		wantAll(t, out, want)
		check(t, c.Stop(ctx))
	}
}

func TestEachPushIsClippedBeforeMerging(t *testing.T) {
	ctx, c := t.Context(), started(t, communicator.Config{})
	const n = 4 << 16 // its norm spans partitions
	byNorm := must(c.Dense("norm", make([]float32, n), optim.SGD{Rate: 1, Clip: optim.Clip{Norm: 512}}))
	emb := must(c.Table("emb", sparse.Config{Dim: 2, Rule: optim.SGD{Rate: 1, Clip: optim.Clip{Value: 1}}}))
	grad := filled(n, 8)
	for range 50 {
		check(t, byNorm.Push(ctx, grad), emb.Push(ctx, []uint64{7, 7}, []float32{3, 0.25, 4, 0.25}))
	}
	check(t, c.Flush(ctx))
	wantAll(t, values(t, byNorm), -50)
	wantAll(t, grad, 8)
	if got, want := rowsOf(t, emb, 7), []float32{-50, -25}; !slices.Equal(got, want) {
		t.Fatalf("row is %v, want %v", got, want)
	}
}
