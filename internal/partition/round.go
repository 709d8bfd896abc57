package partition

import (
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/rounds"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
)

// round is one variable's floor, and who is in its open round. Under Bounded that stays empty.
type round struct {
	*rounds.Floor
	mode  *wire.Mode
	outer *update.Updater // nil but under DiLoCo
	apply func(*round) error

	sessions []uint64
	step     uint64
	bound    float64 // on the size of any value of the sum
}

// follow returns the round for a newer map: nil if nobody waits, and a new one if told or if the mode has changed.
func (r *round) follow(p *wire.Placement, trainers []*wire.Trainer, renew bool, apply func(*round) error) (_ *round, renewed bool) {
	if r != nil && (renew || !proto.Equal(r.mode, p.Mode)) {
		_ = r.close() // its room was reserved as the payloads came, and nobody is left to tell
		r, renewed = nil, true
	}
	if p.Mode == nil {
		return nil, renewed
	}
	if r == nil {
		r = &round{Floor: rounds.New(p.Mode), mode: p.Mode, apply: apply}
		r.outer, _ = update.New(p.Mode.Outer) // the coordinator has checked it
	}
	r.SetRoster(trainers, p.Exempt)
	return r, renewed
}

// gathers reports whether payloads with a clock are meant for rounds. The round may be nil.
func (r *round) gathers(x *wire.Exchange) bool {
	return r != nil && protocol.Rounds(r.mode) && (x.Clock > 0 || x.Alone)
}

// takes reports whether a payload joins the open round. If not, it is applied alone.
func (r *round) takes(x *wire.Exchange) bool { return r.gathers(x) && !x.Alone && x.Clock > r.Value() }

// weight returns how much a payload counts that is applied alone.
func (r *round) weight(x *wire.Exchange) float32 {
	if !r.gathers(x) {
		return 1
	}
	return 1 / float32(r.Size())
}

// velocityLen returns the floats of state that the outer rule has for n values. The round may be nil.
func (r *round) velocityLen(n int) int {
	if r == nil || r.outer == nil {
		return 0
	}
	return r.outer.StateLen(n)
}

// fits reports whether values of this size can be added to the sum without overflow. The round may be nil.
func (r *round) fits(maxAbs float32) bool {
	return Finite(maxAbs) && (r == nil || r.bound+float64(maxAbs) <= math.MaxFloat32)
}

func (r *round) add(session, step uint64, maxAbs float32) {
	r.count(session)
	r.step, r.bound = max(r.step, step), r.bound+float64(maxAbs)
}

func (r *round) count(session uint64) {
	if !slices.Contains(r.sessions, session) {
		r.sessions = append(r.sessions, session)
	}
}

func (r *round) close() (err error) {
	if len(r.sessions) > 0 {
		err = r.apply(r)
	}
	r.sessions, r.bound = r.sessions[:0], 0
	return err
}

// hearsay counts, for the blend rule, the pushes that each local trainer has not heard of.
type hearsay struct {
	pushes uint64
	heard  map[uint64]uint64 // by session
}

func (h *hearsay) missed(session uint64) int { return int(h.pushes - h.heard[session]) }

func (h *hearsay) record(session uint64) {
	h.pushes++
	if _, listens := h.heard[session]; listens {
		h.heard[session]++
	}
}

func (h *hearsay) tell(session uint64) {
	if h.heard == nil {
		h.heard = map[uint64]uint64{}
	}
	h.heard[session] = h.pushes
}

func (h *hearsay) retain(sessions []uint64) { retain(h.heard, sessions) }

func retain(bySession map[uint64]uint64, sessions []uint64) {
	maps.DeleteFunc(bySession, func(session, _ uint64) bool { return !slices.Contains(sessions, session) })
}
