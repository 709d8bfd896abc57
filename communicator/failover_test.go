package communicator_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
)

// replace kills a shard while a crew trains, and starts another.
func (f *fleet) replace(c crew, victim *process, settings ...string) {
	f.t.Helper()
	f.wantShared()
	f.kill(victim)
	c.goesOn()
	f.add(settings...)
	f.settle()
}

func TestEveryShardIsKilledInTurn(t *testing.T) {
	t.Parallel()
	f := threeShards(t)
	c := f.train("async")
	for _, victim := range f.shards { // the founder first
		f.replace(c, victim)
	}
	// These are back at their addresses before the cluster has dealt with their deaths.
	for _, role := range []func(actors.ShardStatus) bool{leads, follows} {
		victim := f.find(role)
		f.kill(victim)
		f.add("BIND=" + victim.addr)
		c.goesOn()
	}
	f.wantShared()
	c.stop()
}

func TestKillsInEveryMode(t *testing.T) {
	t.Parallel()
	for name, transport := range map[string]string{"tcp": "tcp", "shared": ""} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, 2)
			f.env = []string{"BRAID_TRANSPORT=" + transport}
			c := f.form("", "", "").train(everyDrill()...)
			for range min(seeds(1), 5) {
				f.replace(c, f.find(leads))
				f.replace(c, f.find(follows))
			}
			c.stop()
		})
	}
}

func TestOpenRoundOutlivesEveryShard(t *testing.T) {
	t.Parallel()
	f := threeShards(t)
	var closers []func()
	for _, name := range waitingModes {
		early, late := pair(t, under(f.config(), modes[name]), halved)
		steps := lastFreeStep(t, early, modes[name]) + 1
		check(t, early.push(1))
		step := later(func() error { return early.Step(early.ctx) })
		closers = append(closers, func() {
			if len(step) > 0 {
				t.Fatalf("under %s the step did not wait: %v", name, <-step)
			}
			want := -2 * float32(steps)
			if name == "bounded" { // which adds, where the others take the mean
				want *= 2
			}
			check(t, late.pace(steps, 3), <-step, early.Flush(early.ctx), late.Flush(late.ctx))
			check(t, early.holds(want), late.holds(want), early.settled(steps), late.settled(steps))
		})
	}
	for _, victim := range f.shards {
		f.wantShared()
		f.kill(victim)
		f.add()
	}
	f.settle()
	for _, closeRound := range closers {
		closeRound()
	}
}

func TestTwoShardsAndAWitnessLoseEach(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 2).form("", "", "WITNESS=1")
	c, first := f.train("async"), f.shards
	f.replace(c, first[0])
	f.replace(c, first[2], "WITNESS=1")
	f.replace(c, first[1])
	f.wantShared()
	c.stop()
}

func TestNewcomersJoinThroughAnySurvivor(t *testing.T) {
	t.Parallel()
	f := threeShards(t)
	first := join(t, f.config(), halved)
	check(t, first.train(1, 1), first.Flush(first.ctx))
	f.kill(f.shards[0])
	for i, survivor := range f.shards {
		r := join(t, on(survivor), halved)
		check(t, r.train(1, 1), r.Flush(r.ctx), r.holds(-float32(2+i)))
		f.add("SEEDS=" + survivor.addr)
	}
	f.wantShared()
	check(t, first.holds(-3))
}

func TestAWholeHostIsLost(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 2).form("HOST=a", "HOST=a", "HOST=b", "HOST=b", "HOST=c WITNESS=1")
	c := f.train("async")
	f.wantShared()
	copies, votes := map[string]int{}, map[string]int{}
	for _, s := range f.settle().Shards {
		if copies[s.Host] += s.Primaries + s.Backups; s.Voter {
			votes[s.Host]++
		}
	}
	if copies["a"] != copies["b"] || len(votes) != 3 {
		t.Fatalf("the hosts have copies %v and votes %v", copies, votes)
	}
	f.kill(f.shards[:2]...)
	c.goesOn()
	f.wantShared()
	c.stop()
}

func TestFounderStartedAgainJoinsItsOldCluster(t *testing.T) {
	t.Parallel()
	for _, expect := range []string{"EXPECT=0", "EXPECT=3"} {
		t.Run(expect, func(t *testing.T) {
			t.Parallel()
			f := threeShards(t)
			r, founder := join(t, f.config(), halved), f.shards[0]
			check(t, r.train(1, 1), r.Flush(r.ctx))
			f.kill(founder)
			f.add("BIND="+founder.addr, "SEEDS=", expect)
			f.wantShared()
			check(t, r.holds(-1), join(t, on(founder), halved).holds(-1))
		})
	}
}

// loseBothCopies kills the first two shards, and checks the error of a trainer that has saved its job.
func (f *fleet) loseBothCopies() {
	t, dir := f.t, f.t.TempDir()
	r := join(t, f.config(), halved)
	check(t, r.train(1, 1), r.Save(r.ctx, dir))
	f.kill(f.shards[:2]...)
	wantError(t, errors.Join(r.train(1, 1), r.Flush(r.ctx)), communicator.ErrShardLost, "--restore", dir)
}

