package communicator_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

func TestRacingTrainersNeverMixInitialValues(t *testing.T) {
	config := on(cluster(t, 2)[0])
	var g errgroup.Group
	var variables []*communicator.Dense
	for i := range 4 {
		c := trainer(t, config)
		for j, n := range []int{3, 5 << 16, 100} {
			variables = append(variables, must(c.Dense(fmt.Sprint("w", j), filled(n, float32(i+1)), sgd)))
		}
		g.Go(func() error { return c.Start(t.Context()) })
	}
	check(t, g.Wait())
	winner := values(t, variables[0])[0]
	if winner == 0 {
		t.Fatal("nobody's initial values were loaded")
	}
	for _, w := range variables {
		wantAll(t, values(t, w), winner)
	}
}

func TestClashNamesBothDeclarations(t *testing.T) {
	ctx, config := t.Context(), on(cluster(t, 1)[0])
	first := trainer(t, config)
	must(first.Dense("w", make([]float32, 6), sgd, communicator.WithShape(2, 3)))
	dense(first, "v", 1)
	table(first, "emb", 8)
	check(t, first.Start(ctx))

	atStart := trainer(t, config)
	dense(atStart, "w", 4)
	wantError(t, atStart.Start(ctx), communicator.ErrMismatch, `"w"`, "[4]", "[2 3]")

	// A late declaration that clashes takes no other with it.
	c := started(t, config)
	fine, emb := dense(c, "fine", 1), table(c, "emb", 4)
	v := must(c.Dense("v", []float32{0}, optim.Adam{Rate: 1}))
	check(t, fine.Push(ctx, []float32{1}))
	wantError(t, emb.Push(ctx, nil, nil), communicator.ErrMismatch, "dim 4", "dim 8")
	wantError(t, v.Pull(ctx, []float32{0}), communicator.ErrMismatch, "Adam", "SGD")
	check(t, c.Stop(ctx))
}

func TestFusedVariablesCanBeBoundApart(t *testing.T) {
	ctx, config := t.Context(), on(cluster(t, 1)[0])
	first := trainer(t, config)
	a, b := dense(first, "a", 2), must(first.Dense("b", filled(3, 10), sgd, communicator.WithPriority(5)))
	check(t, first.Start(ctx))
	c := started(t, config)
	check(t, dense(c, "b", 3).Push(ctx, filled(3, 1)), dense(c, "a", 2).Push(ctx, filled(2, 2)), c.Flush(ctx), first.Refresh(ctx))
	wantAll(t, values(t, a), -2)
	wantAll(t, values(t, b), 9)
}

func TestJobsAreApartAndCanBeDropped(t *testing.T) {
	ctx, shard := t.Context(), cluster(t, 1)[0]
	run := func(job string, fresh bool) (*communicator.Communicator, float32) {
		c, out := started(t, communicator.Config{Job: job, Seeds: []string{shard.addr}, Fresh: fresh}), []float32{0}
		check(t, dense(c, "w", 1).PushPull(ctx, []float32{1}, out))
		return c, out[0]
	}
	for i, step := range []struct {
		job            string
		fresh, resumed bool
		want           float32
	}{{"a", false, false, -1}, {"b", false, false, -1}, {"a", false, true, -2}, {"a", true, false, -1}} {
		c, got := run(step.job, step.fresh)
		if info := must(c.Job(ctx)); got != step.want || info.Resumed != step.resumed || !slices.Equal(info.Variables, []string{"w"}) {
			t.Fatalf("run %d ends at %v in %+v, want %+v", i, got, info, step)
		}
		check(t, c.Stop(ctx))
	}

	live, _ := run("b", true)
	joiner, got := run("b", true)
	if got != -2 {
		t.Fatalf("Fresh dropped a live trainer's work: %v", got)
	}
	drop := communicator.Config{Job: "b", Seeds: []string{shard.addr}, Logger: quiet}
	wantError(t, communicator.DropJob(ctx, drop), communicator.ErrInvalid, "2 trainers")
	check(t, live.Stop(ctx), joiner.Stop(ctx), communicator.DropJob(ctx, drop))
	if _, got := run("b", false); got != -1 {
		t.Fatalf("the dropped job went on from %v", got)
	}
}

func TestBarrierShowsEveryonesPushes(t *testing.T) {
	ctx, config := t.Context(), on(cluster(t, 2)[0])
	config.MinTrainers = 3
	var g errgroup.Group
	for range 3 {
		c := started(t, config)
		w, out := dense(c, "w", 1), []float32{0}
		g.Go(func() error {
			for round := 1; round <= 20; round++ {
				if err := errors.Join(w.Push(ctx, []float32{1}), c.Barrier(ctx, "b"), w.Pull(ctx, out), c.Barrier(ctx, "b")); err != nil {
					return err
				}
				if out[0] != float32(-3*round) {
					return errors.Join(fmt.Errorf("round %d ends at %v", round, out[0]), c.Stop(ctx))
				}
			}
			return nil
		})
	}
	check(t, g.Wait())
}

