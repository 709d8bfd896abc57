package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/zeebo/xxh3"
	"pgregory.net/rapid"

	_ "github.com/braid-ml/braid/internal/seeded"
)

// kernels calls each kernel on up to four slices, of which the last is only read, with constants k.
var kernels = []struct {
	name  string
	roots int // the slice whose root is taken, or 0
	run   func(v *[4][]float32, k *[8]float32) float32
}{
	{"Add", 0, func(v *[4][]float32, _ *[8]float32) float32 { Add(v[0], v[3]); return 0 }},
	{"Axpy", 0, func(v *[4][]float32, k *[8]float32) float32 { Axpy(v[0], k[0], v[3]); return 0 }},
	{"Scale", 0, func(v *[4][]float32, k *[8]float32) float32 { Scale(v[0], k[0], v[3]); return 0 }},
	{"ScaleInPlace", 0, func(v *[4][]float32, k *[8]float32) float32 { Scale(v[0], 1+k[0]/1e6, v[0]); return 0 }},
	{"ScaleClamped", 0, func(v *[4][]float32, k *[8]float32) float32 { ScaleClamped(v[0], k[0], v[3], k[1]); return 0 }},
	{"Dot", 0, func(v *[4][]float32, _ *[8]float32) float32 { return Dot(v[0], v[3]) }},
	{"MaxAbs", 0, func(v *[4][]float32, _ *[8]float32) float32 { return MaxAbs(v[3]) }},
	{"SGD", 0, func(v *[4][]float32, k *[8]float32) float32 { SGD(v[0], v[3], k[0], k[1]); return 0 }},
	{"Momentum", 0, func(v *[4][]float32, k *[8]float32) float32 {
		Momentum(v[0], v[1], v[3], &MomentumArgs{k[0], k[1], k[2], k[3], k[4]})
		return 0
	}},
	{"Adagrad", 1, func(v *[4][]float32, k *[8]float32) float32 { Adagrad(v[0], v[1], v[3], k[0], k[1]); return 0 }},
	{"Adam", 2, func(v *[4][]float32, k *[8]float32) float32 {
		Adam(v[0], v[1], v[2], v[3], &AdamArgs{k[0], k[1], k[2], k[3], k[4], k[5], k[6], k[7]})
		return 0
	}},
	{"FTRL", 1, func(v *[4][]float32, k *[8]float32) float32 {
		FTRL(v[0], v[1], v[2], v[3], &FTRLArgs{k[0], k[1], k[2], k[3]})
		return 0
	}},
}

// inputs returns slices of n values and constants, all within ±1 and with the constants positive.
func inputs(r *rand.Rand, n, roots int) (*[4][]float32, *[8]float32) {
	var v [4][]float32
	var k [8]float32
	for i := range v {
		v[i] = make([]float32, n)
		for j := range v[i] {
			if v[i][j] = r.Float32(); r.IntN(2) == 0 && (roots == 0 || i != roots) {
				v[i][j] *= -1
			}
		}
	}
	for i := range k {
		k[i] = r.Float32()
	}
	return &v, &k
}

// The hash is the same with AVX2, under -tags purego and on arm64.
func TestBitsAreTheSameOnEveryCPU(t *testing.T) {
	r, h := rand.New(rand.NewPCG(1, 2)), xxh3.New()
	for _, kernel := range kernels {
		for _, n := range []int{0, 1, 7, 8, 16, 100, 1031} {
			v, k := inputs(r, n, kernel.roots)
			_, _ = h.Write(Bytes([]float32{kernel.run(v, k)}))
			_, _ = h.Write(Bytes(slices.Concat(v[:]...)))
		}
	}
	if got, want := h.Sum64(), uint64(0x1560c1e57286510c); got != want {
		t.Errorf("the results hash to %#x, want %#x", got, want)
	}
}

