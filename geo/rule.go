package geo

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/protocol"
)

// Rule says how a shard combines a trainer's movement with what others did meanwhile.
//
// Every rule but Sum merges progress instead of adding it: two trainers that each add 1
// at the same time end near 1, not 2. Counters need Sum.
type Rule uint8

const (
	// Default is Overlap for a table, and Leap for a dense variable.
	Default Rule = iota
	// Overlap applies the part of the movement that others have not already made.
	// The trainer keeps three quarters of the rest, for when it next moves that row.
	Overlap
	// Blend moves the global values towards the trainer's, by 1/√(1+k) of the way
	// if others have pushed k times since the trainer last heard.
	Blend
	// Paddle applies 1/N of the movement, for N trainers. The trainer keeps the rest.
	Paddle
	// Sum applies all movement. It overshoots where many trainers learn the same thing.
	Sum
	// Leap is Blend from a point half as far again along the trainer's movement, since a blend of
	// models falls short of each. A flush does not leap, nor does a trainer that found nobody else
	// at its last exchange. It is for dense variables only.
	Leap
)

var names = []string{"default", "overlap", "blend", "paddle", "sum", "leap"}

// ParseRule undoes [Rule.String].
func ParseRule(name string) (Rule, error) {
	if i := slices.Index(names, strings.ToLower(name)); i >= 0 {
		return Rule(i), nil
	}
	return Default, protocol.Errorf(protocol.ErrInvalid, "unknown combining rule %q; the valid values are: %s", name, strings.Join(names[1:], ", "))
}

func (r Rule) String() string {
	if int(r) < len(names) {
		return names[r]
	}
	return fmt.Sprintf("Rule(%d)", r)
}

// Arrival is one trainer's movement in one row or block, as a shard sees it.
type Arrival struct {
	// Values is the movement or, under Blend and Leap, the point that it leads to.
	Values []float32
	// Dot is [Copy.Dot] of the movement, for Overlap.
	Dot float32
	// Missed is how often others have pushed since the trainer's base, for Blend and Leap.
	Missed int
	// Trainers is how many the job has, for Paddle.
	Trainers int
}

// Combine moves global, which is as long as a.Values, and returns the share of the movement that is settled.
// Default acts as Overlap.
func (r Rule) Combine(global []float32, a Arrival) (share float32) {
	switch r {
	case Blend, Leap:
		weight := float32(1 / math.Sqrt(float64(1+a.Missed)))
		kernel.Scale(global, 1-weight, global)
		kernel.Axpy(global, weight, a.Values)
		return 1
	case Paddle:
		share = 1 / float32(max(a.Trainers, 1))
	case Sum:
		share = 1
	default:
		share = unmade(global, a)
	}
	kernel.Axpy(global, share, a.Values)
	return share
}

// Blends reports whether the rule needs the trainer's values, and not only its movement.
func (r Rule) Blends() bool { return r == Blend || r == Leap }

// Stride returns the factor by which a trainer among others lengthens its movement before it sends that.
func (r Rule) Stride() float32 {
	if r == Leap {
		return 1.5
	}
	return 1
}

// unmade returns 1 − e·u/|e|², within 0 and 1, for the movement e and what others did, u.
// Dot gives the same bits on every CPU, so a row that nobody else moved gets exactly 1.
func unmade(global []float32, a Arrival) float32 {
	made := (kernel.Dot(a.Values, global) - a.Dot) / kernel.Dot(a.Values, a.Values)
	if !(made > 0) { // or the products overflowed
		return 1
	}
	return max(1-made, 0)
}

// keeps returns how much of the movement that was not applied stays with the trainer.
func (r Rule) keeps() float32 {
	if r == Paddle {
		return 1
	}
	return 0.75
}
