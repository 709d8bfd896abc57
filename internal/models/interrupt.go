package models

import (
	"context"
	"errors"

	"github.com/braid-ml/braid/communicator"
)

// Stopping reports whether the run has been interrupted.
func (r Run) Stopping() bool {
	select {
	case <-r.Interrupted:
		return true
	default:
		return false
	}
}

// UntilInterrupted runs work under a context that Ctrl-C ends, which is not an error.
func (r Run) UntilInterrupted(ctx context.Context, work func(context.Context) error) (done bool, err error) {
	if r.Stopping() {
		return false, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-r.Interrupted:
			cancel()
		case <-ctx.Done():
		}
	}()
	if err = work(ctx); errors.Is(err, context.Canceled) && r.Stopping() {
		return false, nil
	}
	return err == nil, err
}

// PastFence runs a call that flushes, and runs it again if all it had to say is that the trainer
// was once given up for lost. The chunks of the pushes that it lost then are trained again.
func (r Run) PastFence(call func() error) error {
	err := call()
	if errors.Is(err, communicator.ErrUnconfirmed) && !errors.Is(err, communicator.ErrRefused) && r.Comm.IsRunning() {
		r.Log.Warn("this trainer was out of the job for a while, so its chunks were leased again", "cause", err)
		return call()
	}
	return err
}
