package rowstore

import (
	"math"
	"slices"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/sparse"
)

// Saved models depend on these values, on every CPU.
func TestInitialValuesNeverChange(t *testing.T) {
	for init, want := range map[sparse.Init]uint64{
		sparse.Uniform{Scale: 0.05}: 0x9fc9a4107867136,
		sparse.Normal{Std: 0.01}:    0xafa030680302e85d,
	} {
		rows := pull(open(t, sparse.Config{Dim: 7, Init: init, Seed: 42}), span(-1000, 20_000)...)
		if got := xxh3.Hash(kernel.Bytes(rows)); got != want {
			t.Errorf("%T hashes to %#x, want %#x", init, got, want)
		}
	}
}

func TestInitialValuesFollowTheirDistribution(t *testing.T) {
	for init, cdf := range map[sparse.Init]func(float64) float64{
		sparse.Uniform{Scale: 2}: func(x float64) float64 { return (x + 2) / 4 },
		sparse.Normal{Std: 2}:    func(x float64) float64 { return math.Erfc(-x/2/math.Sqrt2) / 2 },
	} {
		x := pull(open(t, sparse.Config{Dim: 5, Init: init}), span(0, 40_000)...)
		n := float64(len(x))
		for _, lag := range []int{1, 2, 5} { // within a pair, within a row, between neighbouring ids
			if r := kernel.Dot(x[lag:], x[:len(x)-lag]) / kernel.Dot(x, x); math.Abs(float64(r)) > 4/math.Sqrt(n) {
				t.Errorf("%T: values %d apart correlate by %v", init, lag, r)
			}
		}
		slices.Sort(x)
		for i, v := range x { // Kolmogorov-Smirnov, at p = 0.001
			if p := cdf(float64(v)); !(p > 0 && p < 1 && math.Abs(p-float64(i)/n) < 1.95/math.Sqrt(n)) {
				t.Fatalf("%T: %v is at quantile %v, want %v", init, v, float64(i)/n, p)
			}
		}
	}
}

func TestLogMatchesTheStandardOne(t *testing.T) {
	for x := float32(0x1p-48); x < 1; x *= 1.01 {
		if got, want := float64(log(x)), math.Log(float64(x)); math.Abs(got/want-1) > 1e-6 {
			t.Fatalf("log(%v) is %v, want %v", x, got, want)
		}
	}
}

func TestNameSeedAndIDEachChangeARow(t *testing.T) {
	seen := map[[2]float32]bool{}
	for _, name := range []string{"in", "out"} {
		for seed := range uint64(3) {
			in := newInitializer(&wire.Variable{Name: name, Table: &wire.Table{Init: wire.Table_INIT_UNIFORM, InitScale: 1, Seed: seed}})
			for id := range uint64(3) {
				var row [2]float32
				in.fill(row[:], id)
				seen[row] = true
			}
		}
	}
	if len(seen) != 18 {
		t.Errorf("got %d distinct rows, want 18", len(seen))
	}
}
