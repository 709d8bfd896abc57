package word2vec

import (
	"math"
	"math/rand/v2"

	"github.com/braid-ml/braid/internal/kernel"
)

// skipGram trains a block's local rows, which lie in the order of b.ids. It returns the mean loss
// of a pair of words.
//
// All the words in a window predict its centre against the same negatives, so those few rows stay
// in the first-level cache.
func (b *block) skipGram(cfg *Config, vectors, contexts *localRows, rate float32, rng *rand.Rand) float64 {
	targets := make([][]float32, 0, cfg.Negatives+1)
	steps := make([]float32, cfg.Negatives+1)
	var loss float64
	pairs := 0
	for at, centre := range b.text {
		if centre == lineEnd {
			continue
		}
		targets = append(targets[:0], contexts.row(centre))
		for range cfg.Negatives {
			if word := b.noise[rng.IntN(len(b.noise))]; word != centre {
				targets = append(targets, contexts.row(word))
			}
		}
		first, last := b.window(at, 1+rng.IntN(cfg.Window))
		for i := first; i <= last; i++ {
			if i != at {
				loss += float64(trainPair(vectors.row(b.text[i]), targets, steps[:len(targets)], rate))
				pairs++
			}
		}
	}
	return loss / float64(max(pairs, 1))
}

// window returns the first and last positions within reach of at, on its line.
func (b *block) window(at, reach int) (first, last int) {
	first, last = at, at
	for first > max(at-reach, 0) && b.text[first-1] != lineEnd {
		first--
	}
	for last < min(at+reach, len(b.text)-1) && b.text[last+1] != lineEnd {
		last++
	}
	return first, last
}

// trainPair moves vector towards targets[0] and away from the other targets, and them likewise.
// steps is scratch.
func trainPair(vector []float32, targets [][]float32, steps []float32, rate float32) (loss float32) {
	kernel.Dots(steps, vector, targets)
	sign := float32(1)
	for t, dot := range steps {
		point := logistic(sign * dot)
		steps[t] = sign * rate * point.slope
		loss += point.loss
		sign = -1
	}
	kernel.Attract(vector, targets, steps)
	return loss
}

const (
	logisticRange = 8
	logisticSteps = 1024
)

// logisticPoint is the loss -ln σ(x) and its downward slope σ(-x).
type logisticPoint struct{ loss, slope float32 }

var logisticTable = func() (table [logisticSteps]logisticPoint) {
	for i := range table {
		x := (float64(i) + 0.5 - logisticSteps/2) * 2 * logisticRange / logisticSteps
		table[i] = logisticPoint{float32(math.Log1p(math.Exp(-x))), float32(1 / (1 + math.Exp(x)))}
	}
	return table
}()

func logistic(x float32) logisticPoint {
	i := int((x + logisticRange) * (logisticSteps / (2 * logisticRange)))
	return logisticTable[min(max(i, 0), logisticSteps-1)]
}
