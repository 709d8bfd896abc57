package ctr

import (
	"maps"
	"math"
	"slices"
)

// logitSteps is the resolution of the AUC: logits closer than its inverse may count as tied. It
// bounds the memory for a test set of any size.
const logitSteps = 1 << 15

type metrics struct {
	counts              map[int32][2]int64 // negatives and positives at each logit
	examples, positives int64
	loss                float64
}

func (m *metrics) add(logit float64, positive bool) {
	if m.counts == nil {
		m.counts = map[int32][2]int64{}
	}
	step := int32(math.Round(logit * logitSteps))
	counts := m.counts[step]
	if positive {
		counts[1]++
		m.positives++
	} else {
		counts[0]++
	}
	m.counts[step] = counts
	m.examples++
	m.loss += logLoss(sigmoid(logit), positive)
}

func (m *metrics) logLoss() float64 { return m.loss / float64(m.examples) }

// auc is the chance that a positive outranks a negative, with ties as halves. It needs one of each.
func (m *metrics) auc() float64 {
	var below, wins float64
	for _, step := range slices.Sorted(maps.Keys(m.counts)) {
		negatives, positives := float64(m.counts[step][0]), float64(m.counts[step][1])
		wins += positives * (below + negatives/2)
		below += negatives
	}
	return wins / (below * float64(m.positives))
}
