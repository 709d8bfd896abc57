package communicator_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
)

func syncJob(t *testing.T) communicator.Config { return under(twoShards(t), communicator.Sync{}) }

func (l lesson) wantMatch(t *testing.T, config communicator.Config, rule optim.Rule) {
	t.Helper()
	want := l.alone(t, rule)
	check(t, together(team(t, l.trainers, config, l.sizes, rule), func(rank int, r *rig) error {
		return errors.Join(l.learn(rank, r), r.learned(want))
	}))
}

func TestSyncMatchesOneProcess(t *testing.T) {
	shards := twoShards(t)
	for name, rule := range rules {
		for _, pushPull := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/pushPull=%v", name, pushPull), func(t *testing.T) {
				lesson{trainers: 3, steps: 6, sizes: halved, pushPull: pushPull}.wantMatch(t, under(shards, communicator.Sync{}), rule)
			})
		}
	}
}

func TestSyncMatchesOneProcessOnEveryLink(t *testing.T) {
	everyLink(t, func(t *testing.T, config communicator.Config) {
		l := lesson{trainers: 1 + len(config.Seeds), steps: 6, sizes: halved}
		l.wantMatch(t, under(config, communicator.Sync{}), rules["momentum"])
	})
}

func TestSyncMatchesOneProcessFromSeveralProcesses(t *testing.T) {
	shards := twoShards(t)
	for _, pushPull := range []bool{false, true} {
		l, config := childLesson(pushPull), under(shards, nil)
		var learners []*process
		for rank := range l.trainers {
			learners = append(learners, spawn(t, "learner", "SEEDS="+config.Seeds[0], "JOB="+config.Job, fmt.Sprint("RANK=", rank), fmt.Sprint("PUSHPULL=", pushPull)))
		}
		for _, p := range learners {
			if said := p.line(); said != "done" {
				t.Fatal(said)
			}
		}
		check(t, team(t, 1, reading(config), l.sizes, rules["adam"])[0].learned(l.alone(t, rules["adam"])))
	}
}

func TestSyncMatchesOneProcessAcrossDroppedConnections(t *testing.T) {
	for most, l := range map[int64]lesson{
		4000:    {trainers: 2, steps: 20, sizes: fused},
		1 << 20: {trainers: 2, steps: 10, sizes: halved, pushPull: true},
	} {
		t.Run(fmt.Sprint(most), func(t *testing.T) {
			p, config := behindProxy(t, most)
			l.wantMatch(t, under(config, communicator.Sync{}), rules["adam"])
			if p.cuts.Load() < 5 {
				t.Fatalf("only %d cuts: the test showed nothing", p.cuts.Load())
			}
		})
	}
}

func TestSyncSumsAStepsPushesWhateverTheMergeCap(t *testing.T) {
	config := syncJob(t)
	config.MaxMerge = 1
	check(t, together(team(t, 2, config, fused, sgd), func(i int, r *rig) (err error) {
		for range 30 * (i + 1) {
			err = errors.Join(err, r.push(1))
		}
		return errors.Join(err, r.shows(0), r.Step(r.ctx), r.shows(-45), r.settled(30*(i+1)))
	}))
}

func TestSyncAveragesOverThoseThatPushed(t *testing.T) {
	check(t, together(team(t, 3, syncJob(t), split, sgd), func(i int, r *rig) (err error) {
		if i > 0 {
			err = r.push(float32(2 * i))
		}
		return errors.Join(err, r.Step(r.ctx), r.shows(-3), r.Step(r.ctx), r.shows(-3))
	}))
}

func TestSyncFlushMakesARound(t *testing.T) {
	rigs := team(t, 2, syncJob(t), split, sgd)
	check(t, rigs[0].Flush(rigs[0].ctx)) // with nothing to send, it waits for nobody
	check(t, together(rigs, func(i int, r *rig) error {
		return errors.Join(r.push(float32(2+2*i)), r.Flush(r.ctx), r.shows(-3), r.train(1, 1), r.shows(-4), r.settled(2))
	}))
}

func TestSyncTrainersMayTakeUnevenSteps(t *testing.T) {
	// Two rounds each of three, two and one trainers.
	const want = -2*(3+6+9)/3. - 2*(6+9)/2. - 2*9
	shards := twoShards(t)
	t.Run("stop", func(t *testing.T) {
		config := under(shards, communicator.Sync{})
		check(t, together(team(t, 3, config, split, sgd), func(i int, r *rig) error {
			return errors.Join(r.train(2*(i+1), float32(3*(i+1))), r.Stop(r.ctx), r.settled(2*(i+1)))
		}), observe(t, config, split).holds(want))
	})
	t.Run("barrier", func(t *testing.T) {
		check(t, together(team(t, 3, under(shards, communicator.Sync{}), split, sgd), func(i int, r *rig) (err error) {
			for epoch := 1; epoch <= 3 && err == nil; epoch++ {
				share := (i+epoch)%3 + 1
				err = errors.Join(r.train(2*share, float32(3*share)), r.Barrier(r.ctx, "end"), r.shows(want*float32(epoch)), r.Barrier(r.ctx, "seen"))
			}
			return err
		}))
	})
}

func TestSyncStopContributesItsPartialStep(t *testing.T) {
	config := syncJob(t)
	rigs := team(t, 4, config, split, sgd)
	a, b, c, d := rigs[0], rigs[1], rigs[2], rigs[3]
	check(t, a.push(3), a.Stop(a.ctx), a.settled(1))
	check(t, together(rigs[1:], func(_ int, r *rig) error { return errors.Join(r.train(1, 7), r.shows(-6)) }))

	// No trainer takes another step, and the last to leave has nothing to send.
	check(t, b.push(1), b.Stop(b.ctx), c.push(3), c.Stop(c.ctx), d.Stop(d.ctx), b.settled(2), c.settled(2))
	check(t, observe(t, config, split).holds(-8))
}

func TestSyncJoinerStartsAtTheJobsStep(t *testing.T) {
	config, rule := syncJob(t), optim.SGD{Rate: 1, Schedule: optim.Linear{Steps: 4}}
	rigs := team(t, 1, config, split, rule)
	check(t, rigs[0].train(2, 1))
	check(t, together(append(rigs, team(t, 1, config, split, rule)...), func(i int, r *rig) error {
		return errors.Join(r.shows(-1.75), r.train(1, float32(2+4*i)), r.shows(-1.75-4*0.5))
	}))
}

// Every round is the mean of ones, so any push that is applied outside a round shows.
func TestSyncRoundsStayWholeWhileTrainersComeAndGo(t *testing.T) {
	config := syncJob(t)
	rigs := team(t, 2, config, split, sgd)
	visits := later(func() error {
		for visit := range 6 {
			r, err := tryJoin(t, config, split, sgd)
			if err != nil {
				return err
			}
			if err := errors.Join(r.train(visit%3, 1), r.Stop(r.ctx), r.settled(visit%3)); err != nil {
				return err
			}
		}
		return nil
	})
	for step := 1; len(visits) == 0; step++ {
		check(t, together(rigs, func(_ int, r *rig) error { return errors.Join(r.train(1, 1), r.shows(-float32(step))) }))
	}
	check(t, <-visits)
}

func TestSyncRefusesNaNAndTheRoundGoesOn(t *testing.T) {
	a, b := pair(t, syncJob(t), split)
	nan := float32(math.NaN())
	wantError(t, a.push(nan), communicator.ErrRefused, `"w0"`)
	wantError(t, a.emb.Push(a.ctx, []uint64{1}, filled(rigDim, nan)), communicator.ErrRefused, `"emb"`)
	other := later(func() error { return b.train(2, 4) })
	check(t, a.Step(a.ctx), a.train(1, 2), <-other, a.shows(-7), b.shows(-7))
	wantLedger(t, a.Communicator, communicator.Ledger{Accepted: 6, Applied: 4, Refused: 2})
}

func TestSyncNeverSumsHugeGradientsIntoInfinity(t *testing.T) {
	check(t, together(team(t, 2, syncJob(t), fused, optim.SGD{Rate: 1e-38}), func(_ int, r *rig) error {
		if err := r.train(1, 2e38); err != nil && !errors.Is(err, communicator.ErrRefused) {
			return err
		}
		err := r.Refresh(r.ctx)
		all, pullErr := r.pull()
		for _, x := range slices.Concat(all...) {
			// The second to arrive may be refused, and then counts as absent or as zero.
			if !near(x, -2, 1e-5) && !near(x, -1, 1e-5) {
				return fmt.Errorf("a value is %v", x)
			}
		}
		return errors.Join(err, pullErr)
	}))
}

func TestSyncBoundsAStepsRows(t *testing.T) {
	r := join(t, communicator.Config{Mode: communicator.Sync{}, MaxBytes: 4096}, fused)
	var err error
	pushed := 0
	for ; err == nil && pushed < 4096; pushed++ {
		err = r.emb.Push(r.ctx, []uint64{uint64(pushed)}, filled(rigDim, 1))
	}
	wantError(t, err, communicator.ErrInvalid, "MaxBytes")
	check(t, r.Step(r.ctx), allApplied(r.Communicator, pushed-1))
	wantAll(t, rowsOf(t, r.emb, upTo(pushed-1)...), -1)
}

func TestSyncPullIgnoresAnEarlierPrefetch(t *testing.T) {
	r := join(t, syncJob(t), fused)
	check(t, r.emb.Prefetch(r.ctx, upTo(rigRows)), r.train(1, 1), r.shows(-1))
}

func TestSyncStepThatIsGivenUpOnStillCounts(t *testing.T) {
	a, b := pair(t, syncJob(t), split)
	check(t, a.push(2))
	wantError(t, a.Step(within(t, moment)), context.DeadlineExceeded)
	check(t, b.train(1, 4), b.shows(-3))
	check(t, together([]*rig{a, b}, func(i int, r *rig) error {
		return errors.Join(r.train(1, float32(2*i)), r.shows(-4), r.settled(2))
	}))
}

func TestSyncPushPullThatIsGivenUpOnLetsGoOfItsSlices(t *testing.T) {
	a, b := pair(t, syncJob(t), split)
	n := split[2]
	mine, theirs := filled(n, 2), filled(n, 4)
	wantError(t, a.dense[2].PushPull(within(t, moment), mine, mine), context.DeadlineExceeded)
	copy(mine, filled(n, 100))
	check(t, b.dense[2].PushPull(b.ctx, theirs, theirs), a.Flush(a.ctx))
	wantAll(t, slices.Concat(theirs, values(t, a.dense[2])), -3)
	wantAll(t, mine, 100)
}
