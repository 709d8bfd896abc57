package communicator_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/braid-ml/braid/communicator"
)

// These spend seconds waiting for timers, so they all run at once, whatever -parallel says.
func TestLongWaitsInModes(t *testing.T) {
	t.Parallel()
	var wg sync.WaitGroup
	for name, test := range map[string]func(*testing.T){
		"idle trainer":     testStepNamesWhomItWaitsFor,
		"killed trainer":   testKilledTrainerIsGivenUpOnInEveryMode,
		"frozen trainer":   testFrozenGeoTrainerIsFencedAndJoinsAgain,
		"lost coordinator": func(t *testing.T) { testLostShardFailsWaitingSteps(t, 0) },
		"lost shard":       func(t *testing.T) { testLostShardFailsWaitingSteps(t, 1) },
	} {
		wg.Go(func() { t.Run(name, test) })
	}
	wg.Wait()
}

func testStepNamesWhomItWaitsFor(t *testing.T) {
	var logs []*journal
	var names []string
	var steps []<-chan error
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	for _, mode := range waitingModes {
		config := under(on(cluster(t, 1)[0]), modes[mode])
		names, logs = append(names, onlyTrainer(join(t, config, fused).Communicator)), append(logs, new(journal))
		config.Logger = logs[len(logs)-1].logger()
		r := join(t, config, fused)
		lastFreeStep(t, r, config.Mode)
		check(t, r.push(1))
		steps = append(steps, later(func() error { return r.Step(ctx) }))
	}
	for i, log := range logs {
		log.await(t, names[i])
	}
	giveUp()
	for i, step := range steps {
		wantError(t, <-step, context.Canceled, names[i])
	}
}

func testKilledTrainerIsGivenUpOnInEveryMode(t *testing.T) {
	shards := twoShards(t)
	var steps []<-chan error
	for _, mode := range waitingModes {
		config := under(shards, modes[mode])
		victim, c := spawn(t, "trainer", "SEEDS="+config.Seeds[0], "JOB="+config.Job, "MODE="+mode), trainer(t, config)
		ctx, w := within(t, time.Minute), dense(c, "w", 4)
		check(t, c.Start(ctx))
		victim.kill()
		steps = append(steps, later(func() (err error) {
			for range 3 {
				err = errors.Join(err, w.Push(ctx, filled(4, 1)), c.Step(ctx))
			}
			got := make([]float32, 4)
			return errors.Join(err, c.Flush(ctx), w.Pull(ctx, got), differ(got, filled(4, -3), 0))
		}))
	}
	for _, step := range steps {
		check(t, <-step)
	}
}

func testFrozenGeoTrainerIsFencedAndJoinsAgain(t *testing.T) {
	config := under(on(cluster(t, 1)[0]), modes["geo"])
	sleeper, c := spawn(t, "trainer", "SEEDS="+config.Seeds[0], "JOB="+config.Job, "MODE=geo"), started(t, config)
	w := dense(c, "w", 4)
	sleeper.push(3)
	sleeper.freeze()
	check(t, w.Push(bg, filled(4, 100)), c.Barrier(within(t, time.Minute), "without the sleeper"))
	sleeper.thaw()
	sleeper.push(5)
	applied, unconfirmed := sleeper.push(2)
	check(t, c.Refresh(bg))
	wantAll(t, values(t, w), -100-float32(applied))
	if applied < 5 || applied+unconfirmed != 10 {
		t.Fatalf("%d applied and %d unconfirmed of 10", applied, unconfirmed)
	}
}

func testLostShardFailsWaitingSteps(t *testing.T, victim int) {
	shards := cluster(t, 2)
	var rigs []*rig
	var steps []<-chan error
	for _, mode := range waitingModes {
		r, _ := pair(t, under(on(shards[0]), modes[mode]), split)
		lastFreeStep(t, r, modes[mode])
		check(t, r.push(1))
		rigs, steps = append(rigs, r), append(steps, later(func() error { return r.Step(r.ctx) }))
	}
	shards[victim].kill()
	for i, r := range rigs {
		wantError(t, <-steps[i], communicator.ErrShardLost, shards[victim].addr)
		wantError(t, r.Stop(r.ctx), communicator.ErrShardLost)
		if l := r.Ledger(); l.Accepted == 0 || l.Accepted != l.Applied+l.Unconfirmed {
			t.Fatalf("under %s the ledger is %+v", waitingModes[i], l)
		}
	}
}
