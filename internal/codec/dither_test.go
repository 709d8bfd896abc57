package codec

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/zeebo/xxh3"
	"pgregory.net/rapid"

	"github.com/braid-ml/braid/internal/kernel"
)

func ditherings() (all []Format) {
	for bits := Format(minBits); bits <= maxBits; bits++ {
		all = append(all, dithered|bits, dithered|natural|bits)
	}
	return all
}

func TestDitheringIsUnbiased(t *testing.T) {
	const draws = 10000
	x := append(normal(rand.New(rand.NewPCG(1, 0)), 20, 1), 0, 0.01, -0.003, 3.3)
	for _, f := range ditherings() {
		c, got := newCoder(), make([]float32, len(x))
		sums, low, high := make([]float64, len(x)), slices.Clone(x), slices.Clone(x)
		for seed := range uint64(draws) {
			if _, err := c.Read(c.AppendSeeded(nil, Spec{Format: f}, x, seed), got); err != nil {
				t.Fatal(err)
			}
			for i, v := range got {
				sums[i], low[i], high[i] = sums[i]+float64(v), min(low[i], v), max(high[i], v)
			}
		}
		for i, v := range x {
			// Five standard errors of a choice between two levels, and room for a rare one that never came up.
			slack := 5*math.Sqrt(float64((high[i]-v)*(v-low[i]))/draws) + 10*3.3/draws
			if mean := sums[i] / draws; math.Abs(mean-float64(v)) > slack {
				t.Errorf("%s: %v has the mean %v, between %v and %v", name(Spec{Format: f}), v, mean, low[i], high[i])
			}
		}
	}
}

func TestDitheringTakesOneOfTheTwoNearestLevels(t *testing.T) {
	for f, levels := range map[Format][]float32{
		dithered | 3: {0, 2, 4, 6}, dithered | natural | 3: {0, 1.5, 3, 6},
	} {
		x := append(slices.Clone(levels), 0.7, -1.9, 2.5, -5)
		c, seen := newCoder(), make([][]float32, len(x))
		for range 200 {
			for i, v := range roundTrip(t, c, Spec{Format: f}, x) {
				seen[i] = append(seen[i], v/float32(math.Copysign(1, float64(x[i]))))
			}
		}
		for i, v := range x {
			at, exact := slices.BinarySearch(levels, max(v, -v))
			want := levels[at : at+1]
			if !exact {
				want = levels[at-1 : at+1]
			}
			if slices.Sort(seen[i]); !slices.Equal(slices.Compact(seen[i]), want) {
				t.Errorf("%s: %v never or not only takes %v", name(Spec{Format: f}), v, want)
			}
		}
	}
}

func TestDitheringKeepsItsBoundInVectorsAndRows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, dim := rapid.SampledFrom(ditherings()).Draw(t, "format"), rapid.IntRange(1, 70).Draw(t, "dim")
		c, x := newCoder(), finite(t, dim*rapid.IntRange(0, 12).Draw(t, "rows"))
		payload, rows := c.AppendRows(nil, f, x, dim), dirty(len(x))
		if rest, err := c.ReadRows(payload, rows, dim); err != nil || len(rest) > 0 || len(payload) != RowsBound(f, len(x)/dim, dim) {
			t.Fatalf("rows of %d bytes leave %d, with error %v", len(payload), len(rest), err)
		}
		top, levels := max(float64(kernel.MaxAbs(x)), 0x1p-126)*1.008, float64(int(1)<<(f&bitsMask-1)-1)
		for _, got := range [][]float32{rows, roundTrip(t, c, Spec{Format: f}, x)} {
			for i, v := range x {
				bound := top / levels
				if f&natural != 0 {
					bound = max(math.Abs(float64(v)), top*math.Exp2(1-levels))
				}
				if near := math.Abs(float64(got[i])-float64(v)) <= bound+0x1p-149; !near {
					t.Fatalf("%v decodes to %v; want within %v", v, got[i], bound)
				}
			}
		}
	})
}

// The digest is the same on every CPU. If it changes, so has the protocol.
func TestDitheringFollowsItsSeed(t *testing.T) {
	source, x, got, digest := rand.NewPCG(1, 0), make([]float32, 1100), make([]float32, 1100), xxh3.New()
	for i := range x {
		x[i] = float32(int32(source.Uint64())) * 0x1p-40
	}
	for _, f := range ditherings() {
		c, s := new(Coder), Spec{Format: f}
		payload := c.AppendSeeded(nil, s, x, 7)
		if bytes.Equal(payload, c.AppendSeeded(nil, s, x, 8)) || bytes.Equal(c.Append(nil, s, x), c.Append(nil, s, x)) ||
			bytes.Equal(c.AppendRows(nil, f, x, 100), c.AppendRows(nil, f, x, 100)) {
			t.Errorf("%s rounds alike with different seeds", name(s))
		}
		if _, err := c.Read(payload, got); err != nil {
			t.Fatal(err)
		}
		_, _ = digest.Write(append(payload, kernel.Bytes(got)...))
	}
	if got, want := digest.Sum64(), uint64(0x64bc4f953a74c39c); got != want {
		t.Errorf("the digest is %#x, want %#x", got, want)
	}
}
