//go:build !purego

package kernel

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

var packings = map[string]*Packing{"FP16": FP16, "BF16": BF16, "Int8": Int8, "Signs": Signs}

func needPacking(t *testing.T) {
	if !usePacking {
		t.Skip("this CPU has no AVX2 or no F16C")
	}
	t.Cleanup(func() { usePacking = true })
}

// awkward draws floats of one scale, some with few enough bits to round from a tie, and some at the edges.
func awkward(t *rapid.T, n int) []float32 {
	r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	scale, cut := math.Ldexp(1, r.IntN(278)-150), r.IntN(24)
	x := make([]float32, n)
	for i := range x {
		x[i] = math.Float32frombits(math.Float32bits(float32(r.NormFloat64()*scale)) >> cut << cut)
	}
	for range rapid.IntRange(0, n/4).Draw(t, "edges") {
		x[r.IntN(n)] = edges[r.IntN(len(edges))]
		x[r.IntN(n)] = math.Float32frombits(r.Uint32())
	}
	return x
}

func TestAVX2PacksThePortableBytes(t *testing.T) {
	needPacking(t)
	for name, p := range packings {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			for group := 1; group <= 130; group++ {
				x := awkward(t, rapid.IntRange(0, 3*group).Draw(t, "n"))
				// The result holds the bytes on both sides too, which must not change.
				run := func(vector bool) []byte {
					size := p.Size(len(x), group)
					padded := bytes.Repeat([]byte{0xa5}, size+66)
					usePacking = vector
					p.Pack(padded[33:][:size], x, group)
					return padded
				}
				if got, want := run(true), run(false); !bytes.Equal(got, want) {
					t.Fatalf("%v in groups of %d is\n%x with AVX2, and\n%x without", x, group, got, want)
				}
			}
		}))
	}
}

func TestAVX2UnpacksAnyBytesToThePortableBits(t *testing.T) {
	needPacking(t)
	for name, p := range packings {
		t.Run(name, func(t *testing.T) {
			source := rand.NewChaCha8([32]byte{})
			for group := 1; group <= 300; group++ {
				n := 20*group + int(source.Uint64()%uint64(group))
				packed := make([]byte, 1+p.Size(n, group))[1:]
				_, _ = source.Read(packed)
				run := func(vector bool) []float32 {
					padded := slices.Repeat([]float32{7}, n+2*lanes)
					usePacking = vector
					p.Unpack(padded[lanes:][:n], packed, group)
					return padded
				}
				want := run(false)
				for i, got := range run(true) {
					bothNaN := math.IsNaN(float64(got)) && math.IsNaN(float64(want[i]))
					if math.Float32bits(got) != math.Float32bits(want[i]) && !bothNaN {
						t.Fatalf("in groups of %d, float %d is %v with AVX2, and %v without", group, i-lanes, got, want[i])
					}
				}
			}
		})
	}
}

func TestAVX2FindsThePortableIndexes(t *testing.T) {
	needPacking(t)
	rapid.Check(t, func(t *rapid.T) {
		x := awkward(t, rapid.IntRange(1, 300).Draw(t, "n"))
		for _, bar := range []uint32{0, 1, Magnitude(x[0]), Magnitude(x[0]) / 2, signBit - 1} {
			run := func(vector bool) []int32 {
				padded := slices.Repeat([]int32{-1}, len(x)+lanes)
				usePacking = vector
				return slices.Concat(Reaching(padded[:len(x)], x, bar), padded[len(x):])
			}
			if got, want := run(true), run(false); !slices.Equal(got, want) {
				t.Fatalf("%v reach %#x with AVX2, and %v without", got, bar, want)
			}
		}
	})
}
