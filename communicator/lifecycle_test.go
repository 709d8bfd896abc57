package communicator_test

import (
	"context"
	"errors"
	"math"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

func TestLifecycle(t *testing.T) {
	var log journal
	c := trainer(t, communicator.Config{Logger: log.logger()})
	w, grad := dense(c, "w", 1), []float32{1}
	wantError(t, w.Push(bg, grad), communicator.ErrNotStarted, "Start")
	wantError(t, c.Flush(bg), communicator.ErrNotStarted)
	if c.IsRunning() || c.Err() != nil || c.Peers() != nil {
		t.Fatal("it runs before Start")
	}

	ctx, cancel := context.WithCancel(bg)
	check(t, c.Start(ctx))
	cancel() // which bounded only the start
	log.await(t, "embedded shard")
	wantError(t, c.Start(bg), communicator.ErrInvalid, "already")
	check(t, w.Push(bg, grad))
	if !c.IsRunning() || c.Err() != nil {
		t.Fatal("it does not run after Start")
	}

	check(t, c.Stop(bg), c.Stop(ctx))
	<-c.Done()
	wantLedger(t, c, communicator.Ledger{Accepted: 1, Applied: 1})
	_, err := c.Dense("late", grad, sgd)
	for _, err := range []error{c.Err(), c.Start(bg), w.Push(bg, grad), w.Pull(bg, grad), c.Step(bg), c.Flush(bg), c.Barrier(bg, "b"), err} {
		wantError(t, err, communicator.ErrStopped)
	}
	if c.IsRunning() {
		t.Fatal("it runs after Stop")
	}
}

func TestStopBeforeStart(t *testing.T) {
	c := trainer(t, communicator.Config{})
	check(t, c.Stop(bg), c.Stop(bg))
	<-c.Done()
	wantError(t, c.Start(bg), communicator.ErrStopped)
}

func TestStopInterruptsWaits(t *testing.T) {
	var log journal
	starting := trainer(t, communicator.Config{Seeds: []string{freeAddr(t)}, Logger: log.logger()})
	running := started(t, communicator.Config{Logger: log.logger()})
	start := later(func() error { return starting.Start(bg) })
	await := later(func() error { _, err := running.Await(bg, "never"); return err })
	log.await(t, "waiting for a cluster")
	log.await(t, "waiting for a trainer to publish")
	check(t, starting.Stop(bg), running.Stop(bg))
	wantError(t, <-start, communicator.ErrStopped)
	wantError(t, <-await, communicator.ErrStopped)
}

func TestStopRacesWithEverything(t *testing.T) {
	shard := cluster(t, 1)[0]
	var applied uint64
	for round := range uint64(8) {
		c := trainer(t, on(shard))
		w, emb := dense(c, "w", 4), table(c, "emb", 4)
		var g errgroup.Group
		for _, op := range []func() error{
			func() error { return w.Push(bg, filled(4, 1)) },
			func() error { return w.PushPull(bg, filled(4, 1), make([]float32, 4)) },
			func() error { return errors.Join(emb.Prefetch(bg, upTo(1)), emb.Pull(bg, upTo(1), make([]float32, 4))) },
			func() error { return errors.Join(c.Step(bg), c.Flush(bg)) },
		} {
			g.Go(func() error {
				err := op()
				for ; err == nil || errors.Is(err, communicator.ErrNotStarted) && !errors.Is(err, communicator.ErrStopped); err = op() {
					runtime.Gosched()
				}
				if errors.Is(err, communicator.ErrStopped) {
					return nil
				}
				return err
			})
		}
		start := later(func() error { return c.Start(bg) })
		eventually(t, "pushes are under way", func() bool { return c.Ledger().Accepted >= 20*round })
		second := later(func() error { return c.Stop(bg) })
		check(t, c.Stop(bg), <-second, g.Wait())
		if err := <-start; err != nil {
			wantError(t, err, communicator.ErrStopped)
		}
		l := c.Ledger()
		wantLedger(t, c, communicator.Ledger{Accepted: l.Accepted, Applied: l.Accepted})
		applied += l.Applied
	}
	wantAll(t, values(t, dense(started(t, on(shard)), "w", 4)), -float32(applied))
}

func TestStopOutOfTimeCountsUnconfirmed(t *testing.T) {
	_, c, w := stalled(t, communicator.Config{})
	check(t, w.Push(bg, filled(4, 1)))
	err := c.Stop(within(t, 50*time.Millisecond))
	wantError(t, err, communicator.ErrUnconfirmed, "2 of 2 pushes unconfirmed")
	wantError(t, err, context.DeadlineExceeded)
	wantLedger(t, c, communicator.Ledger{Accepted: 2, Unconfirmed: 2})
}

func TestBadSettings(t *testing.T) {
	for words, config := range map[string]communicator.Config{
		"HOST:PORT": {Seeds: []string{"127.0.0.1"}},
		"job name":  {Job: strings.Repeat("j", 300)},
		"MaxMerge":  {MaxMerge: -1},
		"Timeout":   {Timeout: -1},
		"Fresh":     {Fresh: true, ReadOnly: true},
		"Seeds":     {ReadOnly: true},
	} {
		_, err := communicator.New(config)
		wantError(t, err, communicator.ErrInvalid, words)
	}
	for name, value := range map[string]string{"BRAID_SEEDS": "nowhere", "WORLD_SIZE": "4", "BRAID_TRANSPORT": "pigeon"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			c, err := communicator.New(communicator.Config{Logger: quiet})
			if err == nil {
				err = c.Start(bg)
			}
			wantError(t, err, communicator.ErrInvalid, name, value)
		})
	}
}

func TestBadDeclarations(t *testing.T) {
	c, one := trainer(t, communicator.Config{}), []float32{1}
	dense(c, "taken", 1)
	failure := func(_ any, err error) error { return err }
	for words, err := range map[string]error{
		"already":          failure(c.Table("taken", sparse.Config{Dim: 1, Rule: sgd})),
		"variable name":    failure(c.Dense("", one, sgd)),
		"0 initial values": failure(c.Dense("w", nil, sgd)),
		"shape [2 3]":      failure(c.Dense("w", one, sgd, communicator.WithShape(2, 3))),
		"value 0 is NaN":   failure(c.Dense("w", []float32{float32(math.NaN())}, sgd)),
		"Rate":             failure(c.Dense("w", one, optim.SGD{})),
		`declare "w"`:      failure(c.Dense("w", one, nil)),
		"for tables":       failure(c.Dense("w", one, optim.RowAdagrad{Rate: 1})),
		"Dim":              failure(c.Table("t", sparse.Config{Rule: sgd})),
		"WithShape":        failure(c.Table("t", sparse.Config{Dim: 1, Rule: sgd}, communicator.WithShape(1))),
	} {
		wantError(t, err, communicator.ErrInvalid, words)
	}
}
