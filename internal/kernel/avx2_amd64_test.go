//go:build !purego

package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

var edges = []float32{
	0, float32(math.Copysign(0, -1)), 1e-45, -1e-40, minNormal, -1e-20, MaxGradient, 1e30, -1e30,
	math.MaxFloat32, -math.MaxFloat32, float32(math.Inf(1)), float32(math.Inf(-1)), float32(math.NaN()),
}

func TestAVX2GivesThePortableBits(t *testing.T) {
	if !useAVX2 {
		t.Skip("this CPU has no AVX2")
	}
	defer func() { useAVX2 = true }()
	for _, kernel := range kernels {
		t.Run(kernel.name, rapid.MakeCheck(func(t *rapid.T) {
			seed, n := rapid.Uint64().Draw(t, "seed"), rapid.IntRange(lanes, 300).Draw(t, "n")
			offset, edgeCount := rapid.IntRange(0, 7).Draw(t, "offset"), rapid.IntRange(0, 2*n).Draw(t, "edges")
			zeroed := rapid.IntRange(0, 15).Draw(t, "zeroed constant")
			// The result holds the floats on both sides of each slice too, which must not change.
			run := func(vector bool) []float32 {
				r := rand.New(rand.NewPCG(seed, 0))
				padded, k := inputs(r, n+2*lanes, kernel.roots)
				if zeroed < len(k) {
					k[zeroed] = 0
				}
				var v [4][]float32
				for i := range v {
					v[i] = padded[i][offset : offset+n]
				}
				for range edgeCount {
					v[r.IntN(len(v))][r.IntN(n)] = edges[r.IntN(len(edges))]
				}
				useAVX2 = vector
				result := kernel.run(&v, k)
				return append(slices.Concat(padded[:]...), result)
			}
			want := run(false)
			for i, got := range run(true) {
				bothNaN := math.IsNaN(float64(got)) && math.IsNaN(float64(want[i]))
				if math.Float32bits(got) != math.Float32bits(want[i]) && !bothNaN {
					t.Fatalf("float %d is %v with AVX2, and %v without", i, got, want[i])
				}
			}
		}))
	}
}
