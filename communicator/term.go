package communicator

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/braid-ml/braid/internal/session"
)

// term is the communicator's time in one session. Handles outlive it: each
// variable is registered again when it is first used in the next.
type term struct {
	*session.Session
	leases      *session.Leases
	resumes     int           // how many came before it
	stepsBefore uint64        // how many steps the trainer had made by then
	adopted     atomic.Bool   // whether attached values have been set to the job's
	suspended   chan struct{} // closed when Suspend begins
	over        chan struct{} // closed once there is a next term, or will be none
}

func (t *term) isSuspended() bool {
	select {
	case <-t.suspended:
		return true
	default:
		return false
	}
}

// interrupted reports whether err comes of the term's end, and so may not hold in the next.
func (t *term) interrupted(err error) bool {
	if cause := context.Cause(t.Context()); cause != nil && (errors.Is(err, cause) || errors.Is(err, ErrFenced)) {
		return true
	}
	return t.isSuspended() && errors.Is(err, ErrStopped)
}

// registration is one try at binding a variable in one term.
type registration struct {
	term    *term
	alone   bool
	done    chan struct{}
	binding *session.Binding
	err     error
}

// latest returns the term, which may have been fenced, unless the communicator takes no calls.
func (c *Communicator) latest() (*term, error) {
	switch t := c.term.Load(); {
	case c.life.Err() != nil:
		return nil, context.Cause(c.life)
	case t == nil:
		return nil, ErrNotStarted
	case t.isSuspended():
		return nil, ErrSuspended
	default:
		return t, nil
	}
}

// current returns the term, waiting for the next if it has been fenced.
func (c *Communicator) current(ctx context.Context) (*term, error) {
	for {
		t, err := c.latest()
		switch {
		case err != nil:
			return nil, err
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case t.Context().Err() == nil:
			return t, nil
		}
		select {
		case <-t.over:
		case <-t.suspended:
		case <-ctx.Done():
		}
	}
}

// do runs op, and runs it again in the next term each time it is fenced.
func (c *Communicator) do(ctx context.Context, op func(*term) error) error {
	for {
		t, err := c.current(ctx)
		if err != nil {
			return err
		}
		if err = op(t); err == nil || !t.interrupted(err) {
			return err
		}
	}
}

// tried returns the variable's latest registration if that is in t, and else nil.
func (v *variable) tried(t *term) *registration {
	if r := v.registration.Load(); r != nil && r.term == t {
		return r
	}
	return nil
}

// bind returns the variable's binding in a term, registering it if need be.
func (v *variable) bind(ctx context.Context, t *term) (*session.Binding, error) {
	for {
		r := v.tried(t)
		if r == nil {
			r = v.c.register(t, v, v.c.config.ReadOnly)
		}
		if err := r.wait(ctx); err != nil {
			return nil, err
		}
		if r.err == nil || r.alone || t.Context().Err() != nil {
			return r.binding, r.err
		}
		v.c.register(t, v, true) // the fault may be another variable's
	}
}

func (r *registration) wait(ctx context.Context) error {
	select {
	case <-r.done:
		return nil
	default:
	}
	select {
	case <-r.done:
		return nil
	case <-ctx.Done():
		return r.term.Explain(ctx.Err())
	}
}

// register starts to bind v and, unless alone, every other variable not yet tried in this term.
func (c *Communicator) register(t *term, v *variable, alone bool) *registration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := v.tried(t); r != nil && (!alone || r.alone) {
		return r
	}
	done := make(chan struct{})
	if cause := context.Cause(t.Context()); cause != nil { // a late caller must not undo the next term's registration
		close(done)
		return &registration{term: t, done: done, err: cause}
	}
	group := []*variable{v}
	if !alone {
		group = slices.DeleteFunc(slices.Clone(c.variables), func(v *variable) bool { return v.tried(t) != nil })
	}
	declarations, registrations := make([]session.Declaration, len(group)), make([]*registration, len(group))
	for i, v := range group {
		declarations[i] = v.declaration()
		registrations[i] = &registration{term: t, alone: len(group) == 1, done: done}
		v.registration.Store(registrations[i])
	}
	go func() {
		defer close(done)
		bindings, err := t.Declare(declarations)
		for i, r := range registrations {
			if r.err = err; err == nil {
				r.binding = bindings[i]
				group[i].learn(r.binding)
			}
		}
	}()
	return v.registration.Load()
}

// registerAll binds all variables together or, if one is at fault, none.
func (c *Communicator) registerAll(ctx context.Context, t *term) error {
	for _, v := range c.declared() {
		r := c.register(t, v, false)
		if err := r.wait(ctx); err != nil {
			return err
		}
		if r.err != nil {
			return r.err
		}
	}
	return nil
}

func (c *Communicator) declared() []*variable {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.variables
}
