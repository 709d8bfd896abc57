package communicator_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
)

// drift is a trainer's gradient in a step, counted from 1. It does not depend on
// the values, so neither does the result on when a round lands.
func drift(rank, step int) float32 { return float32(1+rank) * float32(1+step*step%7) / 8 }

// outerByHand returns a value after so many steps and a flush, if it leaves at step first and every period after.
func outerByHand(outer optim.Momentum, trainers, steps, first, period int) float32 {
	var value, velocity, unsent float64
	for step := 1; step <= steps; step++ {
		for rank := range trainers {
			unsent += float64(drift(rank, step)) / float64(trainers)
		}
		if step < first || (step-first)%period != 0 {
			continue
		}
		if velocity = outer.Momentum*velocity + unsent; outer.Nesterov {
			value -= outer.Rate * (unsent + outer.Momentum*velocity)
		} else {
			value -= outer.Rate * velocity
		}
		unsent = 0
	}
	return float32(value - unsent)
}

var defaultOuter = optim.Momentum{Rate: 0.7, Momentum: 0.9, Nesterov: true}

func drifting(t *testing.T, rigs []*rig, steps int) {
	t.Helper()
	check(t, together(rigs, func(rank int, r *rig) (err error) {
		for step := 1; step <= steps && err == nil; step++ {
			err = r.pace(1, drift(rank, step))
		}
		return errors.Join(err, r.Flush(r.ctx), r.settled(steps))
	}))
}

func TestDiLoCoMatchesItsOuterRuleByHand(t *testing.T) {
	const trainers, period = 3, 4
	shards := twoShards(t)
	for name, c := range map[string]struct {
		outer  optim.Rule
		byHand optim.Momentum
		steps  int
	}{
		"default":    {nil, defaultOuter, 4 * period},
		"heavy ball": {optim.Momentum{Rate: 0.5, Momentum: 0.6}, optim.Momentum{Rate: 0.5, Momentum: 0.6}, 3 * period},
		"sgd":        {optim.SGD{Rate: 1.5}, optim.Momentum{Rate: 1.5}, 2 * period},
	} {
		t.Run(name, func(t *testing.T) {
			rigs := team(t, trainers, under(shards, communicator.DiLoCo{Steps: period, Fragments: 1, Outer: c.outer}), split, sgd)
			drifting(t, rigs, c.steps)
			for _, r := range rigs {
				check(t, r.holds(outerByHand(c.byHand, trainers, c.steps, period, period)))
			}
		})
	}
}

func TestDiLoCoRoundsHoldTheSameStepsAtFullSpeed(t *testing.T) {
	const period, steps = 4, 22
	rigs := team(t, 3, under(twoShards(t), communicator.DiLoCo{Steps: period, Fragments: 1}), split, sgd)
	check(t, together(rigs, func(rank int, r *rig) (err error) {
		for step := 1; step <= steps && err == nil; step++ {
			err = r.train(1, drift(rank, step))
		}
		return errors.Join(err, r.Flush(r.ctx), r.settled(steps))
	}), rigs[0].Refresh(rigs[0].ctx))
	for _, w := range rigs[0].dense {
		check(t, differ(values(t, w), filled(w.Len(), outerByHand(defaultOuter, 3, steps, period, period)), 1e-5))
	}
}

func TestDiLoCoAcrossDroppedConnections(t *testing.T) {
	p, config := behindProxy(t, 8000)
	rigs := team(t, 2, under(config, communicator.DiLoCo{Steps: 2, Fragments: 1}), fused, sgd)
	drifting(t, rigs, 60)
	check(t, rigs[0].holds(outerByHand(defaultOuter, 2, 60, 2, 2)))
	if p.cuts.Load() < 5 {
		t.Fatalf("only %d cuts: the test showed nothing", p.cuts.Load())
	}
}