func TestVectorKernelsMatchFloat64(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(0, 200).Draw(t, "n")
		v, k := inputs(rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), n, 0)
		x, y, a := v[0], v[1], k[0]
		sum, axpy, scaled, clamped := slices.Clone(x), slices.Clone(x), v[2], v[3]
		Add(sum, y)
		Axpy(axpy, a, y)
		Scale(scaled, a, y)
		ScaleClamped(clamped, a, y, 0.5)
		near := func(name string, got float32, want, tolerance float64) {
			if !(math.Abs(float64(got)-want) <= tolerance) {
				t.Fatalf("%s gave %v, want %v", name, got, want)
			}
		}
		var dot, top float64
		for i := range x {
			x, y, a := float64(x[i]), float64(y[i]), float64(a)
			near("Add", sum[i], x+y, 2e-7)
			near("Axpy", axpy[i], x+a*y, 2e-7)
			near("Scale", scaled[i], a*y, 2e-7)
			near("ScaleClamped", clamped[i], a*max(-0.5, min(y, 0.5)), 2e-7)
			dot, top = dot+x*y, max(top, math.Abs(x))
		}
		near("Dot", Dot(x, y), dot, 1e-5)
		near("MaxAbs", MaxAbs(x), top, 0)
	})
}

func TestMaxAbsFindsWhatIsNotFiniteAnywhere(t *testing.T) {
	for _, bad := range []float64{math.NaN(), math.Copysign(math.NaN(), -1), math.Inf(1), math.Inf(-1)} {
		for n := 1; n < 80; n++ {
			for i := range n {
				x := slices.Repeat([]float32{-math.MaxFloat32}, n)
				x[i] = float32(bad)
				if got := float64(MaxAbs(x)); math.IsNaN(got) != math.IsNaN(bad) || got <= math.MaxFloat32 {
					t.Fatalf("MaxAbs gave %v with %v at %d of %d", got, bad, i, n)
				}
			}
		}
	}
}

func TestUnequalLengthsPanic(t *testing.T) {
	for _, kernel := range kernels {
		if kernel.name == "MaxAbs" || kernel.name == "ScaleInPlace" {
			continue // one slice
		}
		t.Run(kernel.name, func(t *testing.T) {
			defer func() {
				if got := recover(); got != badLengths {
					t.Errorf("recovered %v, want %q", got, badLengths)
				}
			}()
			v, k := inputs(rand.New(rand.NewPCG(1, 2)), 16, 0)
			v[3] = v[3][:15]
			kernel.run(v, k)
		})
	}
}

func TestViewsShareMemory(t *testing.T) {
	x := []float32{1, -2}
	b := Bytes(x)
	if want := []byte{0, 0, 0x80, 0x3f, 0, 0, 0, 0xc0}; !slices.Equal(b, want) {
		t.Fatalf("Bytes gave %x, want %x", b, want)
	}
	View[uint32](b)[1] = math.Float32bits(3)
	Prefetch([]unsafe.Pointer{unsafe.Pointer(&x[1])})
	if x[1] != 3 {
		t.Errorf("a write through the view left %v", x)
	}
	if len(View[uint64](b[:7])) != 0 || len(View[float32](nil)) != 0 || len(Bytes[uint64](nil)) != 0 {
		t.Error("a view of no whole word is not empty")
	}
}

func BenchmarkKernels(b *testing.B) {
	for _, kernel := range kernels {
		for _, n := range []int{1, 8, 16, 100, 65536} {
			b.Run(fmt.Sprintf("%s/%d", kernel.name, n), func(b *testing.B) {
				v, k := inputs(rand.New(rand.NewPCG(1, 2)), n, kernel.roots)
				b.SetBytes(int64(4 * n))
				for b.Loop() {
					kernel.run(v, k)
				}
			})
		}
	}
}

func BenchmarkMaxAbsFromMemory(b *testing.B) {
	x := slices.Repeat([]float32{1}, 64<<20)
	b.SetBytes(int64(4 * len(x)))
	for b.Loop() {
		MaxAbs(x)
	}
}
