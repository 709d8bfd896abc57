package communicator

import (
	"context"
	"errors"
	"fmt"

	"github.com/braid-ml/braid/internal/merge"
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/rowstore"
	"github.com/braid-ml/braid/internal/session"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/sparse"
)

// Table is a named set of rows, keyed by 64-bit ids, that all trainers of a job share.
// Its methods take the rows of several ids end to end, in a slice of len(ids)*Dim values.
type Table struct{ v *variable }

// Table declares a table. It is registered by Start or, if declared later, when first
// used. A read-only communicator may pass a zero config; a Dim or Rule must match the job's.
func (c *Communicator) Table(name string, config sparse.Config, opts ...Option) (*Table, error) {
	v, err := c.declareTable(name, config, collect(opts))
	if err != nil {
		return nil, fmt.Errorf("declare %q: %w", name, err)
	}
	return &Table{v}, nil
}

func (c *Communicator) declareTable(name string, config sparse.Config, o options) (*variable, error) {
	if o.shape != nil {
		return nil, invalid("WithShape is for dense variables; a table has only its Dim")
	}
	if c.config.ReadOnly && config.Rule == nil && config.Dim == int(uint32(config.Dim)) {
		return c.declare(&wire.Variable{Name: name, Table: &wire.Table{Dim: uint32(config.Dim)}}, o, nil)
	}
	decl, err := rowstore.Encode(name, config)
	if err != nil {
		return nil, err
	}
	return c.declare(decl, o, nil)
}

// Dim returns the length of a row. A table opened by name alone has 0 until it is registered.
func (t *Table) Dim() int { return int(t.v.held.Load().Table.Dim) }

func fitsRows(b *session.Binding, ids []uint64, rows []float32) error {
	if want := len(ids) * b.Dim(); len(rows) != want {
		return invalid("got %d values for %d ids of dim %d, want %d", len(rows), len(ids), b.Dim(), want)
	}
	return nil
}

// Pull fetches rows from the shards, or takes them from a Prefetch of the same ids.
// A row that does not exist reads as its initial values, and is not made.
// Pull does not wait for this trainer's earlier pushes; Flush does.
// Under Geo and DiLoCo it reads the trainer's own rows, and fetches only those that are not cached.
func (t *Table) Pull(ctx context.Context, ids []uint64, rows []float32) error {
	return t.v.do(ctx, "pull", func(b *session.Binding) error {
		if err := fitsRows(b, ids, rows); err != nil {
			return err
		}
		if p := t.v.prefetched.take(b, ids); p != nil {
			if err := p.read(ctx, rows); err != nil || b.Local == nil {
				return err
			}
		}
		return b.Pull(ctx, ids, rows)
	})
}

// Prefetch starts to fetch rows in the background, for the next Pull of exactly
// these ids in this order. Flush, Barrier, Refresh and Set discard what was prefetched.
// Under Geo and DiLoCo it fetches into the cache. Under Sync and HalfAsync the next step would outdate the rows, so it does nothing.
func (t *Table) Prefetch(ctx context.Context, ids []uint64) error {
	return t.v.do(ctx, "prefetch", func(b *session.Binding) error {
		if b.Local != nil || protocol.Eager(t.v.pace) {
			t.v.prefetched.start(b, ids)
		}
		return nil
	})
}

// Lookup is Pull, but says which rows exist, and gives zeros for the others.
// Like Range, it reads the shards in every mode, and without compression.
func (t *Table) Lookup(ctx context.Context, ids []uint64, rows []float32, found []bool) error {
	return t.v.do(ctx, "look up", func(b *session.Binding) error {
		if err := fitsRows(b, ids, rows); err != nil {
			return err
		}
		if len(found) != len(ids) {
			return invalid("found has room for %d ids, want %d", len(found), len(ids))
		}
		return b.Read(ctx, ids, rows, found)
	})
}

// Push merges gradients with those waiting to be sent, summing those of one id.
// It waits only when Config.MaxMerge pushes or Config.MaxBytes are.
// Under Geo and DiLoCo it runs the rule on the trainer's own rows, and waits only to fetch them, or for room in the cache.
func (t *Table) Push(ctx context.Context, ids []uint64, grads []float32) error {
	return t.v.write(ctx, "push", func(b *session.Binding) error {
		if err := fitsRows(b, ids, grads); err != nil {
			return err
		}
		bound, err := t.v.screen(b, grads)
		if err != nil {
			return err
		}
		return b.Table.Push(ctx, ids, grads, bound)
	})
}

// Set overwrites rows, such as with pretrained ones, after this trainer's earlier pushes.
// It bypasses admission and resets the rule's state. Of repeated ids, the last wins.
func (t *Table) Set(ctx context.Context, ids []uint64, rows []float32) error {
	defer t.v.prefetched.discard()
	return t.v.write(ctx, "set", func(b *session.Binding) error {
		if err := fitsRows(b, ids, rows); err != nil {
			return err
		}
		if err := finite(rows); err != nil {
			return invalid("%w; no row was set", err)
		}
		if err := t.v.settle(ctx, b); err != nil {
			return err
		}
		if err := b.Set(ctx, partition.Block{IDs: ids, Values: rows}, false); err != nil {
			return err
		}
		if cached, ok := b.Table.(*merge.LocalTable); ok {
			cached.Forget(ids)
		}
		return nil
	})
}

var errEnough = errors.New("the caller has seen enough")

// Range calls visit for each row, in no order, until it returns false. The row is valid
// only during that call. While others train, a row that exists throughout is visited once.
func (t *Table) Range(ctx context.Context, visit func(id uint64, row []float32) bool) error {
	var outcome error // a second pass would visit rows twice
	err := t.v.do(ctx, "range over", func(b *session.Binding) error {
		outcome = b.Scan(ctx, false, func(block partition.Block) error {
			for i, id := range block.IDs {
				if !visit(id, block.Values[i*b.Dim():(i+1)*b.Dim():(i+1)*b.Dim()]) {
					return errEnough
				}
			}
			return nil
		})
		return nil
	})
	if err != nil || errors.Is(outcome, errEnough) {
		return err
	}
	return t.v.wrap("range over", outcome)
}

// SetRate changes the rule's rate for the whole job. This trainer's earlier pushes keep the old one.
func (t *Table) SetRate(ctx context.Context, rate float64) error { return t.v.setRate(ctx, rate) }
