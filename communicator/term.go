package communicator

import (
	"context"
	"errors"
	"slices"

	"github.com/braid-ml/braid/internal/session"
)

// term is the communicator's time in one session. Handles outlive it: each
// variable is registered again when it is first used in the next.
type term struct {
	*session.Session
	over chan struct{} // closed once there is a next term, or will be none
}

// registration is one try at binding a variable in one term.
type registration struct {
	term    *term
	alone   bool
	done    chan struct{}
	binding *session.Binding
	err     error
}

// current returns the term, waiting for the next if it has been fenced.
func (c *Communicator) current(ctx context.Context) (*term, error) {
	for {
		t := c.term.Load()
		switch {
		case c.life.Err() != nil:
			return nil, context.Cause(c.life)
		case t == nil:
			return nil, ErrNotStarted
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case t.Context().Err() == nil:
			return t, nil
		}
		select {
		case <-t.over:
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
		if err = op(t); err == nil {
			return nil
		}
		if cause := context.Cause(t.Context()); cause == nil || !errors.Is(err, cause) && !errors.Is(err, ErrFenced) {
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
	group := []*variable{v}
	if !alone {
		group = slices.DeleteFunc(slices.Clone(c.variables), func(v *variable) bool { return v.tried(t) != nil })
	}
	done := make(chan struct{})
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
