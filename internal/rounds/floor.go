package rounds

import (
	"slices"
	"time"

	"github.com/braid-ml/braid/internal/wire"
)

// Floor is the clock that a quorum of trainers has reached. It never falls: a trainer that
// joins, or is behind, holds it where it is.
type Floor struct {
	mode    *wire.Mode
	members []*wire.Trainer
	clocks  map[uint64]uint64 // by session, of members and of those who are away
	sorted  []uint64

	value, highest uint64
	size           int
	deadline       time.Time // of the grace that is running
}

// New returns a floor of 0, without members.
func New(mode *wire.Mode) *Floor { return &Floor{mode: mode, clocks: map[uint64]uint64{}} }

// Value returns the clock up to which all rounds are closed.
func (f *Floor) Value() uint64 { return f.value }

// Size returns how many trainers a round is for. Those who leave count until the next closes,
// so that trainers who stop one after another get equal weights.
func (f *Floor) Size() int { return max(f.size, 1) }

// Deadline returns when Advance is next worth calling without other news, or the zero time.
func (f *Floor) Deadline() time.Time { return f.deadline }

// SetRoster says who takes part: the trainers that are neither away nor exempt.
func (f *Floor) SetRoster(trainers []*wire.Trainer, exempt []uint64) {
	clocks := make(map[uint64]uint64, len(trainers))
	was := f.members
	f.members = nil
	for _, t := range trainers {
		clocks[t.Session] = f.clocks[t.Session]
		if t.Away || slices.Contains(exempt, t.Session) {
			continue
		}
		f.members = append(f.members, t)
		if !slices.ContainsFunc(was, func(old *wire.Trainer) bool { return old.Session == t.Session }) {
			clocks[t.Session] = max(clocks[t.Session], f.value)
		}
	}
	f.clocks, f.size = clocks, max(f.size, len(f.members))
}

// Reach records how far a trainer has come.
func (f *Floor) Reach(session, clock uint64) {
	f.clocks[session], f.highest = max(f.clocks[session], clock), max(f.highest, clock)
}

func (f *Floor) quorum() int {
	n := len(f.members)
	switch {
	case f.mode.Quorum > 0:
		return int(min(f.mode.Quorum, uint64(n)))
	case f.mode.Kind == wire.Mode_KIND_HALF_ASYNC:
		return max(1, 3*n/4)
	}
	return n
}

// Advance raises the floor as far as it may go, and reports whether it rose.
func (f *Floor) Advance(now time.Time) bool {
	if len(f.members) == 0 {
		return f.raise(f.highest)
	}
	f.sorted = f.sorted[:0]
	for _, t := range f.members {
		f.sorted = append(f.sorted, f.clocks[t.Session])
	}
	slices.Sort(f.sorted)
	target := f.sorted[len(f.sorted)-f.quorum()]
	if target <= f.value {
		f.deadline = time.Time{}
		return false
	}
	// Grace is for those who made the last round. It would be wasted on the others, every time.
	punctual, _ := slices.BinarySearch(f.sorted, f.value)
	if f.mode.Grace == 0 || !f.deadline.IsZero() && !now.Before(f.deadline) {
		return f.raise(target)
	}
	rose := f.raise(f.sorted[punctual])
	if f.value < target && f.deadline.IsZero() {
		f.deadline = now.Add(time.Duration(f.mode.Grace))
	}
	return rose
}

func (f *Floor) raise(to uint64) bool {
	if to <= f.value {
		return false
	}
	f.value, f.deadline = to, time.Time{}
	if len(f.members) > 0 {
		f.size = len(f.members)
	}
	return true
}

// Missing names the members that have not reached a clock.
func (f *Floor) Missing(clock uint64) (nodes []string) {
	for _, t := range f.members {
		if f.clocks[t.Session] < clock {
			nodes = append(nodes, t.Node)
		}
	}
	return nodes
}
