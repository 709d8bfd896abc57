package communicator_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/geo"
)

func TestSuspendedTrainerHoldsUpNobodyAndCatchesUp(t *testing.T) {
	inEveryMode(t, func(t *testing.T, config communicator.Config) {
		a, b := pair(t, config, halved)
		d := b.data(2)
		wantChunk(t, d, 0)
		check(t, b.Resume(b.ctx), b.Suspend(b.ctx), b.Suspend(b.ctx))
		_, _, leased := d.Lease(b.ctx)
		_, pulled := b.pull()
		for _, err := range []error{leased, pulled, b.push(1), b.Step(b.ctx), b.Flush(b.ctx), b.Barrier(b.ctx, "b"), d.Done(b.ctx, 0)} {
			wantError(t, err, communicator.ErrSuspended)
		}
		wantProgress(t, a.data(2), 0, 0, 1)
		check(t, a.pace(7, 1), a.Barrier(a.ctx, "alone"), b.Resume(b.ctx), b.Resume(b.ctx), b.shows(-7))

		wantChunk(t, d, 0)
		check(t, together([]*rig{a, b}, func(_ int, r *rig) error { return errors.Join(r.pace(2, 1), r.Barrier(r.ctx, "both")) }))
		check(t, d.Done(b.ctx, 0), b.Flush(b.ctx), b.settled(2))
		wantProgress(t, d, 1, 0, 1)
		want := float32(-9) // rounds take the mean
		switch config.Mode.(type) {
		case communicator.Async, communicator.Bounded, communicator.Geo:
			want = -11
		}
		check(t, a.holds(want), b.holds(want), a.Suspend(a.ctx), b.Step(b.ctx))
		if step := must(b.Job(b.ctx)).Step; step != 10 {
			t.Fatalf("the job is at step %d, want 10", step)
		}
	})
}

func TestJobStaysWhileAllAreSuspended(t *testing.T) {
	inEveryMode(t, func(t *testing.T, config communicator.Config) {
		for _, config := range []communicator.Config{config, {Mode: config.Mode}} {
			config.Fresh = true
			r := join(t, config, fused)
			check(t, r.pace(3, 1), r.push(1), r.Suspend(r.ctx), r.settled(4), r.Resume(r.ctx), r.shows(-4))
			check(t, r.pace(2, 1), r.Flush(r.ctx), r.shows(-6), r.Suspend(r.ctx), r.Stop(r.ctx), r.settled(6))
			wantError(t, r.Resume(r.ctx), communicator.ErrStopped)
		}
	})
}

func TestSuspendEndsCallsThatWait(t *testing.T) {
	t.Parallel()
	a, b := pair(t, under(nearby(t), communicator.Sync{}), fused)
	wantChunk(t, a.data(1), 0)
	wantChunk(t, must(b.Data("other", 1)), 0)
	check(t, b.push(1))
	stepped, leased := b.waiting(t), later(func() error { return exhausted(b.ctx, b.data(1)) })
	check(t, b.Suspend(b.ctx), b.settled(1))
	wantError(t, <-stepped, communicator.ErrSuspended)
	wantError(t, <-leased, communicator.ErrSuspended)
	check(t, a.train(1, 3), a.shows(-2))
}

func TestResumeSetsAttachedValues(t *testing.T) {
	t.Parallel()
	ctx, config := within(t, patience), under(nearby(t), communicator.Geo{Combine: geo.Sum})
	a, b, mine, others := trainer(t, config), trainer(t, config), []float32{0}, []float32{0}
	wantError(t, a.Suspend(ctx), communicator.ErrNotStarted)
	check(t, a.Attach("w", mine), b.Attach("w", others), a.Start(ctx), b.Start(ctx))
	mine[0], others[0] = 1, 10
	check(t, a.Suspend(ctx), b.Flush(ctx), a.Resume(ctx))
	wantAll(t, mine, 11)
}

func TestResumeRefusesAJobThatWasStartedAfresh(t *testing.T) {
	t.Parallel()
	config := under(nearby(t), nil)
	r := join(t, config, fused)
	check(t, r.Suspend(r.ctx))
	config.Fresh = true
	join(t, config, fused)
	wantError(t, r.Resume(r.ctx), communicator.ErrDropped)
	<-r.Done()
}

func TestSuspendAndResumeObeyTheirContexts(t *testing.T) {
	t.Parallel()
	shard, c, w := stalled(t, communicator.Config{})
	wantError(t, c.Suspend(within(t, moment)), communicator.ErrUnconfirmed, "1 of 1")
	wantError(t, c.Resume(within(t, moment)), context.DeadlineExceeded)
	wantError(t, c.Step(bg), communicator.ErrSuspended)
	shard.thaw()
	ctx := within(t, patience)
	check(t, c.Resume(ctx), w.Push(ctx, filled(w.Len(), 1)), c.Barrier(ctx, "no ghost is waited for"))
	wantLedger(t, c, communicator.Ledger{Accepted: 2, Applied: 1, Unconfirmed: 1})
}

func TestStopBoundsASuspendThatIsStuck(t *testing.T) {
	t.Parallel()
	_, c, _ := stalled(t, communicator.Config{})
	suspended := later(func() error { return c.Suspend(bg) })
	eventually(t, "it suspends", func() bool { return errors.Is(c.Step(bg), communicator.ErrSuspended) })
	check(t, c.Stop(within(t, moment)))
	wantError(t, <-suspended, context.Canceled, "unconfirmed")
}

func TestSuspendResumeAndStopMayRaceWithAnything(t *testing.T) {
	inEveryMode(t, func(t *testing.T, config communicator.Config) {
		r := join(t, config, fused)
		var g errgroup.Group
		var pushes, resumes atomic.Int64
		until := func(seed uint64, op func() error) {
			g.Go(func() error {
				for random := rand.New(rand.NewPCG(seed, 0)); ; dawdle(random) {
					switch err := op(); {
					case errors.Is(err, communicator.ErrStopped):
						return nil
					case err != nil && !errors.Is(err, communicator.ErrSuspended):
						return errors.Join(err, r.Stop(r.ctx))
					}
				}
			})
		}
		push := func(int) error {
			err := r.dense[0].Push(r.ctx, filled(3, 1))
			if err == nil {
				pushes.Add(1)
			}
			return err
		}
		d := r.data(1 << 40)
		until(1, func() error { return d.Each(r.ctx, push) })
		until(2, func() error { return r.Step(r.ctx) })
		for seed := range uint64(2) {
			random := rand.New(rand.NewPCG(seed, 1))
			until(3+seed, func() error {
				err := r.Resume(r.ctx)
				switch dawdle(random); {
				case resumes.Load() > 3*pushes.Load(): // on a busy machine, no push would ever fit in
					return err
				case resumes.Add(1) > 40:
					err = errors.Join(err, r.Stop(r.ctx))
				}
				return errors.Join(err, r.Suspend(r.ctx))
			})
		}
		check(t, g.Wait(), allApplied(r.Communicator, int(pushes.Load())))
		wantAll(t, values(t, observe(t, config, fused).dense[0]), -float32(pushes.Load()))
	})
}
