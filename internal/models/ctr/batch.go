package ctr

import (
	"math/bits"
	"slices"
	"unsafe"

	"github.com/braid-ml/braid/internal/kernel"
)

// batch is some examples, with each of their ids listed once.
type batch struct {
	ids      []uint64 // ids[0] is the bias
	features []feature
	ends     []int // of each example in features
	labels   []float32
	index    []uint32 // open addressing over ids; 0 is free
	lines    []unsafe.Pointer
}

type feature struct {
	row   uint32 // position in ids
	value float32
}

// fill makes the batch hold some examples.
func (b *batch) fill(examples []example) {
	words := 1
	for _, e := range examples {
		words += e.words()
	}
	b.index = resize(b.index, 1<<bits.Len(uint(words+words/4)))
	clear(b.index)
	b.ids, b.features = append(b.ids[:0], biasID), slices.Grow(b.features[:0], words)
	b.ends, b.labels = b.ends[:0], b.labels[:0]
	for i, e := range examples {
		if i+1 < len(examples) { // once shuffled, they lie far apart
			b.lines = examples[i+1].appendLines(b.lines[:0])
			kernel.Prefetch(b.lines)
		}
		features := b.features
		for _, id := range e.units() {
			features = append(features, feature{b.row(id), 1})
		}
		for pairs := e.pairs(); len(pairs) > 1; pairs = pairs[2:] {
			features = append(features, feature{b.row(pairs[0]), wordValue(pairs[1])})
		}
		b.features = features
		var label float32
		if e.positive() {
			label = 1
		}
		b.ends, b.labels = append(b.ends, len(b.features)), append(b.labels, label)
	}
}

// row saves the map that would take most of a step's time.
func (b *batch) row(id uint64) uint32 {
	mask := uint64(len(b.index) - 1)
	for slot := (id ^ id>>32) * 0x9e37_79b9_7f4a_7c15 >> 32; ; slot++ {
		switch row := b.index[slot&mask]; {
		case row == 0:
			b.index[slot&mask] = uint32(len(b.ids))
			b.ids = append(b.ids, id)
			return uint32(len(b.ids) - 1)
		case b.ids[row] == id:
			return row
		}
	}
}

func (b *batch) example(i int) []feature {
	if i == 0 {
		return b.features[:b.ends[0]]
	}
	return b.features[b.ends[i-1]:b.ends[i]]
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }
