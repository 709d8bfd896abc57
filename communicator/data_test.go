package communicator_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/internal/checkpoint"
)

// nearby returns the settings of a trainer of a shard in this process.
func nearby(t *testing.T) communicator.Config {
	return communicator.Config{Seeds: []string{shardHere(t, actors.ShardConfig{Bind: "127.0.0.1:0"}).Addr()}}
}

// inEveryMode runs a test in parallel for each mode, in a job of its own.
func inEveryMode(t *testing.T, test func(t *testing.T, config communicator.Config)) {
	t.Parallel()
	config := nearby(t)
	for name, mode := range modes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, under(config, mode))
		})
	}
}

func (r *rig) data(chunks int) *communicator.Data { return must(r.Data("d", chunks)) }

func wantChunk(t *testing.T, d *communicator.Data, want int) {
	t.Helper()
	if chunk, ok, err := d.Lease(within(t, patience)); err != nil || !ok || chunk != want {
		t.Fatalf("leased %d, %v, %v; want chunk %d", chunk, ok, err, want)
	}
}

// exhausted leases, and fails unless all chunks turn out done.
func exhausted(ctx context.Context, d *communicator.Data) error {
	return d.Each(ctx, func(int) error { return errors.New("a chunk was left") })
}

func wantProgress(t *testing.T, d *communicator.Data, done, leased, repeated int) {
	t.Helper()
	if p := must(d.Progress(within(t, patience))); p.Done != done || p.Leased != leased || p.Repeated != repeated {
		t.Fatalf("progress is %+v, want %d done, %d leased and %d repeated", p, done, leased, repeated)
	}
}

func awaitDone(t *testing.T, d *communicator.Data, done int) {
	t.Helper()
	eventually(t, "the chunks are reported", func() bool { return must(d.Progress(bg)).Done == done })
}

func TestChunksComeLowestFirst(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), trainer(t, communicator.Config{})
	d := must(c.Data("d", 3))
	_, _, err := d.Lease(ctx)
	wantError(t, err, communicator.ErrNotStarted)
	check(t, c.Start(ctx))
	for chunk := range 3 {
		wantChunk(t, d, chunk)
	}
	if _, ok, err := d.TryLease(ctx); ok || err != nil {
		t.Fatalf("TryLease gave %v, %v with none free", ok, err)
	}
	check(t, d.Release(ctx, 2), d.Release(ctx, 0), d.Done(ctx, 1), c.Flush(ctx))
	wantProgress(t, d, 1, 0, 0)
	failure := errors.New("unreadable")
	wantError(t, d.Each(ctx, func(int) error { return failure }), failure)
	var rest []int
	check(t, d.Each(ctx, func(chunk int) error { rest = append(rest, chunk); return nil }))
	if !slices.Equal(rest, []int{0, 2}) {
		t.Fatalf("the rest were %v", rest)
	}
	wantProgress(t, d, 3, 0, 0)
	check(t, exhausted(ctx, must(c.Data("empty", 0))))
	wantChunk(t, must(c.Data("vast", 1<<53)), 0)
}

func TestBadUseOfDataIsRefused(t *testing.T) {
	t.Parallel()
	ctx, config := t.Context(), nearby(t)
	c := started(t, config)
	d := must(c.Data("d", 3))
	wantChunk(t, d, 0)
	_, err := c.Data("d", -1)
	wantError(t, err, communicator.ErrInvalid, "got -1 chunks")
	_, err = c.Data("", 1)
	wantError(t, err, communicator.ErrInvalid, "data name")
	_, _, err = must(c.Data("d", 4)).Lease(ctx)
	wantError(t, err, communicator.ErrMismatch, `"d"`, "4 chunks here, but 3")
	_, err = trainer(t, reading(config)).Data("d", 3)
	wantError(t, err, communicator.ErrReadOnly)
	wantError(t, d.Done(ctx, 1), communicator.ErrInvalid, "does not hold chunk 1")
	check(t, d.Done(ctx, 0))
	wantError(t, d.Release(ctx, 0), communicator.ErrInvalid, "does not hold chunk 0")
	wantError(t, c.Publish(ctx, "braid/data/d", nil), communicator.ErrInvalid, "braid keeps that name")
	_, err = c.Await(ctx, "braid/data/d")
	wantError(t, err, communicator.ErrInvalid)
}

func TestDoneSendsNothingAndCountsWhenTheModeHas(t *testing.T) {
	t.Parallel()
	config := nearby(t)
	for name, mode := range map[string]communicator.Mode{
		"geo": communicator.Geo{Steps: 4}, "diloco": communicator.DiLoCo{Steps: 4, Fragments: 2, Outer: sgd},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := under(config, mode)
			r := join(t, config, halved)
			d := r.data(2)
			wantChunk(t, d, 0)
			check(t, r.train(1, 1), d.Done(r.ctx, 0), r.Refresh(r.ctx))
			wantProgress(t, d, 0, 1, 0)
			check(t, observe(t, config, halved).holds(0))
			check(t, r.pace(2, 0)) // under DiLoCo, one fragment has left
			wantProgress(t, d, 0, 1, 0)
			check(t, r.pace(1, 0))
			awaitDone(t, d, 1)
			check(t, observe(t, config, halved).holds(-1))
		})
	}
}

func TestChunkIsNotDoneWhileItsRoundIsOpen(t *testing.T) {
	t.Parallel()
	a, b := pair(t, under(nearby(t), communicator.Sync{}), fused)
	d := a.data(1)
	wantChunk(t, d, 0)
	check(t, a.push(1), d.Done(a.ctx, 0))
	stepped := a.waiting(t)
	eventually(t, "the pushes are acknowledged", func() bool { return a.settled(1) == nil })
	time.Sleep(moment)
	wantProgress(t, d, 0, 1, 0)
	check(t, b.train(1, 3), <-stepped, a.shows(-2))
	awaitDone(t, d, 1)
}

func TestChunkIsDoneOnlyOnceTheShardsHaveItsPushes(t *testing.T) {
	inEveryMode(t, func(t *testing.T, config communicator.Config) {
		const chunks, each = 30, 2
		rigs := team(t, each, config, halved, sgd)
		seen := observe(t, config, halved)
		check(t, together(rigs, func(_ int, r *rig) error {
			d := r.data(chunks)
			return d.Each(r.ctx, func(int) error {
				p, err := d.Progress(r.ctx)
				if err = errors.Join(err, seen.Refresh(r.ctx)); err != nil {
					return err
				}
				all, err := seen.pull()
				for _, v := range all {
					if has := -slices.Max(v); has*each < float32(p.Done) { // a round takes the mean
						return fmt.Errorf("%d chunks are done, and the shards have %v pushes", p.Done, has)
					}
				}
				return errors.Join(err, r.train(1, 1))
			})
		}))
		wantProgress(t, rigs[0].data(chunks), chunks, 0, 0)
	})
}

func TestChunkIsNotDoneWhileAShardLacksItsPushes(t *testing.T) {
	t.Parallel()
	shards := cluster(t, 2)
	var rigs []*rig
	for _, mode := range modes {
		r := join(t, under(on(shards[0]), mode), layout{2 << 16})
		wantChunk(t, r.data(1), 0)
		rigs = append(rigs, r)
	}
	shards[1].freeze()
	flushed := later(func() error {
		return together(rigs, func(_ int, r *rig) error {
			return errors.Join(r.dense[0].Push(r.ctx, filled(2<<16, 1)), r.data(1).Done(r.ctx, 0), r.Flush(r.ctx))
		})
	})
	time.Sleep(3 * moment)
	for _, r := range rigs {
		wantProgress(t, r.data(1), 0, 1, 0)
	}
	shards[1].thaw()
	check(t, <-flushed)
	for _, r := range rigs {
		wantProgress(t, r.data(1), 1, 0, 0)
	}
}

func TestLeaverClaimsNoChunkWhoseRoundStaysOpen(t *testing.T) {
	t.Parallel()
	for name, closes := range map[string]bool{"closes": true, "stays open": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := pair(t, under(nearby(t), communicator.Sync{}), halved)
			wantChunk(t, a.data(1), 0)
			check(t, a.push(1), a.data(1).Done(a.ctx, 0))
			left := later(func() error { return a.Suspend(a.ctx) })
			eventually(t, "the pushes are acknowledged", func() bool { return a.settled(1) == nil })
			if closes {
				check(t, b.train(1, 3), <-left, b.shows(-2))
				wantProgress(t, b.data(1), 1, 0, 0)
			} else {
				check(t, <-left, b.holds(0))
				wantProgress(t, b.data(1), 0, 0, 1)
			}
		})
	}
}

func TestChunkWithRefusedPushesIsLeasedAgain(t *testing.T) {
	t.Parallel()
	r := join(t, communicator.Config{}, fused)
	d := r.data(1)
	for range 100 { // the refusal races with the next lease
		trained := 0
		err := d.Each(r.ctx, func(int) error {
			trained++
			return r.emb.Push(r.ctx, []uint64{7, 7}, filled(2*rigDim, math.MaxFloat32))
		})
		wantError(t, err, communicator.ErrRefused, "chunk 0", "free again", `"emb"`)
		if trained != 1 {
			t.Fatalf("the chunk was trained %d times before its refusal was told", trained)
		}
	}
	check(t, d.Each(r.ctx, func(int) error { return r.push(1) }), r.holds(-1))
	wantProgress(t, d, 1, 0, 0)
}

func TestEveryFlushReportsFinishedChunks(t *testing.T) {
	inEveryMode(t, func(t *testing.T, config communicator.Config) {
		r := join(t, config, fused)
		d := r.data(6)
		for chunk, flush := range []func() error{
			func() error { return r.Flush(r.ctx) },
			func() error { return r.Barrier(r.ctx, "b") },
			func() error { return errors.Join(r.Suspend(r.ctx), r.Resume(r.ctx)) },
		} {
			wantChunk(t, d, chunk)
			check(t, r.push(1), d.Done(r.ctx, chunk), flush())
			wantProgress(t, d, chunk+1, 0, 0)
		}
		wantChunk(t, d, 3)
		wantChunk(t, d, 4)
		check(t, r.push(1), d.Done(r.ctx, 3), r.Stop(r.ctx))
		r = join(t, config, fused)
		d = r.data(6)
		wantProgress(t, d, 4, 0, 1)
		check(t, d.Each(r.ctx, func(int) error { return r.push(1) }), observe(t, config, fused).holds(-6))
	})
}

func TestWaitingForAChunkHoldsUpNoRound(t *testing.T) {
	inEveryMode(t, func(t *testing.T, config communicator.Config) {
		a, b := pair(t, config, fused)
		wantChunk(t, a.data(1), 0)
		leased := later(func() error {
			_, _, err := b.data(1).Lease(b.ctx)
			return err
		})
		check(t, a.train(10, 1), a.Flush(a.ctx), a.data(1).Release(a.ctx, 0), <-leased)
		if _, isSync := config.Mode.(communicator.Sync); isSync { // it is back in the rounds, at their step and values
			check(t, b.shows(-10))
			stepped := later(func() error { return a.train(1, 1) })
			check(t, b.train(1, 3), <-stepped, a.shows(-12), b.shows(-12))
		}
		passed := later(func() error { return errors.Join(exhausted(a.ctx, a.data(1)), a.Barrier(a.ctx, "end")) })
		check(t, b.train(3, 1), b.data(1).Done(b.ctx, 0), b.Barrier(b.ctx, "end"), <-passed)
	})
}

func TestWaiterWithABusySiblingStaysInTheRounds(t *testing.T) {
	t.Parallel()
	var log journal
	config := under(nearby(t), communicator.Sync{})
	b := join(t, config, fused)
	config.Logger = log.logger()
	a := join(t, config, fused)
	d := a.data(2)
	wantChunk(t, d, 0)
	wantChunk(t, d, 1)
	check(t, a.push(1), d.Done(a.ctx, 0))
	waiter, stepped := later(func() error { return exhausted(a.ctx, d) }), later(func() error { return b.train(1, 4) })
	log.await(t, "this trainer to call Done or Release for chunk 0")
	// Had the waiter flushed, or left the rounds, the three pushes would not share one.
	check(t, a.train(1, 1), <-stepped, a.shows(-3), b.shows(-3))
	check(t, d.Done(a.ctx, 1), <-waiter)
	wantProgress(t, d, 2, 0, 0)
}

