package word2vec

import (
	"math"
	"math/rand/v2"
	"strings"

	"github.com/braid-ml/braid/internal/models"
)

// Larger blocks move fewer rows for each word, but train on older values. So the workers share a
// number of words: roundWords, or less if that gives a run fewer than minRounds.
const (
	roundWords    = 4096
	minRounds     = 1000
	minBlockWords = 64
	maxBlockWords = 1024
)

// plan is what every worker derives from the vocabulary and the flags. It is read-only.
type plan struct {
	Config
	ranks       map[string]int32
	keep        []float32 // by word: the chance that subsampling keeps it
	share       []float32 // by word: its share of the kept words
	noise       []float64 // by word: the chance that a negative is this word or an earlier one
	guide       []int32   // the first word that a draw from each of so many equal stretches of chance can give
	total, kept float64   // words in one epoch, before and after subsampling
	blockWords  int
}

func newPlan(cfg Config, v *vocabulary, run models.Run) *plan {
	workers := run.Crowd()
	p := &plan{Config: cfg, ranks: make(map[string]int32, len(v.Words))}
	var noise float64
	for _, n := range v.Counts {
		p.total += float64(n)
	}
	for i, word := range v.Words {
		n, keep := float64(v.Counts[i]), 1.0
		if ratio := cfg.Sample * p.total / n; ratio > 0 {
			keep = min(1, math.Sqrt(ratio)+ratio)
		}
		noise += math.Pow(n, 0.75)
		p.ranks[strings.Clone(word)] = int32(i) // so that frequent words lie together in memory
		p.keep = append(p.keep, float32(keep))
		p.noise = append(p.noise, noise)
		p.kept += keep * n
	}
	for i, n := range v.Counts {
		p.share = append(p.share, p.keep[i]*float32(float64(n)/p.kept))
		p.noise[i] /= noise
		for float64(len(p.guide)) <= p.noise[i]*float64(len(v.Counts)) {
			p.guide = append(p.guide, int32(i))
		}
	}
	words := min(roundWords, p.kept*float64(run.Epochs)/minRounds)
	p.blockWords = min(max(int(words)/workers, minBlockWords), maxBlockWords)
	return p
}

// inFlight returns how many blocks, over all workers, are pulled and not yet pushed.
func inFlight(run models.Run) float32 {
	if !run.Eager() { // no block is pulled ahead
		return float32(run.Crowd())
	}
	return float32(2 * run.Crowd())
}

// negative draws a word in proportion to its count to the power 3/4.
func (p *plan) negative(rng *rand.Rand) int32 {
	chance := rng.Float64()
	word := p.guide[int(chance*float64(len(p.noise)))]
	for p.noise[word] < chance {
		word++
	}
	return word
}
