package communicator

import (
	"context"

	"github.com/braid-ml/braid/internal/merge"
	"github.com/braid-ml/braid/internal/protocol"
)

// paced is the variables whose mode acts at a step. It is replaced, and may be nil.
type paced struct {
	variables []*variable
	rounds    *variable // one whose mode has rounds, or nil
}

func (p *paced) all() []*variable {
	if p == nil {
		return nil
	}
	return p.variables
}

func (p *paced) with(v *variable) *paced {
	next := &paced{variables: append(p.all(), v)}
	if p != nil {
		next.rounds = p.rounds
	}
	if protocol.Rounds(v.pace) {
		next.rounds = v
	}
	return next
}

// advance ends a step, which under Sync and HalfAsync is a round.
func (p *paced) advance(ctx context.Context, t *term) error {
	if p.rounds != nil && !protocol.Local(p.rounds.pace) {
		defer timed().end(waits, "round")
	}
	return t.Advance(ctx)
}

// bindPaced registers the variables that take part in steps even when the program does not use them.
func (c *Communicator) bindPaced(ctx context.Context, t *term) error {
	if err := c.offerAttached(); err != nil {
		return err
	}
	for _, v := range c.paced.Load().all() {
		b, err := v.bind(ctx, t)
		if err != nil {
			return err
		}
		if v.outside != nil {
			b.Dense.(*merge.LocalDense).Adopt(v.outside)
		}
	}
	t.adopted.Store(true)
	return nil
}
