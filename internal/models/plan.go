package models

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/protocol"
)

const planBlob = "train/plan"

// plan is what fixes the meaning of a chunk's number. Part 0 publishes it, and checkpoints keep it.
type plan struct {
	Run    uint64 `json:"run"`    // the last that took it up
	Number int    `json:"number"` // of the job's plans, each of which has its own chunks
	Epochs int    `json:"epochs"`
	Parts  int    `json:"parts"`
	Size   Size   `json:"size"`
	Closed bool   `json:"closed"` // all its chunks were done when the model was saved
}

func (p plan) publish(ctx context.Context, run Run) error {
	data, _ := json.Marshal(p) // cannot fail
	return run.Comm.Publish(ctx, planBlob, data)
}

func readPlan(ctx context.Context, run Run) (p plan, err error) {
	data, err := run.Comm.Await(ctx, planBlob)
	if err == nil && (json.Unmarshal(data, &p) != nil || p.Epochs < 1 || p.Parts < 1) {
		err = protocol.Errorf(protocol.ErrMismatch, "the job's %s is damaged; pass --fresh to drop the job", planBlob)
	}
	return p, err
}

// Open readies a model for Train, and returns its feed. It sets run.Epochs and run.Parts to those of the job.
func Open(ctx context.Context, model Model, run *Run) (*Feed, error) {
	size, err := model.Prepare(ctx, *run)
	if err != nil {
		return nil, err
	}
	job, err := run.Comm.Job(ctx)
	if err != nil {
		return nil, err
	}
	agree := awaitPlan
	if run.Part == 0 {
		agree = makePlan
	}
	p, err := agree(ctx, *run, job, size)
	switch {
	case err != nil:
		return nil, err
	case p.Size != size:
		return nil, protocol.Errorf(protocol.ErrInvalid, "this trainer found %v, but job %q trains on %v; give every part the same DATA", size, job.Name, p.Size)
	case p.Epochs != run.Epochs && run.EpochsGiven:
		run.Log.Warn(fmt.Sprintf("--epochs %d is ignored: the run under way has %d", run.Epochs, p.Epochs))
	}
	run.Epochs, run.Parts = p.Epochs, p.Parts
	chunks, err := model.Load(ctx, *run)
	if err != nil {
		return nil, err
	}
	return newFeed(ctx, *run, p, chunks)
}

// makePlan goes on with the job's plan if that is unfinished and fits, and else begins the next.
func makePlan(ctx context.Context, run Run, job communicator.JobInfo, size Size) (plan, error) {
	p := plan{Epochs: run.Epochs, Parts: run.Parts, Size: size}
	if slices.Contains(job.Published, planBlob) {
		old, err := readPlan(ctx, run)
		if err != nil || old.Run == job.Run {
			return old, err
		}
		switch p.Number = old.Number + 1; {
		case old.Closed:
			run.Log.Info(fmt.Sprintf("the earlier run was complete, so this one adds --epochs %d", run.Epochs))
		case old.Size != size:
			run.Log.Warn(fmt.Sprintf("the unfinished run had %v, and this one has %v, so it starts at the beginning of the data", old.Size, size))
		case old.Epochs != run.Epochs && run.EpochsGiven:
			run.Log.Warn(fmt.Sprintf("the unfinished run had --epochs %d, and this one has %d, so it starts at the beginning of the data", old.Epochs, run.Epochs))
		default:
			p = old
		}
	}
	p.Run = job.Run
	return p, p.publish(ctx, run)
}

// awaitPlan waits until part 0 has replaced the plan of any earlier run.
func awaitPlan(ctx context.Context, run Run, job communicator.JobInfo, _ Size) (plan, error) {
	remind := time.NewTimer(5 * time.Second)
	defer remind.Stop()
	for {
		if p, err := readPlan(ctx, run); err != nil || p.Run == job.Run {
			return p, err
		}
		select {
		case <-remind.C:
			run.Log.Warn("waiting for part 0 to begin a run, since the last one is over; start it too, or stop this part", "job", job.Name)
			remind.Reset(time.Minute)
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return plan{}, ctx.Err()
		}
	}
}
