package communicator_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

// These tests are of trainers whose view is behind, rounded or partial when they push.

// applied waits until all of a communicator's pushes are settled, without landing anything.
func applied(t *testing.T, c *communicator.Communicator) {
	t.Helper()
	eventually(t, "the pushes to be settled", func() bool { l := c.Ledger(); return l.Accepted == l.Applied+l.Refused })
}

func TestABlendKeepsWhatHasNotLanded(t *testing.T) {
	config := under(twoShards(t), communicator.Geo{Steps: 2, Combine: geo.Blend})
	a, b := pair(t, config, fused)
	check(t, a.shows(0), b.flushMove(100), a.train(2, -1))
	applied(t, a.Communicator)
	check(t, a.push(-1), a.Stop(a.ctx), observe(t, config, fused).holds(100+(2-100)/math.Sqrt2+1))
}

func TestABlendKeepsWhatAPullLeftOut(t *testing.T) {
	config := under(twoShards(t), communicator.Geo{Steps: 1, Combine: geo.Blend})
	lossy := communicator.WithCompression(communicator.Compression{Pull: compress.TopK{}})
	a, b := must(communicator.New(config)), must(communicator.New(config))
	wa, wb := must(a.Dense("w", filled(1000, 0), sgd, lossy)), must(b.Dense("w", filled(1000, 0), sgd))
	stopWith(t, a)
	stopWith(t, b)
	check(t, a.Start(bg), b.Start(bg), wb.Push(bg, filled(1000, -100)), b.Flush(bg), wa.Push(bg, filled(1000, -2)), a.Step(bg))
	applied(t, a)
	got := filled(1000, 0)
	check(t, wa.Push(bg, filled(1000, -1)), a.Stop(bg), b.Refresh(bg), wb.Pull(bg, got), differ(got, filled(1000, 100+(2-100)/math.Sqrt2+1), 1e-5))
}

func TestRoundedPullsCostALoneTrainerNoMovement(t *testing.T) {
	config := under(twoShards(t), communicator.Geo{Steps: 1})
	config.Compression.Pull = compress.BF16{}
	r, id, got := join(t, config, fused), []uint64{1}, filled(rigDim, 0)
	check(t, r.emb.Set(bg, id, filled(rigDim, 1.003)), r.Refresh(bg))
	for range 20 {
		check(t, r.emb.Push(bg, id, filled(rigDim, -0.0005)), r.Step(bg), r.Refresh(bg))
	}
	check(t, r.Flush(bg), r.emb.Lookup(bg, id, got, make([]bool, 1)), differ(got, filled(rigDim, 1.013), 1e-5))
}

func TestACrowdedCacheStillHearsOfOthers(t *testing.T) {
	config := under(twoShards(t), communicator.Geo{Steps: 2, Combine: geo.Sum})
	config.CacheBytes = rigRows * (4*3*rigDim + 96)
	a, b := pair(t, config, fused)
	check(t, a.shows(0), b.flushMove(1e6))
	eventually(t, "the rows to hear", func() bool {
		check(t, a.train(1, -1))
		all := must(a.pull())
		return slices.Min(all[len(all)-1]) > 1e6
	})
}

func TestALeftoverJoinsNoRound(t *testing.T) {
	config := under(twoShards(t), communicator.Sync{})
	config.Compression.Push = compress.FP16{}
	r := team(t, 1, config, fused, optim.Adam{Rate: 1})[0]
	check(t, r.train(1, 0.1234567), r.dense[1].Push(bg, filled(fused[1], 1)), r.emb.Push(bg, []uint64{999}, filled(rigDim, 1)), r.Flush(bg))
	all := must(r.pull())
	check(t, differ(all[0], filled(fused[0], -1), 1e-2), differ(all[2], filled(rigRows*rigDim, -1), 1e-2))
}

func TestARefusalOfAnyFragmentIsReported(t *testing.T) {
	shards := twoShards(t)
	for part := range 2 {
		config := under(shards, communicator.DiLoCo{Steps: 2, Fragments: 2, Outer: sgd})
		config.Logger = quiet
		c, grad := must(communicator.New(config)), filled(2<<16, 0)
		w := must(c.Dense("w", grad, sgd))
		stopWith(t, c)
		grad[part<<16] = 3e38
		check(t, c.Start(bg), w.Push(bg, grad), w.Push(bg, grad))
		if err := errors.Join(c.Step(bg), c.Step(bg), c.Flush(bg)); !errors.Is(err, communicator.ErrRefused) || c.Ledger().Refused != 2 {
			t.Errorf("partition %d overflowed: got %v and %+v", part, err, c.Ledger())
		}
	}
}

func TestATrainerIsNotItsOwnCompany(t *testing.T) {
	c, got := must(communicator.New(under(twoShards(t), communicator.Geo{Steps: 1}))), filled(3, 0)
	w, v := must(c.Dense("w", got, sgd)), must(c.Dense("v", got, sgd, communicator.WithPriority(1)))
	stopWith(t, c)
	check(t, c.Start(bg))
	for range 10 {
		check(t, w.Push(bg, filled(3, -1)), v.Push(bg, filled(3, -1)), c.Step(bg), c.Refresh(bg))
	}
	check(t, c.Flush(bg), w.Pull(bg, got), differ(got, filled(3, 10), 0))
}

func TestStopReportsALeftoverThatItCouldNotSend(t *testing.T) {
	shard := cluster(t, 1)[0]
	config := on(shard)
	config.Compression.Push = compress.TopK{}
	c := must(communicator.New(config))
	emb := must(c.Table("emb", sparse.Config{Dim: 1, Rule: sgd}))
	check(t, c.Start(bg), emb.Push(bg, upTo(500), filled(500, 1)))
	applied(t, c)
	shard.freeze()
	defer shard.thaw()
	ctx, cancel := context.WithCancel(bg)
	cancel()
	if err := c.Stop(ctx); !errors.Is(err, communicator.ErrUnconfirmed) {
		t.Fatalf("got %v", err)
	}
}

func TestASyncJoinerIgnoresTheStepsOfAsyncTrainers(t *testing.T) {
	config := under(twoShards(t), communicator.Sync{})
	free := config
	free.Mode = communicator.Async{}
	a, f := join(t, config, fused), join(t, free, fused)
	for range 1000 {
		check(t, f.Step(bg))
	}
	must(f.Job(bg)) // which reports its step
	check(t, f.Stop(bg), a.train(3, 1))
	check(t, together([]*rig{a, join(t, config, fused)}, func(i int, r *rig) error { return r.train(2, float32(1+2*i)) }), a.holds(-3-2*2))
}
