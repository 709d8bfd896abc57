package partition

import (
	"slices"

	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/internal/codec"
	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/link"
)

// mirror is a dense partition as one trainer has it. A compressed answer is the difference
// from that, so whatever one answer leaves out is part of the next.
type mirror struct {
	values []float32
	lag    []float32 // for a rule that blends, what the last answer left out, or nothing
	serial uint64    // counts answers. A caller that has had fewer has lost one, and gets all values.
	exact  bool      // whether the last answer left nothing out
	paid   int64
}

type holder struct {
	session uint64
	stream  uint32
}

// aim puts the point that a trainer's movement, from an offset on, leads to in target.
// That includes what the trainer has been spared so far, or the blend would undo it.
func (m *mirror) aim(offset int, movement, target []float32) {
	copy(target, m.values[offset:])
	if kernel.Add(target, movement); len(m.lag) > 0 {
		kernel.Add(target, m.lag[offset:][:len(target)])
	}
}

// showMirrored answers a caller that has a mirror, if it wants values or must have them, and reports whether so.
func (d *dense) showMirrored(call *link.Call, spec codec.Spec, wanted bool) bool {
	r, x := &call.Request, call.Request.Exchange
	m := d.mirrors[holder{r.Session, r.Stream}]
	lost := m == nil || m.serial != x.Serial
	due := d.mirrorDue(call, m)
	if m == nil {
		m = &mirror{values: slices.Clone(d.values), serial: x.Serial}
		d.mirrors[holder{r.Session, r.Stream}] = m
	}
	m.paid, d.prepaid = m.paid+due, d.prepaid-due
	if !lost && (!wanted || r.Version == d.version && (m.exact || !x.Again)) {
		return wanted
	}
	m.serial++
	call.Reply.Serial, m.lag = m.serial, m.lag[:0]
	if m.exact = lost || spec.Exact(); m.exact {
		copy(m.values, d.values)
		d.showAll(call)
		return true
	}
	room, change := Floats(len(d.values))
	defer room.Release()
	copy(change, d.values)
	kernel.Axpy(change, -1, m.values)
	m.exact = kernel.MaxAbs(change) == 0
	// Every copy of the partition must pick the same values.
	answer := squeeze(spec, change, change, r.Session*0x9e3779b97f4a7c15+uint64(r.Stream)<<40+m.serial)
	if d.replaying {
		answer.Release()
	} else {
		call.Answer, call.Reply.Coded = answer, true
	}
	if kernel.Add(m.values, change); geo.Rule(x.Combine).Blends() {
		m.lag = append(m.lag, d.values...)
		kernel.Axpy(m.lag, -1, m.values)
	}
	return true
}