func TestLosingBothCopiesIsLoud(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 2).form("HOST=a", "HOST=a", "HOST=b WITNESS=1", "HOST=c WITNESS=1")
	f.loseBothCopies()
	f.add()
	f.settle()
	_, err := tryJoin(t, f.config(), halved, sgd)
	wantError(t, err, communicator.ErrShardLost, "--restore")
}

func testLosingTheCoordinatorTooIsLoud(t *testing.T) {
	f := threeShards(t)
	founder := f.shards[0]
	f.loseBothCopies()
	config := f.config()
	config.Timeout = time.Second
	_, err := tryJoin(t, config, halved, sgd)
	wantError(t, err, communicator.ErrUnreachable)

	// The survivor tells a new cluster of the job that was lost.
	again := shardHere(t, actors.ShardConfig{Bind: founder.addr, Logger: f.log.logger()})
	eventually(t, "the survivor joins", func() bool { return len(must(again.Status(t.Context())).Shards) == 2 })
	_, err = tryJoin(t, f.config(), halved, sgd)
	wantError(t, err, communicator.ErrShardLost, "--restore")
}

func TestLongWaitsInFailover(t *testing.T) {
	t.Parallel()
	atOnce(t, map[string]func(*testing.T){
		"woken shard": testWokenShardServesNothingStale,
		"no majority": testMinorityWaitsAndSaysSo,
		"all is lost": testLosingTheCoordinatorTooIsLoud,
	})
}

// runReader answers each line with the highest value in a rig's table.
// It asks for each row apart, so that every shard that can answer does.
func runReader(config communicator.Config) error {
	config.ReadOnly = true
	r, err := newRig(bg, config, halved, sgd)
	if err != nil {
		return err
	}
	fmt.Println("reading")
	return obey(func(ctx context.Context, _ string) (any, error) {
		var g errgroup.Group
		rows := make([]float32, rigRows*rigDim)
		for _, id := range upTo(rigRows) {
			g.Go(func() error { return r.emb.Pull(ctx, []uint64{id}, rows[id*rigDim:][:rigDim]) })
		}
		err := g.Wait()
		return slices.Max(rows), err
	})
}

func testWokenShardServesNothingStale(t *testing.T) {
	f := threeShards(t)
	r := join(t, f.config(), halved)
	check(t, r.train(1, 1), r.Flush(r.ctx))
	reader, sleeper := f.spawn("reader"), f.find(leads)
	if said := reader.ask("read"); said != "-1" {
		t.Fatalf("read %s, want -1", said)
	}
	reader.freeze()
	sleeper.freeze()
	f.lose(sleeper)
	check(t, r.train(1, 1), r.Flush(r.ctx))
	f.settle()
	check(t, r.train(1, 1), r.Flush(r.ctx)) // the last push is in the sleeper's socket too, and this one is not

	// The two wake with the old map, and for a while nobody can tell them of the new.
	for _, p := range f.shards {
		p.freeze()
	}
	fmt.Fprintln(reader.stdin, "read")
	sleeper.thaw()
	reader.thaw()
	time.Sleep(5 * moment)
	for _, p := range f.shards {
		p.thaw()
	}
	if said := reader.answer(); said != "-3" {
		t.Fatalf("read %s, want -3", said)
	}
	f.regain(sleeper)
	f.wantShared()
	check(t, r.holds(-3), r.settled(3))
}

func testMinorityWaitsAndSaysSo(t *testing.T) {
	f := threeShards(t)
	r := join(t, f.config(), halved)
	check(t, r.train(1, 1), r.Flush(r.ctx))
	f.wantShared()
	f.shards[1].freeze()
	f.shards[2].freeze()
	pushed := later(func() error { return errors.Join(r.train(1, 1), r.Flush(r.ctx)) })
	f.log.await(t, `start a cluster with \"braid shard --restore\"" process=shard0`)
	if len(pushed) > 0 {
		t.Fatal("the flush did not wait:", <-pushed)
	}
	f.shards[1].thaw()
	f.shards[2].thaw()
	check(t, <-pushed, r.holds(-2), r.settled(2))
	f.await("every partition has two copies", mended)
}

func TestEveryShardIsFrozenInTurn(t *testing.T) {
	fullOnly(t, "each silence lasts seconds")
	t.Parallel()
	f := threeShards(t)
	c := f.train(everyDrill()...)
	for _, sleeper := range f.shards { // the founder, which leads, first
		f.wantShared()
		sleeper.freeze()
		f.lose(sleeper)
		c.goesOn()
		f.settle()
		sleeper.thaw()
		f.regain(sleeper)
	}
	f.wantShared()
	c.goesOn()
	c.stop()
}
