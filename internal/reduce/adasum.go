package reduce

import "github.com/braid-ml/braid/internal/kernel"

// Adasum's result is a weighted sum of the ranks' vectors, and the weights depend only on their dot products.
// So ranks that each hold a slice of every vector add up one small matrix, whatever the depth of the tree.

// Gram adds the dot product of sources i and j to gram[i*n+j], for n sources of a real float type.
func Gram(gram []float64, t Type, sources [][]byte) {
	if len(sources) == 0 {
		return
	}
	n, size, step := len(sources), len(sources[0]), block*t.Size()
	checkLengths(size, sources)
	var left, right [block]float32
	for from := 0; from < size; from += step {
		to := min(from+step, size)
		for i, a := range sources {
			var x []float32
			if t != Float64 {
				x = widen(t, &left, a[from:to])
			}
			for j, b := range sources[:i+1] {
				var product float64
				if t == Float64 {
					product = dot(kernel.View[float64](a[from:to]), kernel.View[float64](b[from:to]))
				} else {
					product = dot(x, widen(t, &right, b[from:to]))
				}
				if gram[i*n+j] += product; i != j {
					gram[j*n+i] += product
				}
			}
		}
	}
}

// dot works in float64, in which no square of a float32 overflows or vanishes.
func dot[F float](x, y []F) float64 {
	var a, b, c, d float64
	for ; len(x) >= 4 && len(y) >= 4; x, y = x[4:], y[4:] {
		a += float64(float64(x[0]) * float64(y[0]))
		b += float64(float64(x[1]) * float64(y[1]))
		c += float64(float64(x[2]) * float64(y[2]))
		d += float64(float64(x[3]) * float64(y[3]))
	}
	for i, v := range x {
		a += float64(float64(v) * float64(y[i]))
	}
	return (a + b) + (c + d)
}

// AdasumWeights returns the weight of each of n vectors in their Adasum, given their dot products.
//
// Neighbours a and b combine as (1 − a·b/2|a|²)a + (1 − a·b/2|b|²)b, and so do the results, up a tree.
// An odd one out moves up unchanged. A vector that is zero leaves its neighbour as it is.
func AdasumWeights(gram []float64, n int) []float64 {
	t := tree{gram, make([]float64, n)}
	for i := range t.weights {
		t.weights[i] = 1
	}
	for width := 1; width < n; width *= 2 {
		for from := 0; from+width < n; from += 2 * width {
			t.merge(branch{from, from + width}, branch{from + width, min(from+2*width, n)})
		}
	}
	return t.weights
}

type tree struct{ gram, weights []float64 }

// branch is the weighted sum of a run of vectors.
type branch struct{ from, to int }

func (t tree) merge(a, b branch) {
	ab, aa, bb := t.dot(a, b), t.square(a), t.square(b)
	if aa == 0 || bb == 0 {
		return
	}
	for i := a.from; i < a.to; i++ {
		t.weights[i] *= 1 - ab/(2*aa)
	}
	for i := b.from; i < b.to; i++ {
		t.weights[i] *= 1 - ab/(2*bb)
	}
}

func (t tree) dot(a, b branch) float64 {
	var sum float64
	for i := a.from; i < a.to; i++ {
		for j := b.from; j < b.to; j++ {
			sum += float64(t.weights[i] * t.weights[j] * t.gram[i*len(t.weights)+j])
		}
	}
	return sum
}

// square returns |a|², or 0 if a's vectors cancel so well that only rounding errors are left to divide by.
func (t tree) square(a branch) float64 {
	var parts float64
	for i := a.from; i < a.to; i++ {
		parts += t.dot(branch{i, i + 1}, branch{i, i + 1})
	}
	square := t.dot(a, a)
	if square < parts*1e-12 {
		return 0
	}
	return square
}

// Weigh sets dst to the sum of weights[i] * sources[i], which are of a real float type. It adds in float64.
func Weigh(dst []byte, t Type, sources [][]byte, weights []float64) {
	checkLengths(len(dst), sources)
	var totals [block]float64
	var singles [block]float32
	for from, step := 0, block*t.Size(); from < len(dst); from += step {
		to := min(from+step, len(dst))
		total := totals[:(to-from)/t.Size()]
		clear(total)
		for i, source := range sources {
			if t == Float64 {
				axpy(total, weights[i], kernel.View[float64](source[from:to]))
			} else {
				axpy(total, weights[i], widen(t, &singles, source[from:to]))
			}
		}
		switch t {
		case Float64:
			round(kernel.View[float64](dst[from:to]), total)
		case Float32:
			round(kernel.View[float32](dst[from:to]), total)
		default:
			round(singles[:], total)
			narrow(t, dst[from:to], singles[:len(total)])
		}
	}
}

func axpy[F float](total []float64, a float64, x []F) {
	total = total[:len(x)]
	for i, v := range x {
		total[i] += float64(a * float64(v))
	}
}

func round[F float](dst []F, x []float64) {
	for i, v := range x {
		dst[i] = oneNaN(F(v))
	}
}
