package communicator_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/braid-ml/braid/communicator"
)

// waitingModes are those in which Step waits for other trainers.
var waitingModes = []string{"bounded", "sync", "half-async", "diloco"}

func everyWaitingMode(t *testing.T, test func(t *testing.T, config communicator.Config)) {
	shards := twoShards(t)
	for _, name := range waitingModes {
		t.Run(name, func(t *testing.T) { test(t, under(shards, modes[name])) })
	}
}

// lastFreeStep takes the steps that need no other trainer: DiLoCo's first only starts a round.
func lastFreeStep(t *testing.T, r *rig, mode communicator.Mode) (steps int) {
	t.Helper()
	if _, ok := mode.(communicator.DiLoCo); ok {
		steps = 1
	}
	check(t, r.pace(steps, 1))
	return steps
}

func TestBriefStepNamesWhomItWaitedFor(t *testing.T) {
	config := syncJob(t)
	idle := onlyTrainer(join(t, config, fused).Communicator)
	wantError(t, join(t, config, fused).Step(within(t, 3*moment)), context.DeadlineExceeded, idle)
}

func TestConcurrentStepsAreRefusedInRounds(t *testing.T) {
	shards := twoShards(t)
	for _, name := range []string{"sync", "half-async", "diloco"} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t, under(shards, modes[name]), fused)
			steps := lastFreeStep(t, a, modes[name]) + 1
			check(t, a.push(1))
			step := a.waiting(t)
			// The refused call was no step, or the two would now be out of line.
			check(t, b.pace(steps, 3), <-step, a.Flush(a.ctx), b.Flush(b.ctx), a.holds(-2*float32(steps)))
		})
	}
}

func TestStepDoesNotWaitForThoseWhoWillNotCome(t *testing.T) {
	others := map[string]func(*testing.T, communicator.Config){
		"reader": func(t *testing.T, config communicator.Config) { observe(t, config, fused) },
		"async": func(t *testing.T, config communicator.Config) {
			config.Mode = communicator.Async{}
			join(t, config, fused)
		},
		"geo": func(t *testing.T, config communicator.Config) {
			config.Mode = communicator.Geo{}
			join(t, config, fused)
		},
		"in a barrier": func(t *testing.T, config communicator.Config) {
			r := join(t, config, fused)
			later(func() error { return r.Barrier(r.ctx, "end") })
		},
		"stopping": func(t *testing.T, config communicator.Config) { stopLater(t, join(t, config, fused).Communicator) },
	}
	everyWaitingMode(t, func(t *testing.T, config communicator.Config) {
		r := join(t, config, fused)
		for _, name := range slices.Sorted(maps.Keys(others)) {
			others[name](t, config)
			if err := r.train(3, 1); err != nil {
				t.Fatalf("beside a trainer that is %s: %v", name, err)
			}
		}
		check(t, r.Flush(r.ctx), r.shows(-3*float32(len(others))))
	})
}

func TestStepGivesUpOnATrainerThatStepsWithoutTheVariable(t *testing.T) {
	shards := twoShards(t)
	var rigs []*rig
	for _, mode := range waitingModes {
		config := under(shards, modes[mode])
		rigs = append(rigs, join(t, config, fused))
		stranger := started(t, config)
		later(func() error {
			for {
				if err := stranger.Step(bg); err != nil {
					return err
				}
				time.Sleep(5 * time.Millisecond)
			}
		})
	}
	check(t, together(rigs, func(_ int, r *rig) error { return errors.Join(r.train(3, 1), r.Flush(r.ctx), r.shows(-3)) }))
}

func TestStepWaitsForATrainerThatHasYetToDeclare(t *testing.T) {
	config := syncJob(t)
	a, b := started(t, config), started(t, config)
	ctx, mine := within(t, patience), dense(a, "w", 4)
	check(t, mine.Push(ctx, filled(4, 2)))
	wantError(t, a.Step(within(t, moment)), context.DeadlineExceeded)
	theirs := dense(b, "w", 4)
	check(t, theirs.Push(ctx, filled(4, 4)), b.Step(ctx))
	wantAll(t, values(t, theirs), -3)
}

func TestStopInterruptsAWaitingStep(t *testing.T) {
	everyWaitingMode(t, func(t *testing.T, config communicator.Config) {
		a, b := pair(t, config, fused)
		steps := lastFreeStep(t, a, config.Mode) + 1
		check(t, a.push(1))
		step := later(func() error { return a.Step(a.ctx) })
		time.Sleep(moment / 10) // only to vary where Stop finds it
		check(t, a.Stop(a.ctx), a.settled(steps))
		wantError(t, <-step, communicator.ErrStopped)
		check(t, b.train(3, 1), b.Flush(b.ctx))
	})
}

func TestRestoreWhileARoundIsOpen(t *testing.T) {
	shards := twoShards(t)
	for _, name := range []string{"sync", "diloco"} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t, under(shards, modes[name]), split)
			rigs, dir := []*rig{a, b}, t.TempDir()
			check(t, together(rigs, func(_ int, r *rig) error { return errors.Join(r.pace(2, 1), r.Flush(r.ctx)) }), b.Save(b.ctx, dir))
			lastFreeStep(t, a, modes[name])
			check(t, a.push(100))
			step := a.waiting(t)
			check(t, b.Restore(b.ctx, dir))

			// The Step may begin again in the restored job, where a barrier lets it through.
			met := later(func() error { return b.Barrier(b.ctx, "restored") })
			check(t, <-step)
			// Its push is unconfirmed, unless the shards had taken it by then.
			if err := a.Flush(a.ctx); err != nil {
				wantError(t, err, communicator.ErrUnconfirmed)
			}
			if l := a.Ledger(); l.Accepted != l.Applied+l.Unconfirmed {
				t.Fatalf("ledger is %+v", l)
			}
			check(t, a.Barrier(a.ctx, "restored"), <-met, a.shows(-2), b.shows(-2))
			check(t, together(rigs, func(i int, r *rig) error {
				return errors.Join(r.pace(2, float32(2+2*i)), r.Barrier(r.ctx, "end"), r.shows(-8))
			}))
		})
	}
}
