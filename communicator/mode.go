package communicator

import (
	"cmp"
	"time"

	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/optim"
)

// Mode says when trainers exchange updates. The training loop is the same in all.
type Mode interface{ mode() }

// Async sends updates in the background, and shards apply them on arrival. No trainer waits for another.
type Async struct{}

// Bounded is Async, but Step waits until no trainer is more than Staleness steps behind,
// and their pushes up to there show in Pull. A Staleness of 0 keeps all in lock-step.
type Bounded struct{ Staleness int }

// Sync makes each step a round: the shards apply the rule once, to the mean of the
// trainers' pushes. That matches one process on the combined batch, up to rounding.
type Sync struct{}

// HalfAsync is Sync, but a round closes once Quorum trainers are in and Grace has passed.
// A push that comes later is applied alone, with the weight that it would have had.
type HalfAsync struct {
	// Quorum defaults to three quarters of the trainers, and never exceeds their number.
	Quorum int
	// Grace is how much longer a round waits for those who made the last one.
	Grace time.Duration
}

// Geo is GeoSGD: the variable's rule runs on the trainer's own copy. Now and then the
// movement is sent, and what others did is fetched, while training goes on.
type Geo struct {
	// Steps is how many lie between exchanges, or more while the last is under way. The default is 100.
	Steps int
	// MaxSteps, if set, makes Step wait for an exchange that is still under way after so many.
	// Too few exchanges in a run ruin the model, and this trades speed against that.
	MaxSteps int
	// Combine says how shards combine the trainers' movement.
	Combine geo.Rule
}

// DiLoCo is Geo in rounds: the shards take the trainers' mean movement as the
// gradient of an outer rule. The model leaves in fragments, one after another,
// and Step waits only if one has not come back when the next is due.
type DiLoCo struct {
	// Steps is how many lie between the rounds of a fragment. The default is 100.
	Steps int
	// Fragments defaults to 4, or to Steps if that is less. Fewer give each longer to come back.
	Fragments int
	// Quorum and Grace are as in HalfAsync, but the default quorum is all trainers.
	Quorum int
	Grace  time.Duration
	// Outer is an optim.SGD or optim.Momentum. The default is Nesterov momentum of 0.9 at a rate of 0.7.
	Outer optim.Rule
}

func (Async) mode()     {}
func (Bounded) mode()   {}
func (Sync) mode()      {}
func (HalfAsync) mode() {}
func (Geo) mode()       {}
func (DiLoCo) mode()    {}

const defaultSteps = 100

// encodeMode checks a mode and fills in its defaults. Async gives nil.
func encodeMode(mode Mode) (_ *wire.Mode, err error) {
	count := func(field string, n int) uint64 {
		if n < 0 && err == nil {
			err = invalid("%s is %d; give a positive number, or leave it zero", field, n)
		}
		return uint64(n)
	}
	var m *wire.Mode
	switch o := update.Indirect(mode).(type) {
	case nil, Async:
	case Bounded:
		m = &wire.Mode{Kind: wire.Mode_KIND_BOUNDED, Staleness: count("Bounded.Staleness", o.Staleness)}
	case Sync:
		m = &wire.Mode{Kind: wire.Mode_KIND_SYNC}
	case HalfAsync:
		m = &wire.Mode{Kind: wire.Mode_KIND_HALF_ASYNC, Quorum: count("HalfAsync.Quorum", o.Quorum), Grace: int64(o.Grace)}
	case Geo:
		m = &wire.Mode{
			Kind: wire.Mode_KIND_GEO, Steps: count("Geo.Steps", cmp.Or(o.Steps, defaultSteps)),
			MaxSteps: count("Geo.MaxSteps", o.MaxSteps), Combine: uint32(o.Combine),
		}
		if err == nil && m.MaxSteps > 0 && m.MaxSteps < m.Steps {
			return nil, invalid("Geo.MaxSteps is %d, below Steps (%d); raise it, or leave it zero never to wait", m.MaxSteps, m.Steps)
		}
		if o.Combine > geo.Leap {
			return nil, invalid("Geo.Combine is %v; give a rule of package geo", o.Combine)
		}
	case DiLoCo:
		m = &wire.Mode{
			Kind: wire.Mode_KIND_DILOCO, Steps: count("DiLoCo.Steps", cmp.Or(o.Steps, defaultSteps)),
			Fragments: count("DiLoCo.Fragments", o.Fragments), Quorum: count("DiLoCo.Quorum", o.Quorum), Grace: int64(o.Grace),
		}
		if err == nil {
			err = completeDiLoCo(m, o.Outer)
		}
	default:
		return nil, invalid("%T is not a mode of package communicator", mode)
	}
	if m.GetGrace() < 0 {
		return nil, invalid("Grace is %v; give a positive time, or zero for none", time.Duration(m.Grace))
	}
	return m, err
}

func completeDiLoCo(m *wire.Mode, outer optim.Rule) (err error) {
	if m.Fragments = cmp.Or(m.Fragments, min(4, m.Steps)); m.Fragments > m.Steps {
		return invalid("DiLoCo has %d fragments, but only %d steps in which to send them; give fewer", m.Fragments, m.Steps)
	}
	if outer == nil {
		outer = optim.Momentum{Rate: 0.7, Momentum: 0.9, Nesterov: true}
	}
	if m.Outer, err = update.Encode(outer); err != nil {
		return invalid("DiLoCo.Outer: %w", err)
	}
	if kind := m.Outer.Kind; kind != wire.Rule_KIND_SGD && kind != wire.Rule_KIND_MOMENTUM {
		return invalid("DiLoCo.Outer is %s; give optim.SGD or optim.Momentum, whose steps are in proportion to the movement", update.Name(m.Outer))
	}
	if update.Clips(m.Outer) {
		return invalid("DiLoCo.Outer cannot clip; clip in the variable's own rule")
	}
	return nil
}
