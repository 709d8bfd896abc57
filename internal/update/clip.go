package update

import (
	"math"
	"slices"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/wire"
)

// Clips reports whether r bounds gradients.
func Clips(r *wire.Rule) bool { return r.GetClipValue() > 0 || r.GetClipNorm() > 0 }

// ClipScale returns the factor that brings grad's L2 norm, after clipping by value, within
// r's bound. It is 1 if the norm is within it, or there is none.
func ClipScale(r *wire.Rule, grad []float32) float32 {
	if r.GetClipNorm() == 0 {
		return 1
	}
	limit := valueLimit(r)
	var squares float64
	for block := range slices.Chunk(grad, 2048) { // short enough to sum in float32
		s := float64(kernel.Dot(block, block))
		// A sum within limit² proves that no element is clipped, and saves looking.
		clipped := s > float64(limit)*float64(limit) && kernel.MaxAbs(block) > limit
		if outOfRange := s > math.MaxFloat32 || r.ClipNorm < 1e-12; clipped || outOfRange {
			s = sumSquares(block, limit)
		}
		squares += s
	}
	if norm := math.Sqrt(squares); norm > r.ClipNorm {
		return float32(r.ClipNorm / norm)
	}
	return 1
}

// Clip sets dst to scale times grad clipped by value. They may be the same slice.
// Clipping hides an infinity, so check grad first.
func Clip(r *wire.Rule, dst []float32, scale float32, grad []float32) {
	kernel.ScaleClamped(dst, scale, grad, valueLimit(r))
}

func valueLimit(r *wire.Rule) float32 {
	if r.GetClipValue() == 0 {
		return float32(math.Inf(1))
	}
	return float32(r.ClipValue)
}

// sumSquares holds each element within ±limit and sums in float64, where no square overflows.
func sumSquares(x []float32, limit float32) float64 {
	var sum float64
	top := math.Float32bits(limit)
	for _, v := range x {
		a := float64(math.Float32frombits(min(math.Float32bits(v)&^(1<<31), top)))
		sum += float64(a * a)
	}
	return sum
}
