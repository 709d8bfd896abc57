package rowstore

import (
	"math/bits"
	"testing"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/sparse"
)

const benchRows, benchBatch, benchDim = 10_000_000, 4096, 16

// measure calls f with batches of ids from next.
func measure(next func() uint64, f func(ids []uint64, rows []float32)) func(*testing.B) {
	return func(b *testing.B) {
		ids, rows := make([]uint64, benchBatch), make([]float32, benchBatch*benchDim)
		for b.Loop() {
			for i := range ids {
				ids[i] = next()
			}
			f(ids, rows)
		}
		b.ReportMetric(float64(b.N)*benchBatch/b.Elapsed().Seconds()/1e6, "Mrows/s")
	}
}

// below returns a cheap source of scattered ids under n.
func below(n uint64) func() uint64 {
	var state uint64
	return func() uint64 {
		state++
		id, _ := bits.Mul64(mix(state), n)
		return id
	}
}

func BenchmarkStore(b *testing.B) {
	s := open(b, sparse.Config{Dim: benchDim})
	for first := 0; first < benchRows; first += 10_000 {
		push(b, s, 0, span(first, 10_000)...)
	}
	b.Run("Pull", measure(below(benchRows), s.Pull))
	b.Run("Push", measure(below(benchRows), func(ids []uint64, grads []float32) { must(b, s.Push(ids, nil, grads, 0)) }))
}

// BenchmarkMap is the plain alternative: a map from ids to offsets in one slice.
func BenchmarkMap(b *testing.B) {
	offsets, values := map[uint64]int{}, make([]float32, benchRows*benchDim)
	for i := range benchRows {
		offsets[uint64(i)], values[i*benchDim] = i*benchDim, 1
	}
	b.Run("Pull", measure(below(benchRows), func(ids []uint64, rows []float32) {
		for i, id := range ids {
			copy(rows[i*benchDim:], values[offsets[id]:][:benchDim])
		}
	}))
	b.Run("Push", measure(below(benchRows), func(ids []uint64, grads []float32) {
		for i, id := range ids {
			kernel.Axpy(values[offsets[id]:][:benchDim], -1, grads[i*benchDim:][:benchDim])
		}
	}))
}

func BenchmarkNewIDs(b *testing.B) {
	for _, bench := range []struct {
		name string
		sparse.Config
	}{
		{"Zeros", sparse.Config{}},
		{"Uniform", sparse.Config{Init: sparse.Uniform{Scale: 1}}},
		{"Normal", sparse.Config{Init: sparse.Normal{Std: 1}}},
		{"Counted", sparse.Config{Admit: 2}},
		{"Evicting", sparse.Config{MaxBytes: 64 << 20}},
	} {
		bench.Dim = benchDim
		s := open(b, bench.Config)
		b.Run(bench.name, measure(below(1<<63), func(ids []uint64, grads []float32) { must(b, s.Push(ids, nil, grads, 0)) }))
		s.Close()
	}
}

// BenchmarkCached reads a table that fits the CPU's cache.
func BenchmarkCached(b *testing.B) {
	s := open(b, sparse.Config{Dim: benchDim})
	push(b, s, 0, span(0, 4096)...)
	measure(below(4096), s.Pull)(b)
}
