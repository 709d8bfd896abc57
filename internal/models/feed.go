package models

import (
	"context"
	"fmt"
	"iter"
	"sync/atomic"

	"github.com/braid-ml/braid/communicator"
)

// Feed leases a trainer the chunks of all epochs. They come in bands of one for each of Run.Parts,
// which that many trainers of equal speed go through side by side.
type Feed struct {
	// Start is the job's progress when this trainer came.
	Start communicator.DataProgress
	// Alone says that all chunks were done by then, and that the other parts have not come back.
	// Nothing that waits for them may be called: no lease, step or barrier.
	Alone bool

	run      Run
	plan     plan
	data     *communicator.Data
	bands    int
	band     int    // the furthest that the job is known to be in
	reserved *Chunk // leased, and not yet yielded
}

// Chunk is a leased chunk. It is done once every hold on it has been dropped; it starts with one.
type Chunk struct {
	Number int
	feed   *Feed
	band   int
	holds  atomic.Int64
}

// newFeed opens a plan's chunks, and leases the first if one is free, which waits until all parts have joined.
func newFeed(ctx context.Context, run Run, p plan, chunks int) (f *Feed, err error) {
	f = &Feed{run: run, plan: p, bands: (chunks + run.Parts - 1) / run.Parts}
	if f.data, err = run.Comm.Data(fmt.Sprint("train/", p.Number), chunks); err != nil {
		return nil, err
	}
	if f.Start, err = f.data.Progress(ctx); err != nil {
		return nil, err
	}
	f.band = f.Start.Done / run.Parts
	if f.Start.Done == f.Start.Chunks {
		return f, f.awaitParts(ctx)
	}
	f.reserved, err = f.take(f.data.TryLease(ctx))
	return f, err
}

// awaitParts is for a run whose data is done and whose model is not saved. Parts that have finished may never
// come back. But if all were started again, one that came after the save would wait for the next run.
func (f *Feed) awaitParts(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, f.run.Patience)
	defer cancel()
	_, _, err := f.data.TryLease(limited)
	if f.Alone = err != nil && limited.Err() != nil && ctx.Err() == nil; f.Alone {
		f.run.Log.Info(fmt.Sprintf("all the data was done in an earlier run, so this part ends without those that have not come back in %v", f.run.Patience))
		return nil
	}
	return err
}

func (f *Feed) take(number int, ok bool, err error) (*Chunk, error) {
	if !ok || err != nil {
		return nil, err
	}
	f.band = max(f.band, number/f.run.Parts)
	c := &Chunk{Number: number, feed: f, band: f.band}
	c.Hold(1)
	return c, nil
}

// Each calls train with the chunks that are free, and again whenever another trainer's come back,
// until all are done or the run is interrupted. Only then may train leave one unfinished,
// which goes back when this trainer leaves the job.
func (f *Feed) Each(ctx context.Context, train func(chunks iter.Seq2[*Chunk, error]) error) error {
	for !f.run.Stopping() {
		if f.reserved == nil {
			_, err := f.run.UntilInterrupted(ctx, func(ctx context.Context) error {
				return f.run.PastFence(func() (err error) {
					f.reserved, err = f.take(f.data.Lease(ctx))
					return err
				})
			})
			if f.reserved == nil {
				return err
			}
		}
		if err := train(f.free(ctx)); err != nil {
			return err
		}
	}
	return nil
}

func (f *Feed) free(ctx context.Context) iter.Seq2[*Chunk, error] {
	return func(yield func(*Chunk, error) bool) {
		c, err := f.reserved, error(nil)
		for f.reserved = nil; c != nil && yield(c, nil) && !f.run.Stopping(); {
			if c, err = f.take(f.data.TryLease(ctx)); err != nil {
				yield(nil, err)
			}
		}
	}
}

// Progress is that of the whole job.
func (f *Feed) Progress(ctx context.Context) (communicator.DataProgress, error) {
	return f.data.Progress(ctx)
}

// Conclude returns the job's progress. If all is done, it notes that a resumed job is to begin new epochs.
func (f *Feed) Conclude(ctx context.Context) (communicator.DataProgress, error) {
	progress, err := f.data.Progress(ctx)
	if err != nil || progress.Done < progress.Chunks {
		return progress, err
	}
	f.plan.Closed = true
	return progress, f.plan.publish(ctx, f.run)
}

// At returns how far the job is, from 0 to 1, when a trainer is a share of the way through the
// chunk. One that came back from a lost trainer counts as part of the band in which it came back.
func (c *Chunk) At(share float64) float64 { return (float64(c.band) + share) / float64(c.feed.bands) }

// Hold notes n more things of the chunk to push.
func (c *Chunk) Hold(n int) { c.holds.Add(int64(n)) }

// Drop ends one hold. It is safe from any goroutine.
func (c *Chunk) Drop(ctx context.Context) error {
	if c.holds.Add(-1) > 0 {
		return nil
	}
	return c.feed.data.Done(ctx, c.Number)
}
