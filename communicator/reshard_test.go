package communicator_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
)

func everyReplicas(t *testing.T, test func(t *testing.T, replicas int)) {
	t.Parallel()
	for _, replicas := range []int{1, 2} {
		t.Run(fmt.Sprint("replicas=", replicas), func(t *testing.T) { test(t, replicas) })
	}
}

func TestNewShardsTakeTheirShare(t *testing.T) {
	everyReplicas(t, func(t *testing.T, replicas int) {
		f := newFleet(t, replicas).form("")
		c := f.train("async")
		for range 3 {
			f.add()
			var primaries []int
			status := f.settle()
			for _, s := range status.Shards {
				primaries = append(primaries, s.Primaries)
			}
			// The table and the dense variables are each spread to within one partition.
			if slices.Max(primaries)-slices.Min(primaries) > 2 {
				t.Fatalf("the shares are uneven: %+v", status)
			}
			c.goesOn()
		}
		f.wantNoFalseLoss()
		c.stop()
	})
}

func TestDrainDownToOneShard(t *testing.T) {
	everyReplicas(t, func(t *testing.T, replicas int) {
		f := newFleet(t, replicas).form("", "", "")
		c := f.train(everyDrill()...)
		for len(f.shards) > 1 {
			f.wantShared()
			f.retire(f.find(leads))
			c.goesOn()
		}
		f.wantNoFalseLoss()
		c.stop()
	})
}

func TestEveryProcessIsReplacedInTurn(t *testing.T) {
	everyReplicas(t, func(t *testing.T, replicas int) {
		f := newFleet(t, replicas).form("", "", "")
		c, r := f.train("async"), join(t, f.config(), halved)
		for i, old := range f.shards {
			check(t, r.train(1, 1))
			f.retire(old)
			f.add("BIND=" + old.addr)
			check(t, r.Stop(r.ctx))
			r = join(t, f.config(), halved)
			check(t, r.holds(-float32(i+1)))
			c.goesOn()
		}
		f.wantShared()
		f.wantNoFalseLoss()
		c.stop()
	})
}

func TestDrainWithNowhereToGo(t *testing.T) {
	t.Parallel()
	s := shardHere(t, actors.ShardConfig{})
	r := join(t, communicator.Config{Seeds: []string{s.Addr()}}, halved)
	check(t, r.train(1, 1))
	wantError(t, s.Drain(r.ctx), communicator.ErrShardLost, "no other shard")
	check(t, r.train(1, 1), r.Flush(r.ctx), r.holds(-2))

	shardHere(t, actors.ShardConfig{Seeds: []string{s.Addr()}})
	eventually(t, "the second shard has joined", func() bool { return len(must(s.Status(r.ctx)).Shards) == 2 })
	check(t, s.Drain(r.ctx), s.Stop(r.ctx), r.train(1, 1), r.Flush(r.ctx), r.holds(-3))
}

func TestDrainWhoseContextEnds(t *testing.T) {
	t.Parallel()
	s := shardHere(t, actors.ShardConfig{Expect: 4})
	for range 2 { // so that a majority is left while the heir is frozen
		spawn(t, "shard", "SEEDS="+s.Addr(), "WITNESS=1")
	}
	heir := spawn(t, "shard", "SEEDS="+s.Addr())
	r := join(t, on(heir), halved)
	check(t, r.train(1, 1), r.Flush(r.ctx))
	own := func() actors.ShardStatus { return must(s.Status(r.ctx)).Shards[0] }

	heir.freeze()
	ctx, giveUp := context.WithCancel(r.ctx)
	drained := later(func() error { return s.Drain(ctx) })
	eventually(t, "the drain has begun", func() bool { return own().Draining })
	giveUp()
	wantError(t, <-drained, context.Canceled)
	heir.thaw()
	eventually(t, "the shard is back at work", func() bool { return must(s.Status(r.ctx)).Settled && own().Primaries > 0 })
	check(t, r.train(1, 1), r.Flush(r.ctx), r.holds(-2))
	check(t, s.Drain(r.ctx), s.Stop(r.ctx), r.train(1, 1), r.Flush(r.ctx), r.holds(-3))
}
