package communicator_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
)

func TestExactlyOnceAcrossDroppedConnections(t *testing.T) {
	for _, size := range []struct {
		values int
		most   int64
	}{{4, 3000}, {3 << 16, 4 << 20}} { // cuts fall in headers, or in payloads
		t.Run(fmt.Sprint(size.values), func(t *testing.T) {
			const trainers, pushes = 2, 100
			ctx := t.Context()
			p, config := behindProxy(t, size.most)
			config.MinTrainers, config.MaxMerge = trainers, 2
			var g errgroup.Group
			var retried [trainers]uint64
			for i := range trainers {
				c := trainer(t, config)
				w, emb := dense(c, "w", size.values), table(c, "emb", 2)
				check(t, c.Start(ctx))
				g.Go(func() error {
					var err error
					grad, rows := filled(size.values, 1), make([]float32, 40)
					for round := 1; round <= pushes && err == nil; round++ {
						err = errors.Join(w.Push(ctx, grad), emb.Push(ctx, upTo(20), filled(40, 1)))
						if round%20 != 0 || err != nil {
							continue
						}
						out, want := make([]float32, size.values), -float32(trainers*round)
						err = errors.Join(c.Barrier(ctx, "b"), w.Pull(ctx, out), emb.Pull(ctx, upTo(20), rows), c.Barrier(ctx, "b"))
						if out = append(out, rows...); slices.Min(out) != want || slices.Max(out) != want {
							err = errors.Join(err, fmt.Errorf("values run from %v to %v, want %v", slices.Min(out), slices.Max(out), want))
						}
					}
					err = errors.Join(err, c.Stop(ctx))
					l := c.Ledger()
					if retried[i] = l.Retried; l.Applied != 2*pushes {
						err = errors.Join(err, fmt.Errorf("ledger is %+v", l))
					}
					return err
				})
			}
			check(t, g.Wait())
			if p.cuts.Load() < 10 || retried[0]+retried[1] == 0 {
				t.Fatalf("only %d cuts and %v retries: the test showed nothing", p.cuts.Load(), retried)
			}
		})
	}
}

func TestOnlyTouchedRowsTravel(t *testing.T) {
	const dim = 64
	ctx := t.Context()
	p, config := behindProxy(t, 0)
	c := started(t, config)
	emb := table(c, "emb", dim)
	check(t, emb.Set(ctx, upTo(20_000), filled(20_000*dim, 1)))
	before := p.bytes.Load()
	check(t, emb.Push(ctx, upTo(10), filled(10*dim, 1)), c.Flush(ctx))
	wantAll(t, rowsOf(t, emb, upTo(10)...), 0)
	if moved, rows := p.bytes.Load()-before, int64(2*10*4*dim); moved < rows || moved > 2*rows {
		t.Fatalf("%d bytes moved for %d bytes of rows", moved, rows)
	}
}

func TestKilledShardIsNamedAndEveryPushCounted(t *testing.T) {
	t.Parallel()
	for victim, name := range []string{"coordinator", "other"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shards := cluster(t, 2)
			c, idle := started(t, on(shards[0])), started(t, on(shards[1]))
			w, grad := dense(c, "w", 2<<16), filled(2<<16, 1)
			check(t, w.Push(bg, grad), c.Flush(bg))
			shards[victim].kill()
			var err error
			for err == nil {
				err = w.Push(bg, grad)
			}
			<-c.Done()
			<-idle.Done()
			for _, err := range []error{err, c.Err(), idle.Err(), c.Flush(bg), w.Pull(bg, grad), c.Stop(bg)} {
				wantError(t, err, communicator.ErrShardLost, shards[victim].addr)
			}
			wantError(t, c.Stop(bg), communicator.ErrUnconfirmed)
			if l := c.Ledger(); l.Applied != 1 || l.Unconfirmed == 0 || l.Accepted != l.Applied+l.Unconfirmed || c.IsRunning() {
				t.Fatalf("ledger is %+v", l)
			}
		})
	}
}

func TestLostJobIsNeverSilentlyRestarted(t *testing.T) {
	t.Parallel()
	ctx, founder := t.Context(), spawn(t, "shard", "EXPECT=2")
	other := shardHere(t, actors.ShardConfig{Seeds: []string{founder.addr}})
	c, config := started(t, on(founder)), on(founder)
	check(t, dense(c, "w", 2<<16).Push(ctx, filled(2<<16, 1)), c.Stop(ctx), other.Stop(ctx))
	wantError(t, trainer(t, config).Start(ctx), communicator.ErrShardLost, other.Addr(), "--restore", "--fresh")
	config.Fresh = true
	wantAll(t, values(t, dense(started(t, config), "w", 2<<16)), 0)
}

func TestFrozenShardIsBoundedByTheTimeout(t *testing.T) {
	t.Parallel()
	shard, c, _ := stalled(t, communicator.Config{Timeout: 3 * time.Second})
	wantError(t, c.Flush(bg), communicator.ErrShardLost, shard.addr, "no answer for 3s")
	wantLedger(t, c, communicator.Ledger{Accepted: 1, Unconfirmed: 1})
}

func TestPausedShardIsNotTakenForDead(t *testing.T) {
	t.Parallel()
	shard, c, w := stalled(t, communicator.Config{})
	eventually(t, "gossip gives up on the shard", func() bool { return count(c.Peers(), "shard") == 0 })
	shard.thaw()
	check(t, c.Flush(bg))
	wantAll(t, values(t, w), -1)
}

func TestKilledTrainerHoldsUpNobody(t *testing.T) {
	t.Parallel()
	shard := cluster(t, 1)[0]
	victim, c := spawn(t, "trainer", "SEEDS="+shard.addr), started(t, on(shard))
	victim.push(3)
	victim.kill()
	w := dense(c, "w", 4)
	check(t, w.Push(bg, filled(4, 1)), c.Barrier(within(t, time.Minute), "b"))
	wantAll(t, values(t, w), -4)
}

func TestFrozenTrainerIsFencedAndJoinsAgain(t *testing.T) {
	t.Parallel()
	shard := cluster(t, 1)[0]
	sleeper, c := spawn(t, "trainer", "SEEDS="+shard.addr), started(t, on(shard))
	w := dense(c, "w", 4)
	sleeper.push(3)
	sleeper.freeze()
	check(t, w.Push(bg, filled(4, 100)), c.Barrier(within(t, time.Minute), "without the sleeper"))
	sleeper.thaw()
	sleeper.push(5)
	applied, unconfirmed := sleeper.push(2)
	check(t, c.Refresh(bg))
	wantAll(t, values(t, w), -100-float32(applied))
	if trainers := must(c.Job(bg)).Trainers; applied < 5 || applied+unconfirmed != 10 || trainers != 2 {
		t.Fatalf("%d applied and %d unconfirmed of 10, with %d trainers in the job", applied, unconfirmed, trainers)
	}
}

func TestWokenTrainerCannotTouchALaterRun(t *testing.T) {
	t.Parallel()
	shard := cluster(t, 1)[0]
	sleeper, config := spawn(t, "trainer", "SEEDS="+shard.addr), on(shard)
	service := started(t, communicator.Config{Seeds: config.Seeds, ReadOnly: true})
	sleeper.push(3)
	sleeper.freeze()
	waiter := started(t, config)
	check(t, waiter.Barrier(within(t, time.Minute), "without the sleeper"), waiter.Stop(bg))

	config.Fresh = true
	c := started(t, config)
	w := dense(c, "w", 4)
	wantAll(t, values(t, w), 0)
	sleeper.thaw()
	fmt.Fprintln(sleeper.stdin, 5)
	if said := sleeper.line(); !strings.Contains(said, "started afresh") {
		t.Fatalf("the sleeper said %q", said)
	}
	check(t, c.Refresh(bg))
	wantAll(t, values(t, w), 0)
	<-service.Done()
	wantError(t, service.Err(), communicator.ErrDropped)
}

func TestShardKeepsItsPartitionsWhileTheCoordinatorSeemsLost(t *testing.T) {
	t.Parallel()
	var log journal
	founder := spawn(t, "shard", "EXPECT=2")
	shardHere(t, actors.ShardConfig{Seeds: []string{founder.addr}, Timeout: 2 * time.Second, Logger: log.logger()})
	first, config := started(t, on(founder)), on(founder)
	check(t, dense(first, "w", 2<<16).Push(bg, filled(2<<16, 1)), first.Stop(bg))
	founder.freeze()
	log.await(t, "the coordinator is lost")
	founder.thaw()
	log.await(t, "the coordinator is back")
	wantAll(t, values(t, dense(started(t, config), "w", 2<<16)), -1)
}

func TestJobOfALostClusterIsNotStartedAfreshUnawares(t *testing.T) {
	t.Parallel()
	bind := "BIND=" + freeAddr(t)
	founder := spawn(t, "shard", bind, "EXPECT=2")
	shardHere(t, actors.ShardConfig{Seeds: []string{founder.addr}})
	first, config := started(t, on(founder)), on(founder)
	check(t, dense(first, "w", 2<<16).Push(bg, filled(2<<16, 1)), first.Stop(bg))
	founder.kill()
	spawn(t, "shard", bind, "EXPECT=2")
	wantError(t, trainer(t, config).Start(bg), communicator.ErrShardLost, "earlier cluster", "--restore")
	config.Fresh = true
	wantAll(t, values(t, dense(started(t, config), "w", 2<<16)), 0)
}

func TestTimeoutBoundsAStartOnASilentShard(t *testing.T) {
	t.Parallel()
	shards := cluster(t, 2)
	wantAll(t, values(t, dense(started(t, on(shards[0])), "w", 2<<16)), 0)
	shards[1].freeze()
	c := trainer(t, communicator.Config{Seeds: []string{shards[0].addr}, Timeout: 2 * time.Second})
	wantError(t, c.Start(within(t, 30*time.Second)), communicator.ErrShardLost, shards[1].addr, "no answer for 2s")
}
