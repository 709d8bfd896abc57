package kernel

import (
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestDotsAndAttractMatchTheSingleKernels(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, seed := rapid.IntRange(0, 120).Draw(t, "n"), rapid.Uint64().Draw(t, "seed")
		picks := rapid.SliceOfN(rapid.IntRange(1, 3), 0, 8).Draw(t, "rows")
		got, steps := inputs(rand.New(rand.NewPCG(seed, 0)), n, 0)
		want, _ := inputs(rand.New(rand.NewPCG(seed, 0)), n, 0)
		var rows [][]float32
		for _, pick := range picks {
			rows = append(rows, got[pick])
		}
		dots := make([]float32, len(rows))
		Dots(dots, got[0], rows)
		for i, row := range rows {
			if dots[i] != Dot(got[0], row) {
				t.Fatalf("dot %d is %v, want %v", i, dots[i], Dot(got[0], row))
			}
		}
		Attract(got[0], rows, steps[:len(rows)])
		before := slices.Clone(want[0])
		for i, pick := range picks {
			Axpy(want[0], steps[i], want[pick])
			Axpy(want[pick], steps[i], before)
		}
		if !slices.Equal(slices.Concat(got[:]...), slices.Concat(want[:]...)) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
