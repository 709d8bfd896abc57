package communicator

import (
	"context"
	"errors"
	"fmt"

	"github.com/braid-ml/braid/internal/lease"
	"github.com/braid-ml/braid/internal/merge"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/session"
)

func wrap(op string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", op, err)
}

// write is do for operations that change the job.
func (c *Communicator) write(ctx context.Context, op func(*term) error) error {
	if c.config.ReadOnly {
		return ErrReadOnly
	}
	return c.do(ctx, op)
}

// Step ends one local step. Schedules and the ages of rows count the job's steps,
// which are those of the trainer furthest ahead. It reports, once, any pushes
// that a shard has refused.
//
// Modes act here: Step starts exchanges, lets what others did land, and waits for
// rounds. If ctx ends during that wait, the step still counts, and the next Step
// begins by finishing the wait. Each call counts as one, from any goroutine;
// Sync, HalfAsync and DiLoCo refuse concurrent calls.
func (c *Communicator) Step(ctx context.Context) error {
	defer timed().end(calls, "step")
	p := c.paced.Load()
	if p != nil && p.rounds != nil {
		if c.stepping.Swap(true) {
			return invalid("step: another Step is under way, and %q is in mode %s, whose rounds need them one at a time; "+
				"call Step once for all goroutines", p.rounds.name, protocol.ModeName(p.rounds.pace))
		}
		defer c.stepping.Store(false)
	}
	return wrap("step", c.write(ctx, func(t *term) error {
		if err := c.gather(ctx, t.Session); err != nil {
			return err
		}
		if p == nil {
			t.Step.Add(1)
		} else if err := c.bindPaced(ctx, t); err != nil {
			return err
		} else if err := p.advance(ctx, t); err != nil {
			return err
		}
		c.steps.Add(1)
		return c.ledger.Refusals()
	}))
}

// gatherFor keeps a round that a variable makes outside Step from closing before MinTrainers is met.
func (c *Communicator) gatherFor(ctx context.Context, b *session.Binding) error {
	if b.Local != nil || !protocol.Rounds(b.Batch.Mode) {
		return nil
	}
	return c.gather(ctx, b.Session)
}

func (c *Communicator) gather(ctx context.Context, t *session.Session) error {
	if c.config.MinTrainers <= 1 || c.gathered.Load() {
		return nil
	}
	defer timed().end(waits, "MinTrainers")
	err := t.Gather(ctx, c.config.MinTrainers)
	if err == nil {
		c.gathered.Store(true)
	}
	return err
}

// Flush waits until all that was pushed so far is applied; the next Pull shows it,
// and what other trainers had flushed. It reports, once, any pushes that were
// refused by a shard or left unconfirmed. Under Sync and HalfAsync, pushes
// since the last Step make a round of their own, which waits for other trainers.
func (c *Communicator) Flush(ctx context.Context) error {
	defer timed().end(calls, "flush")
	return wrap("flush", c.flush(ctx, merge.Send|merge.Fetch|merge.Exact|merge.Lazy))
}

// Refresh makes the next Pull of every variable show what the shards hold now. It sends
// nothing that the mode or the compression would not, and keeps local movement.
// Under DiLoCo, a fragment whose round is open shows nothing new until that closes.
func (c *Communicator) Refresh(ctx context.Context) error {
	defer timed().end(calls, "refresh")
	return wrap("refresh", c.refresh(ctx))
}

func (c *Communicator) refresh(ctx context.Context) error {
	return c.exchange(ctx, merge.Fetch|merge.Exact)
}

// exchange has every variable send, fetch or both, and waits for that.
func (c *Communicator) exchange(ctx context.Context, want merge.Want) error {
	err := c.do(ctx, func(t *term) error {
		if err := c.bindPaced(ctx, t); err != nil && !errors.Is(err, ErrMismatch) {
			return err
		}
		if want&merge.Send != 0 && t.Pending() {
			if err := c.gather(ctx, t.Session); err != nil {
				return err
			}
		}
		if err := t.Flush(ctx, want); err != nil {
			return err
		}
		return t.leases.Report(ctx)
	})
	if want&merge.Fetch != 0 {
		for _, v := range c.declared() {
			if v.snapshot.Load() == nil && !protocol.Local(v.pace) { // a cache keeps itself current
				v.prefetched.discard()
			}
		}
	}
	return err
}

// flush is exchange, and then reports the pushes that were not applied.
func (c *Communicator) flush(ctx context.Context, want merge.Want) error {
	if err := c.exchange(ctx, want); err != nil {
		return err
	}
	return c.ledger.News()
}

// Barrier flushes, then waits until every trainer still in the job has called
// Barrier with this name. The next Pull shows all that they pushed before.
// A trainer that joined late is let through a barrier that the others have left behind.
// A name may be used again. If the flush fails, the trainer has not arrived.
func (c *Communicator) Barrier(ctx context.Context, name string) error {
	defer timed().endFor("barrier", name)
	err := c.ordered(ctx, protocol.CheckName("barrier", name), func(t *term) error {
		if err := c.gather(ctx, t.Session); err != nil {
			return err
		}
		defer timed().end(waits, "barrier")
		return t.Barrier(ctx, name)
	})
	if err == nil {
		err = c.refresh(ctx)
	}
	return wrap(fmt.Sprintf("barrier %q", name), err)
}

// ordered runs a named operation after the caller's earlier pushes, unless its name is bad.
func (c *Communicator) ordered(ctx context.Context, badName error, op func(*term) error) error {
	if badName != nil {
		return badName
	}
	if err := c.flush(ctx, merge.Send); err != nil {
		return err
	}
	return c.write(ctx, op)
}

func checkBlob(name string) error {
	if lease.Reserved(name) || name == "braid/origin" {
		return invalid("braid keeps that name for its checkpoints; choose one that does not begin with \"braid/\"")
	}
	return protocol.CheckName("blob", name)
}

// Publish flushes, then shares up to 256 MiB under a name, such as a vocabulary or
// a stream offset. It replaces what the name held. Checkpoints keep it.
func (c *Communicator) Publish(ctx context.Context, name string, data []byte) error {
	defer timed().endFor("publish", name)
	return wrap(fmt.Sprintf("publish %q", name), c.ordered(ctx, checkBlob(name), func(t *term) error { return t.Publish(ctx, name, data) }))
}

// Await returns what was last published under a name, waiting until something is.
// It refreshes, so the next Pull shows all that the publisher had pushed before.
func (c *Communicator) Await(ctx context.Context, name string) (data []byte, err error) {
	defer timed().endFor("await", name)
	if err = checkBlob(name); err == nil {
		err = c.do(ctx, func(t *term) (err error) {
			data, err = t.Await(ctx, name)
			return err
		})
	}
	if err == nil {
		err = c.refresh(ctx)
	}
	return data, wrap(fmt.Sprintf("await %q", name), err)
}
