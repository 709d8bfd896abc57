package main

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"
)

// matrix holds weights, or a batch with one example in each row.
type matrix = blas32.General

func newMatrix(rows, cols int) matrix {
	return matrix{Rows: rows, Cols: cols, Stride: cols, Data: make([]float32, rows*cols)}
}

func row(m matrix, i int) []float32 { return m.Data[i*m.Cols:][:m.Cols] }

// layer computes x·weights + bias.
type layer struct {
	weights, weightsGrad matrix
	bias, biasGrad       []float32
}

func newLayer(random *rand.Rand, in, out int) layer {
	l := layer{newMatrix(in, out), newMatrix(in, out), make([]float32, out), make([]float32, out)}
	for i := range l.weights.Data {
		l.weights.Data[i] = float32(random.NormFloat64() * math.Sqrt(2/float64(in)))
	}
	return l
}

func (l layer) forward(x matrix) matrix {
	y := newMatrix(x.Rows, len(l.bias))
	for i := range y.Rows {
		copy(row(y, i), l.bias)
	}
	blas32.Gemm(blas.NoTrans, blas.NoTrans, 1, x, l.weights, 1, y)
	return y
}

// backward sets the layer's gradients, given its input and the gradient of its output.
func (l layer) backward(x, dy matrix) {
	blas32.Gemm(blas.Trans, blas.NoTrans, 1, x, dy, 0, l.weightsGrad)
	clear(l.biasGrad)
	for i, d := range dy.Data {
		l.biasGrad[i%dy.Cols] += d
	}
}

// network is two layers with a ReLU between them.
type network struct{ hidden, output layer }

// param is one of the network's arrays and its gradient, in the network's own memory.
type param struct {
	name         string
	shape        []int
	values, grad []float32
}

func (n network) params() []param {
	h, o := n.hidden, n.output
	return []param{
		{"hidden.weights", []int{h.weights.Rows, h.weights.Cols}, h.weights.Data, h.weightsGrad.Data},
		{"hidden.bias", []int{len(h.bias)}, h.bias, h.biasGrad},
		{"output.weights", []int{o.weights.Rows, o.weights.Cols}, o.weights.Data, o.weightsGrad.Data},
		{"output.bias", []int{len(o.bias)}, o.bias, o.biasGrad},
	}
}

func (n network) forward(batch []image) (x, hidden, scores matrix) {
	x = newMatrix(len(batch), pixels)
	for i, image := range batch {
		for j, pixel := range image.pixels {
			x.Data[i*pixels+j] = float32(pixel) / 255
		}
	}
	hidden = n.hidden.forward(x)
	for i, h := range hidden.Data {
		hidden.Data[i] = max(h, 0)
	}
	return x, hidden, n.output.forward(hidden)
}

// backward sets every gradient, for the batch's mean cross-entropy.
func (n network) backward(batch []image) {
	x, hidden, dScores := n.forward(batch)
	for i, image := range batch {
		d := row(dScores, i)
		softmax(d)
		d[image.label]--
		for j := range d {
			d[j] /= float32(len(batch))
		}
	}
	n.output.backward(hidden, dScores)
	dHidden := newMatrix(hidden.Rows, hidden.Cols)
	blas32.Gemm(blas.NoTrans, blas.Trans, 1, dScores, n.output.weights, 0, dHidden)
	for i, h := range hidden.Data {
		if h == 0 {
			dHidden.Data[i] = 0
		}
	}
	n.hidden.backward(x, dHidden)
}

func softmax(scores []float32) {
	top, sum := slices.Max(scores), float32(0)
	for i, s := range scores {
		scores[i] = float32(math.Exp(float64(s - top)))
		sum += scores[i]
	}
	for i := range scores {
		scores[i] /= sum
	}
}

func (n network) accuracy(images []image) float64 {
	_, _, scores := n.forward(images)
	right := 0
	for i, image := range images {
		if s := row(scores, i); slices.Index(s, slices.Max(s)) == image.label {
			right++
		}
	}
	return float64(right) / float64(len(images))
}
