package communicator

import (
	"context"
	"errors"
)

// transition asks keep to suspend or to resume.
type transition struct {
	ctx     context.Context
	suspend bool
	result  chan error
}

// Suspend flushes, gives back unfinished chunks and leaves the job, so that nobody waits for this trainer.
// It gives a round that holds finished chunks up to 2 s to close, as Stop does, and else gives those back too.
// The process may then be frozen for any time. Until Resume, calls give ErrSuspended, as do those
// that were waiting. If ctx ends during the flush, the trainer is suspended all the same, and the
// error says how many pushes are Unconfirmed. It is safe to repeat, and touches attached values.
func (c *Communicator) Suspend(ctx context.Context) error {
	defer timed().end(calls, "suspend")
	return wrap("suspend", c.request(ctx, true))
}

// Resume joins the same job again, at its current step and values, with all handles intact.
// After an error the trainer is still suspended, and may try again, unless the job was dropped.
// It is safe to repeat, and sets attached values.
func (c *Communicator) Resume(ctx context.Context) error {
	defer timed().end(calls, "resume")
	return wrap("resume", c.request(ctx, false))
}

func (c *Communicator) request(ctx context.Context, suspend bool) error {
	if _, err := c.latest(); err != nil && !errors.Is(err, ErrSuspended) {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	r := transition{ctx, suspend, make(chan error, 1)}
	select {
	case c.transitions <- r:
		return <-r.result // it obeys ctx, and may write attached values until then
	case <-ctx.Done():
		return ctx.Err()
	case <-c.life.Done():
		return context.Cause(c.life)
	}
}

// transit makes a transition, and returns the term after it.
func (c *Communicator) transit(t *term, r transition) *term {
	var err error
	switch {
	case r.suspend == t.isSuspended():
	case r.suspend:
		err = c.suspend(r.ctx, t)
	default:
		t, err = c.resume(r.ctx, t)
	}
	r.result <- err
	return t
}

func (c *Communicator) suspend(ctx context.Context, t *term) error {
	close(t.suspended)
	// A Stop that comes meanwhile bounds the flush too.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-c.life.Done():
		case <-ctx.Done():
			return
		}
		select {
		case <-c.lastContext(t).Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	cause, failure := c.drain(ctx, t, ErrSuspended)
	t.Close(ctx, cause)
	if ended := context.Cause(t.Context()); !errors.Is(ended, ErrSuspended) && !errors.Is(ended, ErrFenced) {
		c.end(ended)
		failure = ended
	}
	return c.news(failure)
}

func (c *Communicator) resume(ctx context.Context, t *term) (*term, error) {
	ctx, cancel := c.whileAlive(ctx)
	defer cancel()
	for {
		next, err := c.open(ctx, t.Config, false)
		if err == nil {
			if err = c.bindAll(ctx, next); err == nil {
				next.resumes = t.resumes + 1
				c.succeed(t, next)
				return next, nil
			}
			next.Close(ctx, err)
		}
		if errors.Is(err, ErrDropped) {
			c.end(err)
		}
		if c.life.Err() != nil {
			return t, context.Cause(c.life)
		}
		if !errors.Is(err, ErrFenced) {
			return t, err
		}
	}
}

// bindAll fetches every variable. One that clashes with the job's says so when it is used.
func (c *Communicator) bindAll(ctx context.Context, t *term) error {
	if err := c.bindPaced(ctx, t); err != nil && !errors.Is(err, ErrMismatch) {
		return err
	}
	for _, v := range c.declared() {
		if _, err := v.bind(ctx, t); err != nil && !errors.Is(err, ErrMismatch) {
			return err
		}
	}
	return nil
}
