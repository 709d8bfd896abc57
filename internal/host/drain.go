package host

import (
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

type drain struct {
	session uint64
	done    func(error)
}

func (h *Host) drain(done func(error)) {
	switch {
	case done == nil:
		if h.stay != nil && h.draining != nil { // a later request of its session withdraws it
			h.ask(&wire.Control{Session: h.draining.session, Number: 2, Command: &wire.Control_Plain{Plain: wire.Plain_PLAIN_REPORT}}, func(error) {})
			h.draining = nil
		}
	case h.drained || h.stay == nil || !h.enlisted && len(h.copies) == 0:
		h.drained = true
		h.leave()
		done(nil)
	case h.draining != nil:
		done(protocol.Errorf(protocol.ErrInvalid, "the shard is draining already"))
	default:
		d := &drain{h.Node.Random() | 1, done}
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

// endDrain leaves a drained shard in its stay, so that it can still tell its callers who leads.
func (h *Host) endDrain(err error) {
	done := h.draining.done
	h.draining, h.drained = nil, err == nil
	h.announce()
	done(err)
}
