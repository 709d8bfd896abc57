package ctr

import (
	"cmp"
	"math"

	"github.com/braid-ml/braid/internal/models"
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

func (s *spec) weightsConfig(c Config, run models.Run) sparse.Config {
	l2 := max(s.Size/(priorLogit*priorLogit), 1) // among few features, one weight is still about 1 at most
	if c.L2 != nil {
		l2 = *c.L2
	}
	if run.Local() { // each trainer's rule sees only its share of the gradients
		l2 /= float64(run.Parts)
	}
	return sparse.Config{Dim: 1, Rule: optim.FTRL{
		Rate: cmp.Or(c.Rate, s.defaultRate()),
		// A crowd of workers, each blind to the others, overshoots even with batches of one.
		Beta: max(1, float64(run.Crowd())/16),
		// FTRL weighs its penalty against the gradients of all epochs.
		L2: l2 * float64(run.Epochs) * (1 - fadeShare/2),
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

// fade returns the weight of the gradients once a share of training is done.
func fade(done float64) float32 { return float32(min(1, (1-done)/fadeShare)) }

const minBatchScale, maxBatchScale = 0.1, 64

func (c Config) batchScale() float64 { return cmp.Or(c.BatchScale, 1) }

// batchSize returns how many examples a worker takes, once the job has seen so many. Training is
// stable while the examples whose gradients are under way, times the step size, stay below a bound;
// and the step size falls as the root of the examples seen.
func (s *spec) batchSize(c Config, seen int64, workers int) int {
	size := 8 * c.batchScale() * math.Sqrt(float64(seen)/s.Size) / float64(workers)
	if s.Dim > 0 {
		size /= 2 // a step on both factors of a pair moves the logit twice
	}
	return max(1, int(size))
}

// A run in a local mode has so many exchanges if the link keeps up, and waits rather than have under the least.
const exchanges, leastExchanges = 100, 50

// localDefaults spaces exchanges by the steps that batchSize makes of a trainer's examples.
func (s *spec) localDefaults(c Config, rows int64, run models.Run) models.Defaults {
	examples := rows * int64(run.Epochs) / int64(run.Parts)
	steps := 2 * examples / int64(s.batchSize(c, examples, run.Crowd()))
	return models.Defaults{Steps: int(steps / exchanges), MaxSteps: int(steps / leastExchanges), Outer: optim.SGD{Rate: 1}}
}

// batchWords bounds the memory of a batch and of its rows, before --batch-scale.
func (s *spec) batchWords() int { return (1 << 20) / max(s.Dim, 16) }

const (
	// A trainer gets about so many chunks in a run, so that few are repeated and none is long waited for.
	chunksEach = 32
	// A chunk has enough rows to be worth a lease, and takes about so many words at most once parsed: 8 MiB.
	minChunkRows, maxChunkWords = 100, 1 << 20
)

// chunks returns how many an epoch has.
func (s *spec) chunks(rows int64, run models.Run) int {
	share := float64(rows) / float64(run.Parts)
	each := min(math.Ceil(chunksEach/float64(run.Epochs)), math.Floor(share/minChunkRows))
	each = max(each, math.Ceil(share*(1+2*s.Size)/maxChunkWords))
	return int(min(int64(each)*int64(run.Parts), rows))
}
