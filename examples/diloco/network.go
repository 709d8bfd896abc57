package main

import (
	"math"
	"math/rand/v2"
)

const inputs, hidden = 8, 128

// network is a perceptron with one layer of ReLUs. Each unit has its input weights, its bias and
// its output weight, side by side.
type network []float32

const bias, output, unitSize = inputs, inputs + 1, inputs + 2

func newNetwork(random *rand.Rand) network {
	n := make(network, hidden*unitSize)
	for i := range n {
		n[i] = 0.2 * float32(random.NormFloat64())
	}
	return n
}

// draw returns a point, and 1 if it is inside a sphere that holds half of them. No line can tell.
func draw(random *rand.Rand) (x [inputs]float32, inside float32) {
	var square float32
	for i := range x {
		x[i] = float32(random.NormFloat64())
		square += x[i] * x[i]
	}
	if square < 7.344 {
		inside = 1
	}
	return x, inside
}

// forward returns the probability that x is inside, and the units' activations.
func (n network) forward(x [inputs]float32) (p float32, active [hidden]float32) {
	var logit float32
	for h := range active {
		unit := n[h*unitSize:][:unitSize]
		sum := unit[bias]
		for i := range x {
			sum += unit[i] * x[i]
		}
		active[h] = max(sum, 0)
		logit += unit[output] * active[h]
	}
	return float32(1 / (1 + math.Exp(float64(-logit)))), active
}

// gradient sets grad to that of the mean log loss of a new batch.
func (n network) gradient(grad []float32, data *rand.Rand, batch int) {
	clear(grad)
	for range batch {
		x, inside := draw(data)
		p, active := n.forward(x)
		miss := (p - inside) / float32(batch)
		for h, a := range active {
			if a > 0 {
				unit, back := grad[h*unitSize:][:unitSize], miss*n[h*unitSize+output]
				unit[output] += miss * a
				unit[bias] += back
				for i := range x {
					unit[i] += back * x[i]
				}
			}
		}
	}
}

func (n network) score(data *rand.Rand, examples int) (accuracy, loss float64) {
	for range examples {
		x, inside := draw(data)
		p, _ := n.forward(x)
		miss := math.Abs(float64(p - inside))
		if miss < 0.5 {
			accuracy++
		}
		loss -= math.Log1p(-miss)
	}
	return accuracy / float64(examples), loss / float64(examples)
}
