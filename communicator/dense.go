package communicator

import (
	"context"
	"fmt"

	"github.com/braid-ml/braid/internal/merge"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/session"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/optim"
)

// Dense is a named vector that all trainers of a job share.
type Dense struct{ v *variable }

// Dense declares a dense variable, and copies its initial values. It is registered
// by Start or, if declared later, when first used. A read-only communicator may
// pass nil for the values and the rule; what it does pass must match the job's.
func (c *Communicator) Dense(name string, initial []float32, rule optim.Rule, opts ...Option) (*Dense, error) {
	v, err := c.declareDense(name, initial, rule, collect(opts))
	if err != nil {
		return nil, fmt.Errorf("declare %q: %w", name, err)
	}
	return &Dense{v}, nil
}

func (c *Communicator) declareDense(name string, initial []float32, rule optim.Rule, o options) (_ *variable, err error) {
	decl, reader := &wire.Variable{Name: name, Shape: o.shape}, c.config.ReadOnly
	if rule != nil || !reader {
		if decl.Rule, err = update.Encode(rule); err != nil {
			return nil, err
		}
		if decl.Rule.Kind == wire.Rule_KIND_ROW_ADAGRAD {
			return nil, invalid("RowAdagrad is for tables; use Adagrad")
		}
	}
	if reader && len(initial) == 0 {
		return c.declare(decl, o, nil)
	}
	if len(decl.Shape) == 0 {
		decl.Shape = []int64{int64(len(initial))}
	}
	if len(initial) == 0 || len(initial) > protocol.MaxValues {
		return nil, invalid("got %d initial values, want 1 to %d", len(initial), protocol.MaxValues)
	}
	if n := protocol.Values(decl.Shape); n != len(initial) {
		return nil, invalid("got %d initial values for shape %v, want %d", len(initial), decl.Shape, n)
	}
	if err := finite(initial); err != nil {
		return nil, invalid("initial %w; check how they are made", err)
	}
	return c.declare(decl, o, merge.NewSnapshot(initial))
}

// Len returns the number of values. A variable opened by name alone has 0 until it is registered.
func (d *Dense) Len() int {
	if snapshot := d.v.snapshot.Load(); snapshot != nil {
		return snapshot.Len()
	}
	return 0
}

func fits(b *session.Binding, values []float32) error {
	if len(values) != b.Snapshot.Len() {
		return invalid("got %d values, want %d", len(values), b.Snapshot.Len())
	}
	return nil
}

// Pull copies the newest local snapshot into values, without waiting for the network.
// The answer to each push renews the snapshot, and so does a Pull that finds it
// older than 100 ms, in the background. Each run of 65,536 values is never torn.
// Under Geo and DiLoCo it copies the trainer's own values.
func (d *Dense) Pull(ctx context.Context, values []float32) error {
	return d.v.do(ctx, "pull", func(b *session.Binding) error {
		if err := fits(b, values); err != nil {
			return err
		}
		b.Dense.Pull(values)
		return nil
	})
}

// Push merges grad with those waiting to be sent. It waits only when Config.MaxMerge are.
// Under Geo and DiLoCo it runs the rule on the trainer's own values.
func (d *Dense) Push(ctx context.Context, grad []float32) error {
	return d.v.write(ctx, "push", func(b *session.Binding) error {
		if err := fits(b, grad); err != nil {
			return err
		}
		bound, err := d.v.screen(b, grad)
		if err == nil {
			err = b.Dense.Push(ctx, grad, bound)
		}
		return err
	})
}

// PushPull pushes grad and waits for values that include it. The two may be the
// same slice. If ctx ends while it waits for them, the push still stands,
// and values may be partly written. Under Sync and HalfAsync it is a round, which
// all trainers must make in the same order. Under Geo and DiLoCo it is Push and then Pull.
func (d *Dense) PushPull(ctx context.Context, grad, values []float32) error {
	if rest := protocol.Rest(ctx, nil); rest != nil {
		return d.v.wrap("push and pull", rest(ctx))
	}
	var outcome error // of a push that was accepted, and so must not be repeated
	err := d.v.write(ctx, "push and pull", func(b *session.Binding) error {
		for _, slice := range [...][]float32{grad, values} {
			if err := fits(b, slice); err != nil {
				return err
			}
		}
		bound, err := d.v.screen(b, grad)
		if err != nil {
			return err
		}
		if err := d.v.c.gatherFor(ctx, b); err != nil {
			return err
		}
		accepted, err := b.Dense.PushPull(ctx, grad, bound, values)
		if !accepted {
			return err
		}
		outcome = err
		return nil
	})
	if err != nil {
		return err
	}
	return d.v.wrap("push and pull", outcome)
}

// SetRate changes the rule's rate for the whole job. This trainer's earlier pushes keep the old one.
func (d *Dense) SetRate(ctx context.Context, rate float64) error { return d.v.setRate(ctx, rate) }
