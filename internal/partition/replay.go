package partition

import (
	"errors"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/quota"
	"github.com/braid-ml/braid/internal/wire"
)

// Mutates reports whether Handle may change more than the step on such a request, so that other copies must replay it.
func Mutates(r *wire.Request) bool {
	switch r.Op {
	case wire.Op_OP_PUSH, wire.Op_OP_LOAD, wire.Op_OP_EXCHANGE, wire.Op_OP_CHANGES:
		return true
	}
	return false
}

// Changes counts those to the values, from 1.
func (p *Partition) Changes() uint64 { return p.changes() }

// Step returns the highest step that a table has heard of, reads included. For dense variables it is 0.
func (p *Partition) Step() uint64 { return p.step() }

// SetStep gives a copy the Step that its primary had before a call, a map or a tick.
func (p *Partition) SetStep(step uint64) { p.setStep(step) }

// Replay does to a copy what Handle did to its primary, where it returned refusal.
// It answers and keeps nothing, and fails only if this copy could not do the same.
func (p *Partition) Replay(call *link.Call, refusal error) error {
	if !Mutates(&call.Request) {
		return nil
	}
	// This is never a verdict: either the payload is out of order here too, or the primary has failed.
	failed := errors.Is(refusal, protocol.ErrInternal)
	if p.replaying, p.account.Reach = true, quota.All; !failed {
		p.refused = refusal
	}
	err := p.Handle(call)
	p.replaying, p.account.Reach, p.refused = false, quota.Most, nil
	switch {
	case p.loading != nil || refusal == nil:
		return err
	case !failed:
		return p.failure
	case !errors.Is(err, protocol.ErrInternal):
		p.failure = refusal
	}
	return nil
}
