package update

import (
	"math"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/braid-ml/braid/internal/kernel"
	_ "github.com/braid-ml/braid/internal/seeded"
	"github.com/braid-ml/braid/internal/wire"
)

func TestClipMatchesFloat64(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]float64{1e-25, 1e-3, 1, 1e30}).Draw(t, "size")
		bound := rapid.SampledFrom([]float64{0, 0.1, 0.9, 5, 1000})
		r := &wire.Rule{ClipValue: size * bound.Draw(t, "value"), ClipNorm: size * bound.Draw(t, "norm")}
		grad := random(rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), rapid.IntRange(0, 5000).Draw(t, "n"))
		kernel.Scale(grad, float32(size), grad)

		want, norm, scale := widen(grad), 0.0, 1.0
		for i := range want {
			if r.ClipValue > 0 {
				want[i] = max(-r.ClipValue, min(want[i], r.ClipValue))
			}
			norm = math.Hypot(norm, want[i])
		}
		if r.ClipNorm > 0 && norm > r.ClipNorm {
			scale = r.ClipNorm / norm
		}

		if Clips(r) != (r.ClipValue+r.ClipNorm > 0) {
			t.Fatalf("Clips(%v) is %v", r, Clips(r))
		}
		Clip(r, grad, ClipScale(r, grad), grad)
		for i, got := range widen(grad) {
			if want := scale * want[i]; !(math.Abs(got-want) <= 1e-5*math.Abs(want)) {
				t.Fatalf("element %d is %v, want %v", i, got, want)
			}
		}
	})
}
