package update

import (
	"math"

	"github.com/braid-ml/braid/internal/wire"
)

// fraction returns the part of the base rate that s gives at step.
func fraction(s *wire.Schedule, step uint64) float64 {
	switch {
	case s == nil:
		return 1
	case step < s.Warmup:
		return float64(step+1) / float64(s.Warmup)
	case s.Steps == 0:
		return 1
	case s.Kind == wire.Schedule_KIND_EXPONENTIAL:
		return power(s.Factor, (step-s.Warmup)/s.Steps)
	case step >= s.Steps:
		return s.Factor
	}
	done := float64(step-s.Warmup) / float64(s.Steps-s.Warmup)
	left := 1 - done
	if s.Kind == wire.Schedule_KIND_COSINE {
		c := cos(done * (math.Pi / 2))
		left = c * c // (1 + cos(π·done)) / 2
	}
	return s.Factor + float64((1-s.Factor)*left)
}

// power and cos stand in for package math, whose last bit may differ between CPUs.
func power(x float64, n uint64) float64 {
	p := 1.0
	for ; n > 0; n >>= 1 {
		if x < 1e-150 { // its square would be subnormal, and slow
			return 0
		}
		if n&1 == 1 {
			p = float64(p * x)
		}
		x *= x
	}
	return p
}

// cos sums the Taylor series, for x from 0 to π/2.
func cos(x float64) float64 {
	sum := 1.0
	for k := 20.0; k > 0; k -= 2 {
		sum = 1 - float64(sum*x*x/(k*(k-1)))
	}
	return sum
}
