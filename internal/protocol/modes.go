package protocol

import "github.com/braid-ml/braid/internal/wire"

var modeNames = map[wire.Mode_Kind]string{
	wire.Mode_KIND_UNSPECIFIED: "Async",
	wire.Mode_KIND_BOUNDED:     "Bounded",
	wire.Mode_KIND_SYNC:        "Sync",
	wire.Mode_KIND_HALF_ASYNC:  "HalfAsync",
	wire.Mode_KIND_GEO:         "Geo",
	wire.Mode_KIND_DILOCO:      "DiLoCo",
}

// ModeName returns the name of a mode's type in package communicator. A nil mode is Async, here and below.
func ModeName(m *wire.Mode) string { return modeNames[m.GetKind()] }

// Rounds reports whether shards gather the trainers' payloads before they apply them.
func Rounds(m *wire.Mode) bool {
	k := m.GetKind()
	return k == wire.Mode_KIND_SYNC || k == wire.Mode_KIND_HALF_ASYNC || k == wire.Mode_KIND_DILOCO
}

// Waits reports whether a trainer may wait for the steps of others.
func Waits(m *wire.Mode) bool { return Rounds(m) || m.GetKind() == wire.Mode_KIND_BOUNDED }

// Local reports whether the variable's rule runs on the trainer.
func Local(m *wire.Mode) bool {
	return m.GetKind() == wire.Mode_KIND_GEO || m.GetKind() == wire.Mode_KIND_DILOCO
}

// Eager reports whether a push leaves without waiting for a step to end.
func Eager(m *wire.Mode) bool { return !Rounds(m) && !Local(m) }

// A clock says how far a trainer has come: its finished steps, and below them the rounds
// that PushPull and Flush have made within the next.
const clockShift = 20

// Clock returns the clock at the end of a step.
func Clock(step uint64) uint64 { return step << clockShift }

// Step returns the steps that a clock has finished.
func Step(clock uint64) uint64 { return clock >> clockShift }
