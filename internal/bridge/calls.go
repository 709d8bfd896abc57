package bridge

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/braid-ml/braid/internal/protocol"
)

// slice is the longest that a caller's thread waits in a call that it may leave.
const slice = 100 * time.Millisecond

// Call is work under way.
type Call struct {
	Done func() <-chan struct{}
	// Wait returns the outcome if it comes before ctx ends, and else any error.
	Wait func(ctx context.Context) error
	// Cancel hastens the end. It is nil if nothing can.
	Cancel func()
}

func (c *Call) ended() bool {
	select {
	case <-c.Done():
		return true
	default:
		return false
	}
}

// Leave returns the Pending error by which a caller comes back to c.
func (c *Call) Leave() error { return Pending{Call: Put(c)} }

// Begin waits for a slice, and then leaves.
func (c *Call) Begin() error {
	if ended, err := c.within(currentSlice()); ended {
		return err
	}
	return c.Leave()
}

func (c *Call) within(ctx context.Context) (ended bool, err error) {
	if err = c.Wait(ctx); err != nil && c.ended() {
		return true, c.Wait(context.Background()) // it may have ended just after ctx did
	}
	return err == nil, err
}

// Wait returns the outcome of a call, or Pending after a time. A negative one has no limit.
// Half a slice, which is what Python asks for, needs no timer and may last a whole one.
func Wait(handle int64, limit time.Duration) error {
	c, err := Get[*Call](handle, "a call under way")
	if err != nil {
		return err
	}
	ctx := context.Background()
	switch {
	case limit == 0 && !c.ended():
		return Pending{Call: handle}
	case limit == slice/2:
		ctx = currentSlice()
	case limit > 0:
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	return c.finish(ctx, handle)
}

func (c *Call) finish(ctx context.Context, handle int64) error {
	ended, err := c.within(ctx)
	if !ended {
		return Pending{handle, err}
	}
	objects.Delete(handle)
	return err
}

// Cancel ends a call and returns its outcome, or Pending if it cannot be ended.
func Cancel(handle int64) error {
	c, err := Get[*Call](handle, "a call under way")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if c.Cancel == nil {
		cancel()
	} else {
		c.Cancel()
	}
	return c.finish(ctx, handle)
}

// Go runs f on a goroutine of its own.
func Go(f func(context.Context) error) *Call {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	var outcome error
	go func() {
		defer cancel()
		defer close(done)
		outcome = Guard(func() error { return f(ctx) })
	}()
	return &Call{Done: func() <-chan struct{} { return done }, Cancel: cancel, Wait: func(ctx context.Context) error {
		select {
		case <-done:
			return outcome
		case <-ctx.Done():
			return ctx.Err()
		}
	}}
}

// Pace runs calls of one kind on the caller's thread while they are quick, which saves waking two threads.
type Pace struct{ slow atomic.Bool }

// Run is Go(f).Begin(). If its context ends, f must either have done nothing, or have used protocol.Pause.
func (p *Pace) Run(f func(context.Context) error) error {
	progress := new(protocol.Progress)
	if !p.slow.Load() {
		progress.Context = currentSlice()
		if err := f(progress); !errors.Is(err, context.DeadlineExceeded) || progress.Err() == nil {
			return err
		}
		p.slow.Store(true)
		return Go(func(ctx context.Context) error { return f(progress.Within(ctx)) }).Leave()
	}
	// A fetch that is cut short is sent again, so a slow link would carry each twice.
	return Go(func(ctx context.Context) error {
		defer func(start time.Time) { p.slow.Store(time.Since(start) > slice/10) }(time.Now())
		return f(ctx)
	}).Begin()
}

var sharedSlice atomic.Pointer[context.Context]

// currentSlice returns a context that ends in half a slice to a whole one. Calls share it, since a timer costs more than a small call.
func currentSlice() context.Context {
	if shared := sharedSlice.Load(); shared != nil {
		if end, _ := (*shared).Deadline(); time.Until(end) >= slice/2 {
			return *shared
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), slice)
	_ = cancel // no call owns it, and its deadline frees it
	sharedSlice.Store(&ctx)
	return ctx
}
