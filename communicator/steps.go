package communicator

import (
	"context"
	"fmt"

	"github.com/braid-ml/braid/internal/protocol"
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
func (c *Communicator) Step(ctx context.Context) error {
	return wrap("step", c.write(ctx, func(t *term) error {
		if err := c.gather(ctx, t); err != nil {
			return err
		}
		t.Step.Add(1)
		return c.ledger.Refusals()
	}))
}

func (c *Communicator) gather(ctx context.Context, t *term) error {
	if c.config.MinTrainers <= 1 || c.gathered.Load() {
		return nil
	}
	err := t.Gather(ctx, c.config.MinTrainers)
	if err == nil {
		c.gathered.Store(true)
	}
	return err
}

// Flush waits until all that was pushed so far is applied; the next Pull shows it,
// and what other trainers had flushed. It reports, once, any pushes that were
// refused by a shard or left unconfirmed.
func (c *Communicator) Flush(ctx context.Context) error {
	return wrap("flush", c.flush(ctx, c.refresh))
}

// Refresh makes the next Pull of every variable show what the shards hold now.
func (c *Communicator) Refresh(ctx context.Context) error { return wrap("refresh", c.refresh(ctx)) }

func (c *Communicator) refresh(ctx context.Context) error {
	err := c.do(ctx, func(t *term) error { return t.Flush(ctx, true) })
	for _, v := range c.declared() {
		v.prefetched.discard()
	}
	return err
}

// settle waits for the pushes so far, and fetches nothing.
func (c *Communicator) settle(ctx context.Context) error {
	return c.do(ctx, func(t *term) error { return t.Flush(ctx, false) })
}

// flush waits by refresh or by settle, and then reports the pushes that were not applied.
func (c *Communicator) flush(ctx context.Context, wait func(context.Context) error) error {
	if err := wait(ctx); err != nil {
		return err
	}
	return c.ledger.News()
}

// Barrier flushes, then waits until every trainer still in the job has called
// Barrier with this name. The next Pull shows all that they pushed before.
// A trainer that joined late is let through a barrier that the others have left behind.
// A name may be used again. If the flush fails, the trainer has not arrived.
func (c *Communicator) Barrier(ctx context.Context, name string) error {
	err := c.ordered(ctx, "barrier", name, func(t *term) error {
		if err := c.gather(ctx, t); err != nil {
			return err
		}
		return t.Barrier(ctx, name)
	})
	if err == nil {
		err = c.refresh(ctx)
	}
	return wrap(fmt.Sprintf("barrier %q", name), err)
}

// ordered runs a named operation after the caller's earlier pushes.
func (c *Communicator) ordered(ctx context.Context, what, name string, op func(*term) error) error {
	if err := protocol.CheckName(what, name); err != nil {
		return err
	}
	if err := c.flush(ctx, c.settle); err != nil {
		return err
	}
	return c.write(ctx, op)
}

// Publish flushes, then shares up to 256 MiB under a name, such as a vocabulary or
// a stream offset. It replaces what the name held. Checkpoints keep it.
func (c *Communicator) Publish(ctx context.Context, name string, data []byte) error {
	return wrap(fmt.Sprintf("publish %q", name), c.ordered(ctx, "blob", name, func(t *term) error { return t.Publish(ctx, name, data) }))
}

// Await returns what was last published under a name, waiting until something is.
// The next Pull shows all that the publisher had pushed before.
func (c *Communicator) Await(ctx context.Context, name string) (data []byte, err error) {
	if err = protocol.CheckName("blob", name); err == nil {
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
