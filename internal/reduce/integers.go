package reduce

import (
	"math/bits"

	"github.com/braid-ml/braid/internal/kernel"
)

func foldIntegers[T integer](r Rule, dst []byte, sources [][]byte) {
	if r.Op == Sum && r.Divisor > 1 {
		average[T](r, dst, sources)
		return
	}
	out, pre, post := kernel.View[T](dst), T(int64(r.Pre)), T(int64(r.Post))
	var totals [block]T
	for from := 0; from < len(out); from += block {
		to := min(from+block, len(out))
		total := totals[:to-from]
		multiply(total, pre, kernel.View[T](sources[0])[from:to])
		for _, source := range sources[1:] {
			accumulate(r.Op, total, pre, kernel.View[T](source)[from:to])
		}
		multiply(out[from:to], post, total)
		if r.Divisor > 1 {
			for i := from; i < to; i++ {
				out[i] = T(extend(out[i]).floor(uint64(r.Divisor)))
			}
		}
	}
}

func multiply[T integer](dst []T, a T, x []T) {
	if a == 1 {
		copy(dst, x)
		return
	}
	for i, v := range x {
		dst[i] = a * v
	}
}

func accumulate[T integer](op Op, total []T, a T, x []T) {
	total = total[:len(x)]
	switch op {
	case Sum:
		for i, v := range x {
			total[i] += a * v
		}
	case Min:
		for i, v := range x {
			total[i] = min(total[i], a*v)
		}
	case Max:
		for i, v := range x {
			total[i] = max(total[i], a*v)
		}
	case Product:
		for i, v := range x {
			total[i] *= a * v
		}
	}
}

// average sums in 128 bits, which hold any dividend whose quotient fits in 64.
func average[T integer](r Rule, dst []byte, sources [][]byte) {
	out, scale := kernel.View[T](dst), extend(int64(r.Pre)).times(extend(int64(r.Post)))
	var totals [block]wide
	for from := 0; from < len(out); from += block {
		to := min(from+block, len(out))
		total := totals[:to-from]
		clear(total)
		for _, source := range sources {
			for i, v := range kernel.View[T](source)[from:to] {
				total[i] = total[i].plus(extend(v))
			}
		}
		for i, sum := range total {
			out[from+i] = T(sum.times(scale).floor(uint64(r.Divisor)))
		}
	}
}

// wide is a signed integer of 128 bits, in two's complement.
type wide struct{ high, low uint64 }

func extend[T integer](x T) wide {
	var high uint64
	if x < 0 {
		high = ^high
	}
	return wide{high, uint64(x)}
}

func (a wide) plus(b wide) wide {
	low, carry := bits.Add64(a.low, b.low, 0)
	return wide{a.high + b.high + carry, low}
}

func (a wide) times(b wide) wide {
	high, low := bits.Mul64(a.low, b.low)
	return wide{high + a.high*b.low + a.low*b.high, low}
}

// floor returns the low 64 bits of a / divisor, rounded down.
func (a wide) floor(divisor uint64) uint64 {
	// For a negative a, the floor is ^(^a / divisor).
	sign := uint64(int64(a.high) >> 63)
	high := a.high ^ sign
	if high >= divisor {
		high %= divisor
	}
	quotient, _ := bits.Div64(high, a.low^sign, divisor)
	return quotient ^ sign
}
