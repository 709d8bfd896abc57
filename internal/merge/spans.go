package merge

import (
	"iter"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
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

// eachClipped visits each span of a gradient as the rule bounds it, with its offset. A span is valid until the next.
func eachClipped(rule *wire.Rule, scale float32, grad []float32, visit func(from int, span []float32)) {
	var room *link.Buffer
	var scratch []float32
	if update.Clips(rule) {
		room, scratch = partition.Floats(min(len(grad), protocol.PartitionValues))
	}
	for from, to := range spans(len(grad)) {
		span := grad[from:to]
		if scratch != nil {
			span = scratch[:to-from]
			update.Clip(rule, span, scale, grad[from:to])
		}
		visit(from, span)
	}
	room.Release()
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