func TestWaitNamesAHolderAtABarrier(t *testing.T) {
	t.Parallel()
	var log journal
	config := under(nearby(t), communicator.Sync{})
	a := join(t, config, fused)
	name := onlyTrainer(a.Communicator)
	config.Logger = log.logger()
	b := join(t, config, fused)
	wantChunk(t, a.data(1), 0)
	passed := later(func() error { return a.Barrier(a.ctx, "early") })
	ctx, cancel := context.WithCancel(b.ctx)
	waiter := later(func() error { return exhausted(ctx, b.data(1)) })
	log.await(t, name+` (which is at barrier \"early\") to finish chunk 0`)
	cancel()
	wantError(t, <-waiter, context.Canceled, name)
	check(t, b.Barrier(b.ctx, "early"), <-passed)
}

func TestMinTrainersHoldsBackTheFirstLease(t *testing.T) {
	t.Parallel()
	config := nearby(t)
	config.MinTrainers = 2
	d := must(started(t, config).Data("d", 1))
	_, _, err := d.Lease(within(t, moment))
	wantError(t, err, context.DeadlineExceeded)
	started(t, config)
	wantChunk(t, d, 0)
}

func TestAbandonedLeaseLeaksNoChunk(t *testing.T) {
	t.Parallel()
	shard := cluster(t, 1)[0]
	d := must(started(t, on(shard)).Data("d", 1))
	shard.freeze()
	_, _, err := d.Lease(within(t, moment))
	wantError(t, err, context.DeadlineExceeded)
	shard.thaw()
	wantChunk(t, d, 0)
	ended, cancel := context.WithCancel(bg)
	cancel()
	_ = d.Release(ended, 0)
	wantChunk(t, d, 0)
	wantProgress(t, d, 0, 1, 0)
}

func TestGoroutinesOfSeveralTrainersDoEachChunkOnce(t *testing.T) {
	inEveryMode(t, func(t *testing.T, config communicator.Config) {
		const chunks = 40
		var seen [chunks]int
		var mu sync.Mutex
		check(t, together(team(t, 3, config, fused, sgd), func(i int, r *rig) error {
			var g errgroup.Group
			var stepping sync.Mutex
			for k := range 3 {
				random := rand.New(rand.NewPCG(uint64(i), uint64(k)))
				g.Go(func() error {
					return r.data(chunks).Each(r.ctx, func(chunk int) error {
						mu.Lock()
						seen[chunk]++
						mu.Unlock()
						dawdle(random)
						if err := r.push(1); err != nil || chunk%3 == 0 {
							return err
						}
						stepping.Lock()
						defer stepping.Unlock()
						return r.Step(r.ctx)
					})
				})
			}
			if err := g.Wait(); err != nil {
				return err
			}
			return allApplied(r.Communicator, int(r.Ledger().Accepted))
		}))
		if slices.Min(seen[:]) != 1 || slices.Max(seen[:]) != 1 {
			t.Fatalf("chunks were trained %v times", seen)
		}
	})
}

func TestFinishedChunksAreBoundedBetweenExchanges(t *testing.T) {
	t.Parallel()
	r := join(t, communicator.Config{Mode: communicator.Geo{Steps: 1 << 30}}, fused)
	d := r.data(1 << 20)
	for chunk := range 1030 {
		wantChunk(t, d, chunk)
		check(t, r.dense[0].Push(r.ctx, filled(3, 1)), d.Done(r.ctx, chunk))
	}
	wantProgress(t, d, 1024, 6, 0)
}

func TestAttachedChangesAfterTheLastStepCount(t *testing.T) {
	t.Parallel()
	config := nearby(t)
	for _, mode := range []communicator.Mode{communicator.Geo{Steps: 2, Combine: geo.Sum}, communicator.DiLoCo{Steps: 4, Fragments: 2, Outer: sgd}} {
		config := under(config, mode)
		ctx, c, weights := within(t, patience), trainer(t, config), make([]float64, 1<<16+1)
		check(t, c.Attach("w", weights), c.Start(ctx))
		check(t, must(c.Data("d", 5)).Each(ctx, func(int) error {
			err := c.Step(ctx)
			for i := range weights {
				weights[i]++
			}
			return err
		}))
		reader := trainer(t, reading(config))
		w := must(reader.Dense("w", nil, nil))
		check(t, reader.Start(ctx))
		wantAll(t, values(t, w), 5)
	}
}

