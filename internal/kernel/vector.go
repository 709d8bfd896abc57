package kernel

import "math"

// lanes is the number of floats in a vector. Shorter slices are quicker without the call into assembly.
const lanes = 8

const (
	signBit    = 1 << 31
	badLengths = "kernel: slices differ in length"
)

// Add computes dst += x.
func Add(dst, x []float32) {
	if len(dst) != len(x) {
		panic(badLengths)
	}
	if useAVX2 && len(x) >= lanes {
		addAVX2(&dst[0], &x[0], len(x))
		return
	}
	for i, v := range x {
		dst[i] += v
	}
}

// Axpy computes dst += a*x.
func Axpy(dst []float32, a float32, x []float32) {
	if len(dst) != len(x) {
		panic(badLengths)
	}
	if useAVX2 && len(x) >= lanes {
		axpyAVX2(&dst[0], &x[0], len(x), a)
		return
	}
	for i, v := range x {
		dst[i] += float32(a * v)
	}
}

// Scale computes dst = a*x.
func Scale(dst []float32, a float32, x []float32) {
	if len(dst) != len(x) {
		panic(badLengths)
	}
	if useAVX2 && len(x) >= lanes {
		scaleAVX2(&dst[0], &x[0], len(x), a)
		return
	}
	for i, v := range x {
		dst[i] = a * v
	}
}

// ScaleClamped computes dst = a*x with x held within ±limit. A NaN stays one.
func ScaleClamped(dst []float32, a float32, x []float32, limit float32) {
	if len(dst) != len(x) {
		panic(badLengths)
	}
	if useAVX2 && len(x) >= lanes {
		scaleClampedAVX2(&dst[0], &x[0], len(x), a, limit)
		return
	}
	for i, v := range x {
		dst[i] = a * clamp(v, limit)
	}
}

// Dot returns the sum of x[i]*y[i], added in the same order on every CPU.
func Dot(x, y []float32) float32 {
	if len(x) != len(y) {
		panic(badLengths)
	}
	var sum float32
	if len(x) >= lanes {
		if useAVX2 {
			return dotAVX2(&x[0], &y[0], len(x))
		}
		whole := len(x) &^ (lanes - 1)
		sum = dotLanes(x[:whole], y[:whole])
		x, y = x[whole:], y[whole:]
	}
	for i, v := range x {
		sum += float32(v * y[i])
	}
	return sum
}

// dotLanes follows the assembly: four vectors of sums, of which the first also takes the
// vectors left over, then folded in halves.
func dotLanes(x, y []float32) float32 {
	var sums [4 * lanes]float32
	for ; len(x) >= len(sums); x, y = x[len(sums):], y[len(sums):] {
		for i := range sums {
			sums[i] += float32(x[i] * y[i])
		}
	}
	for i, v := range x {
		sums[i%lanes] += float32(v * y[i])
	}
	for half := len(sums) / 2; half > 0; half /= 2 {
		for i := range half {
			sums[i] += sums[i+half]
		}
	}
	return sums[0]
}

// MaxAbs returns the largest magnitude in x: NaN or +Inf if x holds a NaN or an infinity, and 0 if it is empty.
func MaxAbs(x []float32) float32 {
	if useAVX2 && len(x) >= lanes {
		return maxAbsAVX2(&x[0], len(x))
	}
	// Without their sign, floats order as integers do, with NaN above Inf.
	var top uint32
	for _, v := range x {
		top = max(top, math.Float32bits(v)&^signBit)
	}
	return math.Float32frombits(top)
}

// clamp and atMost compare as VMINPS and VMAXPS do; the built-in min and max order zeros by sign.
func clamp(x, limit float32) float32 {
	if x < -limit {
		return -limit
	}
	return atMost(x, limit)
}

func atMost(x, limit float32) float32 {
	if x > limit {
		return limit
	}
	return x
}
