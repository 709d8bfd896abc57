package main

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

const features, classes = 40, 5

// model is softmax regression, trained by SGD with momentum. It knows nothing of braid.
type model struct{ weights, velocity *mat.Dense }

func newModel() *model {
	return &model{mat.NewDense(features, classes, nil), mat.NewDense(features, classes, nil)}
}

// learn takes one step on a batch, which has an example in each row of x.
func (m *model) learn(x *mat.Dense, labels []int) {
	miss := m.predict(x)
	for i, label := range labels {
		miss.RawRowView(i)[label]--
	}
	var grad mat.Dense
	grad.Mul(x.T(), miss)
	velocity := m.velocity.RawMatrix().Data
	floats.AddScaledTo(velocity, grad.RawMatrix().Data, 0.9, velocity)
	floats.AddScaled(m.weights.RawMatrix().Data, -0.02/float64(len(labels)), velocity)
}

// predict returns each example's probability of each class.
func (m *model) predict(x *mat.Dense) *mat.Dense {
	var p mat.Dense
	p.Mul(x, m.weights)
	for i := range p.RawMatrix().Rows {
		row := p.RawRowView(i)
		total := floats.LogSumExp(row)
		for k := range row {
			row[k] = math.Exp(row[k] - total)
		}
	}
	return &p
}

func (m *model) score(x *mat.Dense, labels []int) (accuracy, loss float64) {
	p, n := m.predict(x), float64(len(labels))
	for i, label := range labels {
		if floats.MaxIdx(p.RawRowView(i)) == label {
			accuracy += 1 / n
		}
		loss -= math.Log(p.At(i, label)) / n
	}
	return accuracy, loss
}

// draw makes n examples: noise, with every fifth feature raised from the one of its class.
func draw(random *rand.Rand, n int) (x *mat.Dense, labels []int) {
	x, labels = mat.NewDense(n, features, nil), make([]int, n)
	for i := range labels {
		labels[i] = random.IntN(classes)
		for j := range features {
			x.Set(i, j, random.NormFloat64())
			if j%classes == labels[i] {
				x.RawRowView(i)[j] += 1.25
			}
		}
	}
	return x, labels
}