// A value at the end tells at which steps its fragment left.
func TestDiLoCoFragmentsLeaveInTurn(t *testing.T) {
	const trainers, period, steps = 2, 8, 29
	shards, sizes := twoShards(t), layout{4 << 16}
	for set, fragments := range map[int]int{2: 2, 0: 4} {
		t.Run(fmt.Sprint(set), func(t *testing.T) {
			config := under(shards, communicator.DiLoCo{Steps: period, Fragments: set})
			rigs := team(t, trainers, config, sizes, sgd)
			drifting(t, rigs, steps)
			check(t, rigs[0].Refresh(rigs[0].ctx))
			turn := func(part []float32) int {
				for first := 1; first < 2*period; first++ {
					if want := outerByHand(defaultOuter, trainers, steps, first, period); near(slices.Min(part), want, 1e-5) && near(slices.Max(part), want, 1e-5) {
						return first % period
					}
				}
				t.Fatalf("values from %v to %v fit no turn", slices.Min(part), slices.Max(part))
				return 0
			}
			all, partitions := must(rigs[0].pull()), map[int]int{}
			for part := range slices.Chunk(all[0], 1<<16) {
				partitions[turn(part)]++
			}
			for step := range partitions {
				if partitions[(step+period/fragments)%period] != 4/fragments || len(partitions) != fragments {
					t.Fatalf("partitions by step of leaving are %v, want %d even fragments", partitions, fragments)
				}
			}
		})
	}
}

func TestDiLoCoWithMoreFragmentsThanPartitions(t *testing.T) {
	rigs := team(t, 2, under(twoShards(t), communicator.DiLoCo{Steps: 20, Fragments: 20, Outer: sgd}), fused, sgd)
	drifting(t, rigs, 45)
	check(t, rigs[0].Refresh(rigs[0].ctx))
	for _, w := range rigs[0].dense {
		check(t, differ(values(t, w), filled(w.Len(), outerByHand(optim.Momentum{Rate: 1}, 2, 45, 20, 20)), 1e-5))
	}
}

func TestDiLoCoTablesLeaveInFragments(t *testing.T) {
	const period = 8
	config := under(twoShards(t), communicator.DiLoCo{Steps: period, Outer: optim.SGD{Rate: 0.5}})
	r, ids := join(t, config, nil), upTo(1000)
	global := observe(t, config, nil)
	check(t, r.emb.Push(r.ctx, ids, filled(len(ids)*rigDim, 2)))
	for step := 1; step <= period; step++ {
		check(t, r.Step(r.ctx), r.Refresh(r.ctx))
		arrived := 0
		for _, row := range contents(t, global.emb) {
			wantAll(t, row, -1)
			arrived++
		}
		if want := step / 2 * len(ids) / 4; arrived < want*8/10 || arrived > want*12/10 || step == period && arrived != want {
			t.Fatalf("%d rows have arrived after step %d, want about %d", arrived, step, want)
		}
	}
}

func TestDiLoCoTrainsOnUntilTheNextFragmentIsDue(t *testing.T) {
	a, b := pair(t, under(twoShards(t), communicator.DiLoCo{Steps: 3, Fragments: 1, Outer: sgd}), split)
	check(t, a.train(5, 1), a.shows(-5), a.push(1))
	wantError(t, a.Step(within(t, moment)), context.DeadlineExceeded)
	other := later(func() error { return errors.Join(b.train(9, 3), b.Flush(b.ctx)) })
	check(t, a.train(3, 1), a.Flush(a.ctx), <-other, a.Refresh(a.ctx))
	wantAll(t, values(t, a.dense[2]), -18)
}

func TestDiLoCoQuorumLeavesAStalledTrainerBehind(t *testing.T) {
	const steps = 8
	config := under(twoShards(t), communicator.DiLoCo{Steps: 2, Fragments: 1, Quorum: 2, Grace: 10 * time.Millisecond})
	rigs := team(t, 3, config, split, sgd)
	late, want := rigs[2], outerByHand(defaultOuter, 2, steps, 2, 2)
	check(t, late.train(1, 3))
	drifting(t, rigs[:2], steps)
	check(t, rigs[0].holds(want))
	// Its movement is not lost, and takes no outer step. Dense, it weighs a third; in rows, it is what others have not done.
	check(t, late.train(1, 27), late.Flush(late.ctx), late.settled(2), rigs[0].Refresh(late.ctx), rigs[0].showsApart(want-10, -30))
}

