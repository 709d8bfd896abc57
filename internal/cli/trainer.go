package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/launch"
	"github.com/braid-ml/braid/internal/models"
	"github.com/braid-ml/braid/internal/status"
)

const (
	// After an interrupt, a model has stopGrace to return before its context ends, since it may be
	// waiting for another part. Part 0 then waits flushGrace for the others to flush.
	stopGrace  = 2 * time.Second
	flushGrace = 5 * time.Second
)

const nothingToResume = "there is nothing to resume, so training starts from scratch"

// trainer is one part of a job, from joining it to leaving it.
type trainer struct {
	trainFlags
	model           models.Model
	child           *launch.Child // nil without a launcher
	log, libraryLog *slog.Logger
	joined          func()
	show            func(launch.Progress)

	comm  *communicator.Communicator
	board *board
	feed  *models.Feed // nil until training has begun

	mu     sync.Mutex
	latest launch.Progress
	shown  time.Time
	lossy  bool // whether the model has had a loss; until then, NaN means none
}

// run trains this part. The end of interrupt cuts the training short, but not the flush or the
// save. There may be a result beside an error.
func (t *trainer) run(interrupt context.Context) (res *result, err error) {
	ctx := context.WithoutCancel(interrupt)
	config := t.config(t.cluster, t.libraryLog)
	config.Job, config.Mode, config.CacheBytes, config.Fresh, config.MinTrainers = t.job, t.mode, t.cacheMB<<20, t.fresh, t.parts
	config.Checkpoints, config.HTTP = communicator.Checkpoints(t.checkpoints), t.http
	t.comm, err = communicator.New(config)
	if err != nil {
		return nil, err
	}
	if t.parts > 0 {
		status.ReporterOf(t.comm).Label(fmt.Sprint("part ", t.part))
	}
	if err := t.start(interrupt); err != nil {
		_ = t.comm.Stop(ctx) // nothing was pushed
		if interrupt.Err() != nil {
			return nil, launch.ErrInterrupted
		}
		return nil, err
	}
	res, err = t.work(ctx, interrupt)
	if err != nil && t.child != nil {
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

// start joins the job. It restores an embedded shard, and waits until a launcher's cluster can lose a shard.
func (t *trainer) start(ctx context.Context) error {
	err := t.comm.Start(ctx)
	switch saved := t.checkpoints.of(t.job); {
	case err != nil:
	case len(t.cluster) == 0 && t.resume && saved != "":
		err = t.comm.Restore(ctx, saved)
	case t.replicas > 1:
		_, err = awaitSettled(ctx, t.comm.Status, max(t.shards, 3), 20*time.Millisecond, t.timeout)
	}
	return err
}

// checkResumed refuses a job whose past is not what the flags say.
func (t *trainer) checkResumed(job communicator.JobInfo) error {
	switch {
	case t.child != nil:
	case job.Resumed && t.fresh:
		return invalid("--fresh cannot drop job %q while other trainers go on with it; stop them, or give all parts the same flag", job.Name)
	case job.Resumed && !t.resume:
		return invalid("the cluster still holds job %q from an earlier run; pass --resume to go on from its values, --fresh to drop them, or another --job", job.Name)
	case job.Resumed || !t.resume || len(job.Variables) > 0:
	case t.checkpoints.of(t.job) != "":
		return invalid(`the cluster does not hold job %q; to go on from its checkpoints, start a shard with "braid shard --restore %s"`, job.Name, t.checkpoints.Dir)
	default:
		t.log.Warn(nothingToResume, "job", job.Name)
	}
	return nil
}

func (t *trainer) work(ctx, interrupt context.Context) (*result, error) {
	job, err := t.comm.Job(ctx)
	if err == nil {
		err = t.checkResumed(job)
	}
	if err != nil {
		return nil, err
	}
	t.board = newBoard(t.comm, job, t.part, t.parts, t.agreed)
	if err := t.board.claim(ctx, t.child != nil); err != nil {
		return nil, err
	}
	if err := t.board.checkMode(ctx); err != nil {
		t.board.fail(ctx, err)
		return nil, err
	}
	t.joined()

	began := time.Now()
	run := models.Run{
		Comm: t.comm, Part: t.part, Parts: t.parts, Threads: t.threads, Epochs: t.epochs, Seed: t.seed,
		EpochsGiven: t.epochsGiven, Mode: t.mode, Compression: t.compression, Present: func() int { return int(t.board.present.Load()) },
		Patience: t.timeout, Out: t.out, Interrupted: interrupt.Done(), Progress: t.progress, Log: t.log,
	}
	own, err := t.train(ctx, interrupt, &run)
	if err == nil && own.Interrupted && t.part == 0 && t.child == nil {
		err = t.checkTrained(ctx, job.Step)
	}
	if err != nil {
		if t.child == nil {
			t.board.fail(ctx, err)
		}
		return nil, err
	}
	if err := t.board.finish(ctx, own, status.ReporterOf(t.comm).Report(ctx, true)); err != nil {
		return nil, err
	}
	if t.child != nil {
		if err = t.standBy(ctx); err == nil && own.Interrupted {
			err = t.checkTrained(ctx, job.Step)
		}
		if err != nil {
			return nil, err
		}
	} else if t.part > 0 {
		res := &result{tally: own, Seconds: secondsSince(began)}
		if t.feed == nil {
			return res, nil
		}
		progress, err := t.feed.Progress(ctx)
		res.coverage = coverage{progress.Chunks, progress.Done, progress.Repeated}
		return res, err
	}
	return t.conclude(ctx, interrupt, run, began)
}

// standBy returns once the launcher wants this trainer to save the model. Until then it is out of the job.
func (t *trainer) standBy(ctx context.Context) error {
	select {
	case <-t.child.Saves():
		return nil
	default:
	}
	if err := t.comm.Suspend(ctx); err != nil {
		return err
	}
	<-t.child.Saves() // or the launcher ends this process
	return t.comm.Resume(ctx)
}

// train runs the model, and flushes.
func (t *trainer) train(ctx, interrupt context.Context, run *models.Run) (own tally, err error) {
	training, cancel := after(interrupt, stopGrace)
	watched := make(chan error, 1)
	var begun atomic.Bool
	go func() {
		watched <- t.board.watch(training, &begun)
		cancel()
	}()
	ready, err := run.UntilInterrupted(training, func(ctx context.Context) error { return t.open(ctx, run) })
	if begun.Store(true); ready && !t.feed.Alone {
		own.Examples, err = t.model.Train(training, *run, t.feed)
	}
	own.Interrupted = interrupt.Err() != nil
	cancel()
	if objection := <-watched; !errors.Is(objection, context.Canceled) && (err == nil || errors.Is(err, context.Canceled)) {
		err = objection
	} else if own.Interrupted && errors.Is(err, context.Canceled) {
		err = nil
	}
	if err == nil && ready && !t.feed.Alone {
		err = run.PastFence(func() error { return t.comm.Flush(ctx) })
	}
	if err == nil && !own.Interrupted {
		t.show(launch.Progress{Share: 1, Loss: t.latest.Loss})
	}
	own.measure(t.comm)
	return own, err
}

// open reads the data, and waits for the other parts.
func (t *trainer) open(ctx context.Context, run *models.Run) error {
	feed, err := models.Open(ctx, t.model, run)
	if err != nil {
		return err
	}
	if t.feed = feed; t.child != nil {
		t.child.Training()
	}
	if start := feed.Start; t.part == 0 && t.resume && start.Done > 0 {
		t.log.Info(fmt.Sprintf("going on with %d of %d chunks of data done", start.Done, start.Chunks))
	}
	_, err = t.board.count(ctx)
	return err
}

// checkTrained keeps an early interrupt from replacing a good model with an untrained one.
func (t *trainer) checkTrained(ctx context.Context, firstStep uint64) error {
	job, err := t.comm.Job(ctx)
	if err == nil && (job.Step == firstStep || t.feed == nil) {
		return launch.ErrInterrupted
	}
	return err
}

// conclude is the end of the trainer that saves: it waits for the others, adds up their work, and saves.
func (t *trainer) conclude(ctx, interrupt context.Context, run models.Run, began time.Time) (*result, error) {
	grace := flushGrace
	if t.child != nil {
		grace = t.timeout // they were all interrupted, so none is going to train on
	}
	waiting, cancel := after(interrupt, grace)
	defer cancel()
	var err error
	if !t.feed.Alone {
		err = t.comm.Barrier(waiting, "all parts to finish")
	}
	gaveUp := err != nil && waiting.Err() != nil
	if err != nil && !gaveUp {
		return nil, err
	}
	res := &result{Seconds: secondsSince(began), Saved: t.out}
	reports, missing, err := t.board.collect(ctx, res)
	if err != nil {
		return nil, err
	}
	progress, err := t.feed.Conclude(ctx)
	if err != nil {
		return nil, err
	}
	res.coverage, res.Interrupted = coverage{progress.Chunks, progress.Done, progress.Repeated}, progress.Done < progress.Chunks
	if err := t.comm.Save(ctx, t.out); err != nil {
		return nil, err
	}
	report, err := t.model.Finish(ctx, run)
	if err != nil {
		return nil, err
	}
	res.TestAUC, res.TestLogLoss, res.Text = report.TestAUC, report.TestLogLoss, report.Text
	t.savePage(ctx, res, reports)
	switch {
	case missing == "":
	case t.feed.Alone: // they finished in the earlier run
		res.MissingParts = nil
	case gaveUp:
		t.log.Warn("saved without waiting any longer: " + missing)
	default:
		t.log.Warn(missing + "; its data went to the others, and the counts lack its work")
	}
	return res, nil
}

// progress passes on at most ten reports a second.
func (t *trainer) progress(done, total int64, loss float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.latest.Share = min(max(float64(done)/float64(max(total, 1)), 0), 1)
	if !math.IsNaN(loss) && !math.IsInf(loss, 0) {
		t.latest.Loss, t.lossy = loss, true
	}
	if t.lossy {
		_ = t.comm.Report("loss", loss) // it refuses only names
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
