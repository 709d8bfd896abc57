package merge

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestRowsSumAsAMapDoes(t *testing.T) {
	const dim = 3
	random, r := rand.New(rand.NewPCG(1, 2)), newRows(5)
	var ids []uint64
	for range 300 {
		r.reset()
		sums, counts := map[uint64]float32{}, map[uint64]uint32{}
		for range random.IntN(4) {
			// A third of the pushes keep the ids of the last, and a third change only one in place.
			if kind := random.IntN(3); kind == 0 || len(ids) == 0 {
				ids = make([]uint64, random.IntN(200))
				for i := range ids {
					ids[i] = -random.Uint64N(150) << (40 * random.IntN(2))
				}
			} else if kind == 1 {
				ids[random.IntN(len(ids))]++
			}
			var grads []float32
			for _, id := range ids {
				x := random.Float32()
				grads, sums[id], counts[id] = append(grads, x, x, x), sums[id]+x, counts[id]+1
			}
			r.addAll(ids, grads, dim)
		}
		if r.len != len(sums) {
			t.Fatalf("got %d rows, want %d", r.len, len(sums))
		}
		for p, ids := range r.IDs {
			for i, id := range ids {
				at, ok := r.Find(id)
				if got, x := r.grads[p][i*dim:][:dim], sums[id]; !ok || at != i || r.counts[p][i] != counts[id] || !slices.Equal(got, []float32{x, x, x}) {
					t.Fatalf("id %d, at %d, is found %v at %d, with %v from %d pushes; want %v from %d", id, i, ok, at, got, r.counts[p][i], x, counts[id])
				}
			}
		}
	}
}
