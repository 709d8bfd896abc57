package word2vec

import "math"

const (
	// settling says how fast a row nears its optimum within a block: it is there after about
	// 1/(settling·rate) pairs. At a third of this value, small vocabularies oscillate.
	settling = 0.3

	// memory is how much of a word's recent frequency is left after each block.
	memory = 0.875
)

// damper scales down the change that a block makes to the rows of common words.
//
// A common word is in every block, and each block moves it most of the way to the same optimum.
// Adding up all the blocks in flight would overshoot by their number and diverge, so together they
// get to move it that way once. A rare word is in one of them at most, and keeps its change.
//
// A word can be common in just one stretch of the text. All workers are in about the same stretch,
// so each judges that by its own latest blocks.
type damper struct {
	*plan
	blocks  int32
	recent  []recency // by word
	factors []float32
}

type recency struct {
	block    int32   // the last that held the word
	perBlock float32 // a moving average of its occurrences, as of that block
}

var fading = func() (table [64]float32) {
	for age := range table[:len(table)-1] {
		table[age] = float32(math.Pow(memory, float64(age)))
	}
	return table
}()

// weigh returns a factor for each of b.ids, valid until the next call.
func (d *damper) weigh(b *block, rate, inFlight float32) []float32 {
	d.blocks++
	d.factors = append(d.factors[:0], make([]float32, len(b.ids))...)
	counts := d.factors // each is read before its factor replaces it
	for _, i := range b.text {
		if i != lineEnd {
			counts[i]++
		}
	}
	perOccurrence := settling * rate * float32((d.Window+1)*(d.Negatives+1))
	for i, word := range b.ids {
		expected := float32(d.blockWords) * d.share[word]
		if i < b.inText {
			r := &d.recent[word]
			age := min(uint32(d.blocks-r.block), uint32(len(fading)-1))
			*r = recency{d.blocks, r.perBlock*fading[age] + (1-memory)*counts[i]}
			// One occurrence brought the word here, and says nothing of other blocks.
			expected = max(expected, r.perBlock-(1-memory))
		}
		d.factors[i] = 1
		if together := min(1, expected*perOccurrence) * inFlight; together > 1 {
			d.factors[i] = 1 / together
		}
	}
	return d.factors
}
