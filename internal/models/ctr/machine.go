package ctr

import "math"

// machine is the model's arithmetic over the rows of one batch:
//
//	logit = Offset + bias + Σ wᵢxᵢ + Pairing Σ(i<j) ⟨vᵢ,vⱼ⟩ xᵢxⱼ
//
// With no factors v it is logistic regression.
type machine struct {
	*spec
	weights, factors         []float32
	weightGrads, factorGrads []float32
	sum                      []float32 // Σ vᵢxᵢ of the last example
}

// maxLogit keeps a float32 probability short of 0 and 1.
const maxLogit = 16

func (m *machine) resize(rows int) {
	m.weights, m.factors, m.sum = resize(m.weights, rows), resize(m.factors, rows*m.Dim), resize(m.sum, m.Dim)
}

func (m *machine) logit(features []feature) float64 {
	linear := m.weights[0]
	for _, f := range features {
		linear += m.weights[f.row] * f.value
	}
	var pairs float32
	if dim, sum := m.Dim, m.sum; dim > 0 {
		clear(sum)
		for _, f := range features {
			var square float32
			for k, v := range m.factors[int(f.row)*dim:][:len(sum)] {
				sum[k] += v * f.value
				square += v * v
			}
			pairs -= square * f.value * f.value
		}
		for _, s := range sum {
			pairs += s * s
		}
	}
	return min(max(m.Offset+float64(linear)+m.Pairing*float64(pairs)/2, -maxLogit), maxLogit)
}

// gradients sums the batch's gradients, times weight, and returns its mean loss.
func (m *machine) gradients(b *batch, weight float32) float64 {
	m.weightGrads, m.factorGrads = resize(m.weightGrads, len(m.weights)), resize(m.factorGrads, len(m.factors))
	clear(m.weightGrads)
	clear(m.factorGrads)
	var loss float64
	for i, label := range b.labels {
		features := b.example(i)
		p := sigmoid(m.logit(features))
		loss += logLoss(p, label == 1)
		slope := weight * (float32(p) - label)
		m.weightGrads[0] += slope
		for _, f := range features {
			m.weightGrads[f.row] += slope * f.value
		}
		if m.Dim > 0 {
			m.addFactorGradients(features, slope*float32(m.Pairing), weight*factorDecay*float32(m.Pairing))
		}
	}
	return loss / float64(len(b.labels))
}

func (m *machine) addFactorGradients(features []feature, slope, decay float32) {
	sum := m.sum
	for _, f := range features {
		at, g := int(f.row)*len(sum), slope*f.value
		grads := m.factorGrads[at:][:len(sum)]
		for k, v := range m.factors[at:][:len(sum)] {
			grads[k] += g*(sum[k]-v*f.value) + decay*v
		}
	}
}

func sigmoid(logit float64) float64 { return 1 / (1 + math.Exp(-logit)) }

func logLoss(p float64, positive bool) float64 {
	if !positive {
		p = 1 - p
	}
	return -math.Log(p)
}
