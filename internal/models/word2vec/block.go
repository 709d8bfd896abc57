package word2vec

import (
	"math/rand/v2"
	"slices"
)

// lineEnd stands between the words of two lines.
const lineEnd = -1

// reuse is how many words share each negative of a block.
const reuse = 8

// block is a stretch of text with the ids of all the rows that it trains.
type block struct {
	ids      []uint64 // distinct words: first those of the text, then those that are only negatives
	inText   int      // how many of ids are in the text
	text     []int32  // indexes into ids, and lineEnd
	noise    []int32  // indexes into ids: the pool that negatives come from
	progress float64  // the share of the run that came before this block
}

// fill makes the block hold text, given as ranks. index has a zero for every word of the
// vocabulary, and is left so.
func (b *block) fill(text []int32, p *plan, index []int32, rng *rand.Rand) {
	b.ids, b.text, b.noise = b.ids[:0], slices.Grow(b.text[:0], len(text)), b.noise[:0]
	local := func(word int32) int32 {
		if word == lineEnd {
			return lineEnd
		}
		if index[word] == 0 {
			b.ids = append(b.ids, uint64(word))
			index[word] = int32(len(b.ids))
		}
		return index[word] - 1
	}
	for _, word := range text {
		b.text = append(b.text, local(word))
	}
	b.inText = len(b.ids)
	// Fresh negatives for every word would be most of the rows that travel.
	for range p.Negatives * (len(text)/reuse + 8) {
		b.noise = append(b.noise, local(p.negative(rng)))
	}
	for _, word := range b.ids {
		index[word] = 0
	}
}
