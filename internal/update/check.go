package update

import (
	"cmp"
	"math"

	"github.com/braid-ml/braid/internal/wire"
)

// Settings stay within these bounds so that float32 neither overflows nor divides by zero on them.
const (
	maxSetting = 1e12
	minDivisor = 1e-24
	maxBeta    = 0.9999999 // still below 1 as a float32
)

// Check reports the first field of r that is out of range. A rate of 0 is legal here.
func Check(r *wire.Rule) error {
	if names[r.GetKind()] == "" {
		return invalid("rule kind %d is unknown; was it written by a newer braid?", r.GetKind())
	}
	err := cmp.Or(
		CheckRate(r.Rate),
		within("Decay", r.Decay, 0, maxSetting),
		within("Momentum", r.Momentum, 0, maxBeta),
		within("Beta1", r.Beta1, 0, maxBeta),
		within("Beta2", r.Beta2, 0, maxBeta),
		within("Accumulator", r.Accumulator, 0, maxSetting),
		within("L1", r.L1, 0, maxSetting),
		within("L2", r.L2, 0, maxSetting),
		within("Clip.Value", r.ClipValue, 0, math.MaxFloat32),
		within("Clip.Norm", r.ClipNorm, 0, math.MaxFloat32),
		checkDivisor(r),
		checkSchedule(r.Schedule),
	)
	if err != nil {
		return invalid("%s: %w", Name(r), err)
	}
	return nil
}

// CheckRate reports whether rate may be given to [Updater.SetRate].
func CheckRate(rate float64) error { return within("Rate", rate, 0, maxSetting) }

func checkDivisor(r *wire.Rule) error {
	switch r.Kind {
	case wire.Rule_KIND_SGD, wire.Rule_KIND_MOMENTUM:
		return nil
	case wire.Rule_KIND_FTRL:
		return within("Beta", r.Beta, minDivisor, maxSetting)
	default:
		return within("Epsilon", r.Epsilon, minDivisor, maxSetting)
	}
}

func checkSchedule(s *wire.Schedule) error {
	if s == nil {
		return nil
	}
	switch s.Kind {
	case wire.Schedule_KIND_LINEAR, wire.Schedule_KIND_COSINE:
		if warmupAlone := s.Steps == 0 && s.Warmup > 0; !warmupAlone && s.Steps <= s.Warmup {
			return invalid("Schedule.Steps is %d, want more than Warmup (%d): it is the step at which the fall ends", s.Steps, s.Warmup)
		}
		return within("Schedule.Floor", s.Factor, 0, 1)
	case wire.Schedule_KIND_EXPONENTIAL:
		if s.Steps == 0 {
			return invalid("Schedule.Steps is not set; give the number of steps between falls")
		}
		if !(s.Factor > 0 && s.Factor <= 1) {
			return invalid("Schedule.Factor is %v, want above 0 and at most 1", s.Factor)
		}
		return nil
	default:
		return invalid("Schedule kind %d is unknown; was it written by a newer braid?", s.Kind)
	}
}

func within(field string, value, low, high float64) error {
	if value >= low && value <= high {
		return nil
	}
	return invalid("%s is %v, want %.7g to %.7g", field, value, low, high)
}
