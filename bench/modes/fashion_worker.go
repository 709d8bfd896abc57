package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
)

const batchSize = 64

// variables are a network's arrays in the job.
type variables []*communicator.Dense

func (w *worker) declare(initial network, rule optim.Rule) (vs variables, err error) {
	for i, values := range initial {
		v, err := w.comm.Dense(arrayNames[i], values, rule)
		if err != nil {
			return nil, err
		}
		vs = append(vs, v)
	}
	return vs, nil
}

func (vs variables) pull(ctx context.Context, into network) error {
	for i, v := range vs {
		if err := v.Pull(ctx, into[i]); err != nil {
			return err
		}
	}
	return nil
}

// step is the training loop's body, the same in every mode.
func (w *worker) step(ctx context.Context, vs variables, values, grad network, compute func()) (err error) {
	if err := vs.pull(ctx, values); err != nil {
		return err
	}
	compute()
	for i, v := range vs {
		if w.pushPull {
			err = v.PushPull(ctx, grad[i], values[i])
		} else {
			err = v.Push(ctx, grad[i])
		}
		if err != nil {
			return err
		}
	}
	return w.comm.Step(ctx)
}

func (w *worker) trainFashion(ctx context.Context) (out outcome, err error) {
	images, err := mapImages(w.Images, "train")
	if err != nil {
		return out, err
	}
	random := rand.New(rand.NewPCG(uint64(w.Seed), 0)) // the same in every trainer
	values, grad := randomNetwork(random), zeroNetwork()
	vs, err := w.declare(values, optim.Adam{Rate: 0.001})
	if err != nil {
		return out, err
	}
	began, err := w.begin(ctx)
	if err != nil {
		return out, err
	}
	mark := func() {
		out.Seconds, out.Bytes = time.Since(began).Seconds(), w.bytes()
		if w.Curve {
			out.Curve = append(out.Curve, point{Seconds: out.Seconds, Bytes: out.Bytes})
		}
	}
	mark()
	for epoch := 0; epoch < w.Epochs && !out.Cut; epoch++ {
		random.Shuffle(len(images), func(i, j int) { images[i], images[j] = images[j], images[i] })
		share := images[len(images)*w.Part/w.Parts : len(images)*(w.Part+1)/w.Parts]
		for batch := range slices.Chunk(share, batchSize) {
			if out.Cut = w.Limit > 0 && time.Since(began) > w.Limit; out.Cut {
				break
			}
			if err := w.step(ctx, vs, values, grad, func() { values.gradient(batch, grad) }); err != nil {
				return out, err
			}
			out.Examples += int64(len(batch))
			mark()
		}
	}
	err = w.comm.Stop(ctx)
	mark()
	return out, err
}

// watchFashion reads the job's values at its second cue and, for a curve, ever more rarely until then.
// It scores them afterwards, so as to take no time from the trainers.
func (w *worker) watchFashion(ctx context.Context) (out outcome, err error) {
	images, err := mapImages(w.Images, "t10k")
	if err != nil {
		return out, err
	}
	vs, err := w.declare(network{}, nil)
	if err != nil {
		return out, err
	}
	began, err := w.begin(ctx)
	if err != nil {
		return out, err
	}
	var snapshots []network
	for last := false; !last; {
		var due <-chan time.Time
		if w.Curve {
			due = time.After(max(time.Since(began)/8, 100*time.Millisecond))
		}
		select {
		case <-due:
		case <-w.cues:
			last = true
		case <-ctx.Done():
			return out, ctx.Err()
		}
		values := zeroNetwork()
		if err := w.comm.Refresh(ctx); err != nil {
			return out, err
		}
		if err := vs.pull(ctx, values); err != nil {
			return out, err
		}
		snapshots, out.Curve = append(snapshots, values), append(out.Curve, point{Seconds: time.Since(began).Seconds()})
	}
	for i, values := range snapshots {
		out.Curve[i].Accuracy = values.accuracy(images)
	}
	return out, w.comm.Stop(ctx)
}
