package main

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/braid-ml/braid/internal/kernel"
)

const hidden = 128

// network is the arrays of a 784-128-10 perceptron, or of its gradient. It works an image at a
// time, so that it can skip the half of the pixels that are zero.
type network [4][]float32

const (
	hiddenWeights = iota // a row for each pixel
	hiddenBias
	outputWeights // a row for each class
	outputBias
)

var arrayNames = [...]string{"hidden.weights", "hidden.bias", "output.weights", "output.bias"}

func zeroNetwork() network {
	return network{make([]float32, pixels*hidden), make([]float32, hidden), make([]float32, classes*hidden), make([]float32, classes)}
}

func randomNetwork(random *rand.Rand) network {
	n := zeroNetwork()
	for layer, inputs := range []float64{pixels, hidden} {
		weights := n[2*layer]
		for i := range weights {
			weights[i] = float32(random.NormFloat64() * math.Sqrt(2/inputs))
		}
	}
	return n
}

func row(weights []float32, i int) []float32 { return weights[i*hidden:][:hidden] }

func (n network) forward(im image, h *[hidden]float32) (scores [classes]float32) {
	copy(h[:], n[hiddenBias])
	for i, pixel := range im[:pixels] {
		if pixel != 0 {
			kernel.Axpy(h[:], float32(pixel)*(1.0/255), row(n[hiddenWeights], i))
		}
	}
	for i := range h {
		h[i] = max(h[i], 0)
	}
	for class := range scores {
		scores[class] = n[outputBias][class] + kernel.Dot(h[:], row(n[outputWeights], class))
	}
	return scores
}

// gradient sets grad to that of the batch's mean cross-entropy.
func (n network) gradient(batch []image, grad network) {
	for _, array := range grad {
		clear(array)
	}
	var h, dh [hidden]float32
	for _, im := range batch {
		chances := softmax(n.forward(im, &h))
		chances[im[pixels]]--
		clear(dh[:])
		for class, d := range chances {
			d /= float32(len(batch))
			grad[outputBias][class] += d
			kernel.Axpy(row(grad[outputWeights], class), d, h[:])
			kernel.Axpy(dh[:], d, row(n[outputWeights], class))
		}
		for i := range h {
			if h[i] == 0 {
				dh[i] = 0
			}
		}
		kernel.Add(grad[hiddenBias], dh[:])
		for i, pixel := range im[:pixels] {
			if pixel != 0 {
				kernel.Axpy(row(grad[hiddenWeights], i), float32(pixel)*(1.0/255), dh[:])
			}
		}
	}
}

func softmax(scores [classes]float32) [classes]float32 {
	top, sum := slices.Max(scores[:]), float32(0)
	for i, s := range scores {
		scores[i] = float32(math.Exp(float64(max(s-top, -40)))) // any less would make denormals, which are slow
		sum += scores[i]
	}
	for i := range scores {
		scores[i] /= sum
	}
	return scores
}

// accuracy is in percent.
func (n network) accuracy(images []image) float64 {
	var h [hidden]float32
	right := 0
	for _, im := range images {
		if scores := n.forward(im, &h); slices.Index(scores[:], slices.Max(scores[:])) == int(im[pixels]) {
			right++
		}
	}
	return 100 * float64(right) / float64(len(images))
}
