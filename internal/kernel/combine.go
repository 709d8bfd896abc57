package kernel

import "math"

// The kernels in this file give one NaN, quietBits, whatever went in. CPUs differ in the sign and payload that
// they choose, and the ranks of a collective must agree on every bit.
const quietBits = 0x7fc00000

func oneNaN(x float32) float32 {
	if x != x {
		return math.Float32frombits(quietBits)
	}
	return x
}

// inVectors checks the lengths, and says whether to use the assembly.
func inVectors(dst, x, y []float32) bool {
	if len(dst) != len(x) || len(dst) != len(y) {
		panic(badLengths)
	}
	return useAVX2 && len(dst) >= lanes
}

// Sum computes dst = x + y.
func Sum(dst, x, y []float32) {
	if inVectors(dst, x, y) {
		sumAVX2(&dst[0], &x[0], &y[0], len(dst))
		return
	}
	for i := range dst {
		dst[i] = oneNaN(x[i] + y[i])
	}
}

// Product computes dst = x * y.
func Product(dst, x, y []float32) {
	if inVectors(dst, x, y) {
		productAVX2(&dst[0], &x[0], &y[0], len(dst))
		return
	}
	for i := range dst {
		dst[i] = oneNaN(x[i] * y[i])
	}
}

// Min computes dst = min(x, y), as the built-in does: a NaN wins, and -0 is below +0.
func Min(dst, x, y []float32) {
	if inVectors(dst, x, y) {
		minAVX2(&dst[0], &x[0], &y[0], len(dst))
		return
	}
	for i := range dst {
		dst[i] = oneNaN(min(x[i], y[i]))
	}
}

// Max computes dst = max(x, y), as the built-in does.
func Max(dst, x, y []float32) {
	if inVectors(dst, x, y) {
		maxAVX2(&dst[0], &x[0], &y[0], len(dst))
		return
	}
	for i := range dst {
		dst[i] = oneNaN(max(x[i], y[i]))
	}
}

// Ratio computes dst = a*x / b.
func Ratio(dst []float32, a float32, x []float32, b float32) {
	if inVectors(dst, x, x) {
		ratioAVX2(&dst[0], &x[0], len(dst), a, b)
		return
	}
	for i, v := range x {
		dst[i] = oneNaN(a * v / b)
	}
}

// SumRatio is Sum and then Ratio in one pass, in which the division hides behind the wait for memory.
func SumRatio(dst []float32, a float32, x, y []float32, b float32) {
	if inVectors(dst, x, y) {
		sumRatioAVX2(&dst[0], &x[0], &y[0], len(dst), a, b)
		return
	}
	for i := range dst {
		dst[i] = oneNaN(a * (x[i] + y[i]) / b)
	}
}
