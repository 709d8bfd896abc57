package kernel

import (
	"math"

	"github.com/x448/float16"
)

// These are the plain conversions of IEEE 754: to the nearest, ties to even, and to an infinity on overflow.
// The packings of the same names keep finite floats finite instead.

// ToFloat16 rounds x to half precision.
func ToFloat16(x float32) uint16 { return float16.Fromfloat32(x).Bits() }

// FromFloat16 returns the value of a float16.
func FromFloat16(bits uint16) float32 { return float16.Frombits(bits).Float32() }

// ToBFloat16 rounds x to its upper half.
func ToBFloat16(x float32) uint16 {
	bits := math.Float32bits(x)
	if x != x {
		return uint16((bits | quietBits) >> 16) // its payload may be all in the lower half
	}
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}

// FromBFloat16 returns the value of a bfloat16.
func FromBFloat16(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }

// halvesInVectors checks the lengths, and returns how many values are for the assembly.
func halvesInVectors(halves []uint16, x []float32) int {
	if len(halves) != len(x) {
		panic(badLengths)
	}
	if !usePacking {
		return 0
	}
	return len(x) &^ (lanes - 1)
}

// NarrowFloat16 is ToFloat16 on a slice.
func NarrowFloat16(dst []uint16, x []float32) {
	n := halvesInVectors(dst, x)
	if n > 0 {
		narrowFloat16AVX2(&dst[0], &x[0], n)
	}
	for i := n; i < len(x); i++ {
		dst[i] = ToFloat16(x[i])
	}
}

// WidenFloat16 is FromFloat16 on a slice.
func WidenFloat16(dst []float32, x []uint16) {
	n := halvesInVectors(x, dst)
	if n > 0 {
		widenFloat16AVX2(&x[0], &dst[0], n)
	}
	for i := n; i < len(x); i++ {
		dst[i] = FromFloat16(x[i])
	}
}

// NarrowBFloat16 is ToBFloat16 on a slice.
func NarrowBFloat16(dst []uint16, x []float32) {
	n := halvesInVectors(dst, x)
	if n > 0 {
		narrowBFloat16AVX2(&dst[0], &x[0], n)
	}
	for i := n; i < len(x); i++ {
		dst[i] = ToBFloat16(x[i])
	}
}

// WidenBFloat16 is FromBFloat16 on a slice.
func WidenBFloat16(dst []float32, x []uint16) {
	n := halvesInVectors(x, dst)
	if n > 0 {
		widenBFloat16AVX2(&x[0], &dst[0], n)
	}
	for i := n; i < len(x); i++ {
		dst[i] = FromBFloat16(x[i])
	}
}
