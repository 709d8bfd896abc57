package cli

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/launch"
	"github.com/braid-ml/braid/internal/models"
)

const (
	// After an interrupt, a model has stopGrace to return before its context ends, since it may be
	// waiting for another part. Part 0 then waits flushGrace for the others to flush.
	stopGrace  = 2 * time.Second
	flushGrace = 5 * time.Second
)

// trainer is one part of a job, from joining it to leaving it.
type trainer struct {
	trainFlags
	model           models.Model
	launched        bool
	log, libraryLog *slog.Logger
	joined          func()
	show            func(launch.Progress)

	comm  *communicator.Communicator
	board *board

	mu     sync.Mutex
	latest launch.Progress
	shown  time.Time
}

// run trains this part. The end of interrupt cuts the training short, but not the flush or the
// save. There may be a result beside an error.
func (t *trainer) run(interrupt context.Context) (res *result, err error) {
	ctx := context.WithoutCancel(interrupt)
	t.comm, err = communicator.New(communicator.Config{
		Job: t.job, Seeds: t.cluster, Mode: communicator.Async{}, Fresh: t.fresh, MinTrainers: t.parts,
		Bind: t.bind, Advertise: t.advertise, Insecure: t.insecure, Timeout: t.timeout, Logger: t.libraryLog,
	})
	if err != nil {
		return nil, err
	}
	if err := t.comm.Start(interrupt); err != nil {
		if interrupt.Err() != nil {
			return nil, launch.ErrInterrupted
		}
		return nil, err
	}
	res, err = t.work(ctx, interrupt)
	if err != nil && t.launched {
		// The launcher ends the job. Leaving it first would let part 0 save a broken run.
		return res, err
	}
	if stopErr := t.comm.Stop(ctx); err == nil {
		err = stopErr
	}
	if l := ledgerOf(t.comm); res == nil && l.Accepted > 0 {
		t.log.Info("this trainer made " + l.String())
	}
	return res, err
}

func (t *trainer) work(ctx, interrupt context.Context) (*result, error) {
	job, err := t.comm.Job(ctx)
	switch {
	case err != nil:
		return nil, err
	case job.Resumed && t.fresh:
		return nil, invalid("--fresh cannot drop job %q while other trainers go on with it; stop them, or give all parts the same flag", job.Name)
	case job.Resumed && !t.resume:
		return nil, invalid("the cluster still holds job %q from an earlier run; pass --resume to go on from its values, --fresh to drop them, or another --job", job.Name)
	case !job.Resumed && t.resume:
		t.log.Warn("the cluster holds nothing to resume, so training starts from scratch", "job", job.Name)
	}
	t.board = newBoard(t.comm, job, t.part, t.parts)
	if err := t.board.claim(ctx); err != nil {
		return nil, err
	}
	t.joined()

	began := time.Now()
	run := models.Run{
		Comm: t.comm, Part: t.part, Parts: t.parts, Threads: t.threads, Epochs: t.epochs, Seed: t.seed,
		Out: t.out, Interrupted: interrupt.Done(), Progress: t.progress, Log: t.log,
	}
	own, err := t.train(ctx, interrupt, run)
	if err == nil && own.Interrupted && t.part == 0 {
		err = t.checkTrained(ctx, job.Step)
	}
	if err != nil {
		if !t.launched {
			t.board.fail(ctx, err)
		}
		return nil, err
	}
	if err := t.board.finish(ctx, own); err != nil {
		return nil, err
	}
	if t.part > 0 {
		return &result{tally: own, Seconds: secondsSince(began)}, nil
	}
	return t.conclude(ctx, interrupt, run, began)
}

// train runs the model, and flushes.
func (t *trainer) train(ctx, interrupt context.Context, run models.Run) (own tally, err error) {
	training, cancel := after(interrupt, stopGrace)
	watched := make(chan error, 1)
	go func() {
		watched <- t.board.watch(training)
		cancel()
	}()
	own.Examples, err = t.model.Train(training, run)
	if own.Interrupted = interrupt.Err() != nil; err == nil && !own.Interrupted {
		// The others wait until all parts are in, so one that had nothing to train must stay for that too.
		err = t.comm.Step(training)
		own.Interrupted = err != nil && interrupt.Err() != nil
	}
	cancel()
	if objection := <-watched; !errors.Is(objection, context.Canceled) && (err == nil || errors.Is(err, context.Canceled)) {
		err = objection
	} else if own.Interrupted && errors.Is(err, context.Canceled) {
		err = nil
	}
	if err == nil {
		err = t.comm.Flush(ctx)
	}
	if err == nil && !own.Interrupted {
		t.show(launch.Progress{Share: 1, Loss: t.latest.Loss})
	}
	own.Ledger = ledgerOf(t.comm)
	return own, err
}

// checkTrained keeps an early interrupt from replacing a good model with an untrained one.
func (t *trainer) checkTrained(ctx context.Context, firstStep uint64) error {
	job, err := t.comm.Job(ctx)
	if err == nil && job.Step == firstStep {
		return launch.ErrInterrupted
	}
	return err
}

// conclude is part 0's end: it waits for the others, adds up their work, and saves.
func (t *trainer) conclude(ctx, interrupt context.Context, run models.Run, began time.Time) (*result, error) {
	grace := flushGrace
	if t.launched {
		grace = t.timeout // they were all interrupted, so none is going to train on
	}
	waiting, cancel := after(interrupt, grace)
	defer cancel()
	err := t.comm.Barrier(waiting, "all parts to finish")
	gaveUp := err != nil && waiting.Err() != nil
	if err != nil && !gaveUp {
		return nil, err
	}
	res := &result{Seconds: secondsSince(began), Saved: t.out}
	missing, err := t.board.collect(ctx, res)
	if err != nil {
		return nil, err
	}
	if err := t.comm.Save(ctx, t.out); err != nil {
		return nil, err
	}
	report, err := t.model.Finish(ctx, run)
	if err != nil {
		return nil, err
	}
	res.TestAUC, res.TestLogLoss, res.Text = report.TestAUC, report.TestLogLoss, report.Text
	switch {
	case missing == "":
		return res, nil
	case gaveUp:
		res.Interrupted = true
		t.log.Warn("saved without waiting any longer: " + missing)
		return res, nil
	}
	return res, errors.New("the model is saved, but " + missing)
}

// progress passes on at most ten reports a second.
func (t *trainer) progress(done, total int64, loss float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.latest.Share = min(max(float64(done)/float64(max(total, 1)), 0), 1)
	if !math.IsNaN(loss) && !math.IsInf(loss, 0) {
		t.latest.Loss = loss
	}
	if now := time.Now(); now.Sub(t.shown) >= 100*time.Millisecond {
		t.shown = now
		t.show(t.latest)
	}
}

// after returns a context that ends some time after parent does.
func after(parent context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	context.AfterFunc(parent, func() { time.AfterFunc(grace, cancel) })
	return ctx, cancel
}

func secondsSince(t time.Time) float64 { return float64(time.Since(t).Microseconds()) / 1e6 }
