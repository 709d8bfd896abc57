package ctr

import (
	"cmp"
	"math"

	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

// The defaults follow from the data's size and not from a data set: each holds an effect on the
// logit constant, however many features an example has.
const (
	// priorLogit is how far the weights are expected to move a logit, as a standard deviation.
	priorLogit = 2.5

	// fadeShare is the last share of training, over which gradients fade to nothing. That averages
	// out the noise of the last batches, which would skew every probability.
	fadeShare = 0.5

	// factorDecay pulls a factor towards zero each time an example uses it.
	factorDecay = 0.01
)

func (s *spec) defaultRate() float64 { return 1.5 / math.Sqrt(s.Size) }

func (s *spec) weightsConfig(c Config, epochs, workers int) sparse.Config {
	l2 := max(s.Size/(priorLogit*priorLogit), 1) // among few features, one weight is still about 1 at most
	if c.L2 != nil {
		l2 = *c.L2
	}
	return sparse.Config{Dim: 1, Rule: optim.FTRL{
		Rate: cmp.Or(c.Rate, s.defaultRate()),
		// A crowd of workers, each blind to the others, overshoots even with batches of one.
		Beta: max(1, float64(workers)/16),
		// FTRL weighs its penalty against the gradients of all epochs.
		L2: l2 * float64(epochs) * (1 - fadeShare/2),
	}}
}

func (s *spec) factorsConfig(c Config, seed uint64) sparse.Config {
	return sparse.Config{
		Dim: s.Dim, Seed: seed, Init: sparse.Normal{Std: 0.3 / math.Sqrt(float64(s.Dim))},
		Rule: optim.RowAdagrad{
			Rate: 2 / s.Size * cmp.Or(c.Rate/s.defaultRate(), 1),
			// The squared gradient of one example among factors of unit size. Without it, an id seen
			// once would take a full step, and learn that example by heart.
			Accumulator: s.Pairing * s.Pairing * s.Size / 4,
		},
	}
}

// fade returns the weight of the gradients once a share of training is done. It is the trainer's
// own share and not the job's step, so that a slow trainer's examples count like a fast one's.
func fade(done float64) float32 { return float32(min(1, (1-done)/fadeShare)) }

// batchSize returns how many examples a worker takes, once the job has seen so many. Training is
// stable while the examples whose gradients are under way, times the step size, stay below a bound;
// and the step size falls as the root of the examples seen.
func (s *spec) batchSize(seen int64, workers int) int {
	size := 8 * math.Sqrt(float64(seen)/s.Size) / float64(workers)
	if s.Dim > 0 {
		size /= 2 // a step on both factors of a pair moves the logit twice
	}
	return max(1, int(size))
}

// batchWords bounds the memory of a batch and of its rows.
func (s *spec) batchWords() int { return (1 << 20) / max(s.Dim, 16) }

// batchEnd returns where a batch of at most size examples ends.
func (s *spec) batchEnd(p *pile, from, size int) int {
	to := from
	for room := s.batchWords(); room > 0 && to < min(from+size, len(p.starts)); to++ {
		room -= p.example(to).words()
	}
	return to
}
