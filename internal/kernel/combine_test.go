package kernel

import (
	"math"
	"testing"
)

func TestCombiningGivesGosResultsAndOneNaN(t *testing.T) {
	var x, y []float32
	values := []uint32{0, signBit, 1, 0x3f800001, 0xc0490fdb, 0x7f7fffff, infBits, infBits | signBit, 0x7f800001, 0xffffffff, quietBits}
	for _, a := range values {
		for _, b := range values {
			x, y = append(x, math.Float32frombits(a)), append(y, math.Float32frombits(b))
		}
	}
	for name, c := range map[string]struct {
		kernel func(dst, x, y []float32)
		scalar func(a, b float32) float32
	}{
		"Sum":      {Sum, func(a, b float32) float32 { return a + b }},
		"Product":  {Product, func(a, b float32) float32 { return a * b }},
		"Min":      {Min, func(a, b float32) float32 { return min(a, b) }},
		"Max":      {Max, func(a, b float32) float32 { return max(a, b) }},
		"Ratio":    {func(dst, x, _ []float32) { Ratio(dst, 1.7, x, 3) }, func(a, _ float32) float32 { return 1.7 * a / 3 }},
		"SumRatio": {func(dst, x, y []float32) { SumRatio(dst, 1.7, x, y, 3) }, func(a, b float32) float32 { return 1.7 * (a + b) / 3 }},
	} {
		for from := range x { // so that each pair meets each width of the assembly, or the portable code
			dst := make([]float32, len(x)-from)
			c.kernel(dst, x[from:], y[from:])
			for i, got := range dst {
				a, b := x[from+i], y[from+i]
				want := math.Float32bits(c.scalar(a, b))
				if want&^signBit > infBits {
					want = quietBits
				}
				if math.Float32bits(got) != want {
					t.Fatalf("%s of %v and %v is %#x, want %#x", name, a, b, math.Float32bits(got), want)
				}
			}
		}
	}
}