func TestWaitsOnTrainersNameThemAndCanBeGivenUp(t *testing.T) {
	var log journal
	ctx, config := t.Context(), on(cluster(t, 1)[0])
	config.MinTrainers, config.Logger = 2, log.logger()
	a := started(t, config)
	step := later(func() error { return a.Step(ctx) })
	log.await(t, "1 of the 2 trainers")
	b := started(t, config)
	check(t, <-step)

	waiting, giveUp := context.WithCancel(ctx)
	barrier := later(func() error { return a.Barrier(waiting, "b") })
	eventually(t, "the wait is explained", func() bool {
		_, err := a.Await(within(t, 10*time.Millisecond), "nothing")
		return strings.Contains(err.Error(), "to reach barrier")
	})
	giveUp()
	wantError(t, <-barrier, context.Canceled)
	must(a.Job(ctx)) // the coordinator has heard by now
	wantError(t, b.Barrier(within(t, 100*time.Millisecond), "b"), context.DeadlineExceeded)

	// One that finishes early holds up nobody.
	barrier = later(func() error { return b.Barrier(ctx, "b") })
	check(t, a.Stop(ctx), <-barrier)
}

func TestPublishFollowsEarlierPushes(t *testing.T) {
	ctx, config := t.Context(), on(cluster(t, 2)[1])
	a, b := started(t, config), started(t, config)
	w := dense(b, "w", 1)
	wantAll(t, values(t, w), 0)
	blob := bytes.Repeat([]byte("vocabulary"), 300_000) // several chunks
	var got []byte
	awaiting := later(func() (err error) { got, err = b.Await(ctx, "words"); return err })
	check(t, dense(a, "w", 1).Push(ctx, []float32{1}), a.Publish(ctx, "words", blob), <-awaiting)
	wantAll(t, values(t, w), -1)
	if !bytes.Equal(got, blob) {
		t.Fatal("Await returned other bytes")
	}
	check(t, a.Publish(ctx, "words", nil))
	if got := must(b.Await(ctx, "words")); len(got) != 0 {
		t.Fatalf("the blob was not replaced: %d bytes", len(got))
	}
}

func TestServingStartsFirstAndChangesNothing(t *testing.T) {
	var log journal
	ctx, config := t.Context(), on(cluster(t, 1)[0])
	service := trainer(t, communicator.Config{Seeds: config.Seeds, ReadOnly: true, Logger: log.logger()})
	w, emb := must(service.Dense("w", nil, nil)), must(service.Table("emb", sparse.Config{}))
	sized := must(service.Dense("v", filled(2, 99), nil))
	start := later(func() error { return service.Start(ctx) })
	log.await(t, "a trainer to declare")

	c := trainer(t, config)
	must(c.Dense("w", filled(3, 5), sgd))
	dense(c, "v", 2)
	trained := table(c, "emb", 2)
	check(t, c.Start(ctx), <-start, trained.Push(ctx, []uint64{1}, filled(2, 1)), c.Barrier(ctx, "alone"))
	wantAll(t, values(t, w), 5)
	wantAll(t, values(t, sized), 0)
	wantAll(t, rowsOf(t, emb, 1), -1)
	wantAll(t, rowsOf(t, emb, 2), 0)
	for _, err := range []error{
		w.Push(ctx, filled(3, 1)), w.SetRate(ctx, 1), emb.Set(ctx, nil, nil), emb.Push(ctx, nil, nil),
		service.Step(ctx), service.Barrier(ctx, "b"), service.Publish(ctx, "p", nil), service.Restore(ctx, "dir"),
	} {
		wantError(t, err, communicator.ErrReadOnly)
	}
	if info := must(c.Job(ctx)); w.Len() != 3 || len(contents(t, trained)) != 1 || info.Trainers != 1 {
		t.Fatalf("the service has length %d, made a row, or is on the roster: %+v", w.Len(), info)
	}
}

func TestLateTrainerCatchesUpThroughBarriers(t *testing.T) {
	ctx, config := within(t, time.Minute), on(cluster(t, 1)[0])
	early := started(t, config)
	check(t, early.Barrier(ctx, "epoch 1"), early.Barrier(ctx, "epoch 2"))
	late := started(t, config)
	ahead := later(func() error { return early.Barrier(ctx, "epoch 3") })
	check(t, late.Barrier(ctx, "epoch 1"), late.Barrier(ctx, "epoch 2"), late.Barrier(ctx, "epoch 3"), <-ahead)
}
