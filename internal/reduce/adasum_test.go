package reduce

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
)

var realFloats = []Type{Float16, BFloat16, Float32, Float64}

// vectors returns vectors that lean the same way, so that their weights are far from 1.
func vectors(r *rand.Rand, t Type, count, n int) (sources [][]byte) {
	for k := range count {
		x := make([]float64, n)
		for i := range x {
			x[i] = float64(r.Int64N(1<<40)-1<<38) * float64(k+1) * 0x1p-40
		}
		sources = append(sources, putFloats(t, x...))
	}
	return sources
}

// adasum takes the dot products in two slices, as ranks do, and writes over the last source.
func adasum(t Type, sources [][]byte) (result []byte, weights []float64) {
	n, cut := len(sources), len(sources[0])/t.Size()/3*t.Size()
	gram := make([]float64, n*n)
	var heads, tails [][]byte
	for _, source := range sources {
		heads, tails = append(heads, source[:cut]), append(tails, source[cut:])
	}
	Gram(gram, t, heads)
	Gram(gram, t, tails)
	weights = AdasumWeights(gram, n)
	Weigh(sources[n-1], t, sources, weights)
	return sources[n-1], weights
}

// pairwise is Adasum as its paper defines it, on whole vectors.
func pairwise(level [][]float64) []float64 {
	if len(level) == 1 {
		return level[0]
	}
	var next [][]float64
	for pair := range slices.Chunk(level, 2) {
		a := pair[0]
		if len(pair) == 2 {
			b := pair[1]
			ab := floats.Dot(a, b)
			floats.Scale(1-ab/(2*floats.Dot(a, a)), a)
			floats.AddScaled(a, 1-ab/(2*floats.Dot(b, b)), b)
		}
		next = append(next, a)
	}
	return pairwise(next)
}

func TestAdasumAgreesWithItsDefinition(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for float, tolerance := range map[Type]float64{Float16: 0x1p-10, BFloat16: 0x1p-7, Float32: 1e-6, Float64: 1e-12} {
		for count := 1; count <= 9; count++ {
			sources := vectors(r, float, count, 2*block+7)
			var values [][]float64
			for _, source := range sources {
				values = append(values, getFloats(float, source))
			}
			if got, weights := adasum(float, sources); !floats.EqualApprox(getFloats(float, got), pairwise(values), tolerance) {
				t.Errorf("%d vectors of %v are off, with weights %v", count, float, weights)
			}
		}
	}
}

func TestAdasumOfSpecialVectors(t *testing.T) {
	for name, c := range map[string]struct {
		vectors [][]float64
		want    []float64
	}{
		"orthogonal ones add":     {[][]float64{{1, 0}, {0, 2}}, []float64{1, 2}},
		"equal ones average":      {[][]float64{{1, 2}, {1, 2}, {1, 2}}, []float64{1, 2}},
		"a zero changes nothing":  {[][]float64{{0, 0}, {1, 2}, {0, 0}}, []float64{1, 2}},
		"all are zero":            {[][]float64{{0, 0}, {0, 0}}, []float64{0, 0}},
		"all are empty":           {[][]float64{{}, {}}, nil},
		"a pair cancels":          {[][]float64{{0.1, 0.7}, {-0.1, -0.7}, {3, 4}}, []float64{3, 4}},
		"a pair all but cancels":  {[][]float64{{1, 1e-7}, {-1, 0}, {3, 4}}, []float64{3, 4}},
		"squares beyond float32s": {[][]float64{{0x1p100, 0}, {0x1p100, 0}}, []float64{0x1p100, 0}},
	} {
		var sources [][]byte
		for _, v := range c.vectors {
			sources = append(sources, putFloats(Float32, v...))
		}
		if got, _ := adasum(Float32, sources); !floats.EqualApprox(getFloats(Float32, got), c.want, 1e-6) {
			t.Errorf("%s: got %v, want %v", name, getFloats(Float32, got), c.want)
		}
	}
	if got, _ := adasum(Float32, [][]byte{putFloats(Float32, math.Inf(1)), putFloats(Float32, 1)}); !math.IsNaN(getFloats(Float32, got)[0]) {
		t.Errorf("an infinity was hidden: got %v", getFloats(Float32, got))
	}
}
