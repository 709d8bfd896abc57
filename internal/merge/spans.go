package merge

import (
	"iter"

	"github.com/braid-ml/braid/internal/protocol"
)

// spans yields the bounds of each partition's worth of n values. Every pass over a
// variable goes by spans: Go cannot interrupt a copy or a kernel, and one over gigabytes
// can hold up the garbage collector, and so all heartbeats, until the node is taken for dead.
func spans(n int) iter.Seq2[int, int] {
	return func(yield func(from, to int) bool) {
		for i := range protocol.DensePartitions(n) {
			if !yield(protocol.Span(n, i)) {
				return
			}
		}
	}
}

// copyInto copies values into room, which it makes if it is nil.
func copyInto(room, values []float32) []float32 {
	if room == nil {
		room = make([]float32, len(values))
	}
	for from, to := range spans(len(values)) {
		store(room, from, values[from:to])
	}
	return room
}