// What joins no round weighs 1/n if it is dense, and goes by the overlap rule if it is rows.
func TestDiLoCoFlushAndStopWaitForNoRound(t *testing.T) {
	a, b := pair(t, under(twoShards(t), communicator.DiLoCo{}), split)
	check(t, a.train(3, 2), a.shows(-6), a.Flush(a.ctx), a.showsApart(-3, -6), a.settled(3))
	check(t, a.train(1, 4), a.Stop(a.ctx), a.settled(4), b.Refresh(b.ctx), b.showsApart(-5, -10))
}

func TestDiLoCoTrainersMayTakeUnevenSteps(t *testing.T) {
	// All push the same, so each round moves the job by two steps, whoever is in it.
	rigs := team(t, 3, under(twoShards(t), communicator.DiLoCo{Steps: 2, Fragments: 1, Outer: sgd}), split, sgd)
	check(t, together(rigs, func(i int, r *rig) (err error) {
		for epoch := 1; epoch <= 3 && err == nil; epoch++ {
			err = errors.Join(r.pace(2*((i+epoch)%3+1), 1), r.Barrier(r.ctx, "end"), r.shows(-6*float32(epoch)), r.Barrier(r.ctx, "seen"))
		}
		return err
	}))
}

func TestDiLoCoJoinerFallsIntoTurn(t *testing.T) {
	config := under(twoShards(t), communicator.DiLoCo{Steps: 4, Fragments: 2, Outer: sgd})
	a := join(t, config, split)
	check(t, a.train(6, 1), a.Flush(a.ctx))
	check(t, together([]*rig{a, join(t, config, split)}, func(i int, r *rig) error {
		return errors.Join(r.shows(-6), r.train(12, float32(1+2*i)), r.Flush(r.ctx))
	}), a.Refresh(a.ctx))
	for _, w := range a.dense {
		wantAll(t, values(t, w), -6-2*12)
	}
}

func TestDiLoCoAveragesARowOverThoseWhoMovedIt(t *testing.T) {
	config := under(twoShards(t), communicator.DiLoCo{Steps: 1, Fragments: 1, Outer: sgd})
	check(t, together(team(t, 2, config, fused, sgd), func(i int, r *rig) error {
		rows := make([]float32, 3*rigDim)
		return errors.Join(r.emb.Push(r.ctx, []uint64{0, uint64(1 + i)}, filled(2*rigDim, float32(2+4*i))), r.Step(r.ctx),
			r.Barrier(r.ctx, "end"), r.emb.Pull(r.ctx, upTo(3), rows), differ(rows, []float32{-4, -4, -2, -2, -6, -6}, 0))
	}))
}

func TestDiLoCoTableLargerThanItsCache(t *testing.T) {
	config := under(twoShards(t), communicator.DiLoCo{Steps: 6, Fragments: 2, Outer: sgd})
	config.CacheBytes = 4 << 10
	rigs, ids := team(t, 2, config, fused, sgd), upTo(4000)
	// No row is shared, so each arrives whole, in a round or early.
	check(t, together(rigs, func(i int, r *rig) (err error) {
		for batch := range slices.Chunk(ids[2000*i:][:2000], 100) {
			err = errors.Join(err, r.emb.Push(r.ctx, batch, filled(100*rigDim, 4)), r.Step(r.ctx))
		}
		return errors.Join(err, r.Flush(r.ctx), allApplied(r.Communicator, 20))
	}), rigs[0].Refresh(rigs[0].ctx))
	wantAll(t, rowsOf(t, rigs[0].emb, ids...), -4)
}
