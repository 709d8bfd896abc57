package host

import (
	"maps"
	"slices"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// drain goes on for as long as any node, the shard's own included, waits for it.
type drain struct {
	session uint64
	waiting map[string]func(error) // by node
}

func (h *Host) serveDrain(call *link.Call) {
	if h.Retire == nil {
		call.Finish(protocol.Errorf(protocol.ErrInvalid, "it runs inside a trainer, and ends only with that"))
		return
	}
	h.drain(call.From, func(err error) {
		if call.Finish(err); err == nil {
			h.Retire()
		}
	})
}

func (h *Host) drain(node string, done func(error)) {
	switch {
	case h.drained || h.stay == nil || !h.enlisted && len(h.copies) == 0:
		h.drained = true
		h.leave()
		done(nil)
	case h.draining != nil && h.draining.waiting[node] != nil:
		done(protocol.Errorf(protocol.ErrInvalid, "the shard is draining already"))
	case h.draining != nil:
		h.draining.waiting[node] = done
	default:
		d := &drain{h.Node.Random() | 1, map[string]func(error){node: done}}
		h.draining = d
		h.ask(&wire.Control{Session: d.session, Number: 1, Command: &wire.Control_Drain{Drain: h.self.Id}}, func(err error) {
			if len(h.copies) == 0 { // a lost coordinator is then no loss to this shard
				err = nil
			}
			if h.draining == d {
				h.endDrain(err)
			}
		})
	}
}

func (h *Host) withdrawDrain(node string) {
	if h.stay == nil || h.draining == nil || h.draining.waiting[node] == nil {
		return
	}
	d := h.draining
	if node != h.Self.Name { // its call must be finished
		d.waiting[node](protocol.ErrStopped)
	}
	if delete(d.waiting, node); len(d.waiting) == 0 { // a later request of its session withdraws it
		h.ask(&wire.Control{Session: d.session, Number: 2, Command: &wire.Control_Plain{Plain: wire.Plain_PLAIN_REPORT}}, func(error) {})
		h.draining = nil
	}
}

// endDrain leaves a drained shard in its stay, so that it can still tell its callers who leads.
func (h *Host) endDrain(err error) {
	waiting := h.draining.waiting
	h.draining, h.drained = nil, err == nil
	h.announce()
	for _, node := range slices.Sorted(maps.Keys(waiting)) {
		waiting[node](err)
	}
}