func TestCheckpointsKeepThePosition(t *testing.T) {
	t.Parallel()
	dir, config := filepath.Join(t.TempDir(), "saved"), under(nearby(t), communicator.Geo{Combine: geo.Sum})
	a, b := pair(t, config, fused)
	for chunk, r := range []*rig{a, b, a, a} {
		wantChunk(t, r.data(6), chunk)
	}
	// Chunk 1 is finished, but its push has not left. Chunk 2 is unfinished.
	check(t, b.push(1), b.data(6).Done(b.ctx, 1), a.push(2), a.data(6).Done(a.ctx, 0), a.data(6).Done(a.ctx, 3), a.Save(a.ctx, dir))
	if published := must(a.Job(a.ctx)).Published; len(published) > 0 {
		t.Errorf("the job shows blobs %q", published)
	}

	r := join(t, under(nearby(t), communicator.Async{}), fused)
	check(t, r.Restore(r.ctx, dir))
	var rest []int
	check(t, r.data(6).Each(r.ctx, func(chunk int) error { rest = append(rest, chunk); return r.push(1) }), r.holds(-6))
	if !slices.Equal(rest, []int{1, 2, 4, 5}) {
		t.Fatalf("after the restore, the chunks were %v", rest)
	}
}

func TestCheckpointHasAVariableDeclaredWhileItWaited(t *testing.T) {
	t.Parallel()
	ctx, dir, config := within(t, patience), t.TempDir(), nearby(t)
	c, saver := started(t, config), started(t, config)
	d := must(c.Data("d", 2))
	wantChunk(t, d, 0)
	other := must(checkpoint.Create(ctx, dir, "default", 0))
	saved := later(func() error { return saver.Save(ctx, dir) })
	time.Sleep(moment) // for it to come as far as the folder's lock
	check(t, dense(c, "late", 4).Push(ctx, filled(4, 1)), d.Done(ctx, 0), c.Flush(ctx))
	other.Abort()

	restored := started(t, communicator.Config{})
	check(t, <-saved, restored.Restore(ctx, dir))
	wantProgress(t, must(restored.Data("d", 2)), 1, 0, 0)
	wantAll(t, values(t, dense(restored, "late", 4)), -1)
}

func TestFreshClearsThePosition(t *testing.T) {
	t.Parallel()
	config := nearby(t)
	for i, want := range []int{0, 1, 0} {
		config.Fresh = i == 2
		c := started(t, config)
		d := must(c.Data("d", 5))
		wantChunk(t, d, want)
		check(t, d.Done(bg, want), c.Stop(bg))
	}
}

func TestDoneAfterAFenceCompletesNoLease(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "saved")
	a, b := pair(t, under(nearby(t), communicator.Geo{}), fused)
	d := a.data(3)
	check(t, a.Save(a.ctx, dir))
	for chunk := range 3 {
		wantChunk(t, d, chunk)
	}
	check(t, a.push(1), d.Done(a.ctx, 2), b.Restore(b.ctx, dir))
	wantChunk(t, b.data(3), 0) // another trainer's now
	wantChunk(t, d, 1)         // and another goroutine's
	check(t, d.Done(a.ctx, 0), d.Done(a.ctx, 1))
	wantError(t, a.Flush(a.ctx), communicator.ErrUnconfirmed)
	wantProgress(t, d, 0, 2, 0)
	check(t, d.Done(a.ctx, 1), a.Flush(a.ctx))
	wantProgress(t, d, 1, 1, 0)
	wantChunk(t, d, 2)
}

func TestChunkWhoseAttachedWorkAFenceOverwroteIsRepeated(t *testing.T) {
	t.Parallel()
	dir, config := filepath.Join(t.TempDir(), "saved"), under(nearby(t), communicator.Geo{Combine: geo.Sum})
	ctx, c, weights := within(t, patience), trainer(t, config), []float32{0}
	check(t, c.Attach("w", weights), c.Start(ctx), c.Save(ctx, dir), started(t, config).Restore(ctx, dir))
	check(t, must(c.Data("d", 3)).Each(ctx, func(int) error {
		weights[0]++
		return c.Step(ctx)
	}), c.Flush(ctx))
	wantAll(t, weights, 3)
}
