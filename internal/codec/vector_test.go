package codec

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/internal/protocol"
	_ "github.com/braid-ml/braid/internal/seeded"
)

var formats = []Format{Raw, FP16, BF16, Int8, Int4, OneBit}

func name(s Spec) string {
	format := fmt.Sprint(compress.Dithering{Bits: int(s.Format & bitsMask), Natural: s.Format&natural != 0})
	if !s.Format.dithers() {
		format = [...]string{"raw", "fp16", "bf16", "int8", "int4", "one-bit"}[s.Format]
	}
	if s.Pick == All {
		return format
	}
	return fmt.Sprintf("%s:%v+%s", [...]string{Top: "top-k", Random: "random-k"}[s.Pick], s.Share, format)
}

// everySpec returns each format with each pick.
func everySpec(share float64) (specs []Spec) {
	for _, f := range formats {
		specs = append(specs, Spec{Format: f}, Spec{f, Top, share}, Spec{f, Random, share})
	}
	return specs
}

// andDithering is everySpec with the coarsest ditherings, and some that follow a pick.
func andDithering(share float64) []Spec {
	return append(everySpec(share), Spec{Format: dithered | 3}, Spec{Format: dithered | natural | 3}, Spec{dithered | 5, Top, share}, Spec{dithered | 4, Random, share})
}

func newCoder() *Coder { return &Coder{seeds: *rand.NewPCG(1, 2)} }

func normal(r *rand.Rand, n int, scale float64) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(r.NormFloat64() * scale)
	}
	return x
}

var edges = []float32{0, 1e-45, 3e-41, 0x1p-127, 0x1p-126, 1e-9, 1, 65504, 65520, 0x1.fep127, 0x1.ffp127, math.MaxFloat32}

// finite draws n finite values: of one scale, of every scale, from a few edges, or mostly zero.
func finite(t *rapid.T, n int) []float32 {
	r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	x := normal(r, n, math.Ldexp(1, r.IntN(274)-150))
	kind, few := rapid.IntRange(0, 3).Draw(t, "kind"), edges[r.IntN(len(edges)):]
	few = few[:1+r.IntN(len(few))]
	for i := range x {
		switch sign := float32(1 - 2*r.IntN(2)); {
		case kind == 1:
			x[i] = sign * math.Float32frombits(r.Uint32N(0x7f800000))
		case kind == 2:
			x[i] = sign * few[r.IntN(len(few))]
		case kind == 3 && r.IntN(50) > 0:
			x[i] = 0
		}
	}
	return x
}

func drawSpec(t *rapid.T) Spec {
	share := rapid.SampledFrom([]float64{1e-9, 0.01, 0.1, 0.13, 0.5, 1}).Draw(t, "share")
	return rapid.SampledFrom(andDithering(share)).Draw(t, "spec")
}

func notFinite(v float32) bool { return math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) }

func dirty(n int) []float32 { return slices.Repeat([]float32{float32(math.NaN())}, n) }

// roundTrip writes x at an odd offset of a used buffer, and reads it from among other bytes with another Coder.
func roundTrip(t rapid.TB, c *Coder, s Spec, x []float32) []float32 {
	t.Helper()
	payload := c.Append(bytes.Repeat([]byte{0xff}, 4096)[:1], s, x)
	if size := len(payload) - 1; payload[0] != 0xff || size > Bound(s, len(x)) {
		t.Fatalf("%s wrote %d bytes after %#x; the bound is %d", name(s), size, payload[0], Bound(s, len(x)))
	}
	got := dirty(len(x))
	if rest, err := new(Coder).Read(append(payload[1:], "next"...), got); err != nil || string(rest) != "next" {
		t.Fatalf("%s: Read left %q, with error %v", name(s), rest, err)
	}
	return got
}

func distance(x, y []float32) float64 {
	var sum float64
	for i := range x {
		d := float64(x[i]) - float64(y[i])
		sum += d * d
	}
	return math.Sqrt(sum)
}

func length(x []float32) float64 { return distance(x, make([]float32, len(x))) }

func TestErrorIsNoLongerThanTheVector(t *testing.T) {
	for _, s := range slices.Concat(everySpec(0.01), everySpec(0.3)) {
		c := newCoder()
		t.Run(name(s), rapid.MakeCheck(func(t *rapid.T) {
			x := finite(t, rapid.IntRange(0, 3000).Draw(t, "n"))
			before := slices.Clone(x)
			got := roundTrip(t, c, s, x)
			if slices.ContainsFunc(got, notFinite) || distance(x, got) > length(x) || !slices.Equal(x, before) {
				t.Fatalf("%v decodes to %v", before, got)
			}
		}))
	}
}

// checkGroups holds each value to its format's own bound.
func checkGroups(t rapid.TB, f Format, x, got []float32, group int) {
	for start := 0; start < len(x); start += group {
		var top, sum float64
		values := x[start:min(start+group, len(x))]
		for _, v := range values {
			top, sum = max(top, math.Abs(float64(v))), sum+math.Abs(float64(v))
		}
		for i, v := range values {
			want, bound := float64(v), 0.0
			switch f {
			case FP16:
				bound = max(math.Abs(want)*0x1p-11, top*0x1p-39)
			case BF16:
				bound = max(math.Abs(want)*0x1p-8, 0x1p-134)
			case Int8:
				bound = max(top, 0x1p-119) / 254 * 1.008
			case Int4:
				bound = max(top, 0x1p-119) / 14 * 1.008
			case OneBit:
				want = math.Copysign(min(sum, 0x1.fep127)/float64(len(values)), want)
				bound = max(math.Abs(want)*0x1p-8, 0x1p-134) * 1.01
			}
			if near := math.Abs(float64(got[start+i])-want) <= bound; !near {
				t.Fatalf("format %d: value %d, %v, decodes to %v; want within %v of %v", f, start+i, v, got[start+i], bound, want)
			}
		}
	}
}

func TestEachFormatKeepsItsBound(t *testing.T) {
	for _, f := range formats {
		t.Run(name(Spec{Format: f}), rapid.MakeCheck(func(t *rapid.T) {
			x := finite(t, rapid.IntRange(0, 1000).Draw(t, "n"))
			checkGroups(t, f, x, roundTrip(t, newCoder(), Spec{Format: f}, x), 256)
		}))
	}
}

func TestKnownValues(t *testing.T) {
	for _, test := range []struct {
		spec    Spec
		x, want []float32
	}{
		{Spec{Format: FP16}, []float32{1 + 0x1p-11, 1 + 0x3p-11, 1 + 0x1.01p-11}, []float32{1, 1 + 0x1p-9, 1 + 0x1p-10}},
		{Spec{Format: FP16}, []float32{0x1p-30, -0x3p-40}, []float32{0x1p-30, -0x3p-40}},
		{Spec{Format: FP16}, []float32{-math.MaxFloat32}, []float32{-0x1.ffcp127}},
		{Spec{Format: BF16}, []float32{1 + 0x1p-8, 1 + 0x3p-8, math.MaxFloat32}, []float32{1, 1 + 0x1p-6, 0x1.fep127}},
		{Spec{Format: Int8}, []float32{-127, 0.5, 1.5, 2.5, 2.6}, []float32{-127, 0, 2, 2, 3}},
		{Spec{Format: Int4}, []float32{-7, 0.5, 1.5, 2.5, 2.6}, []float32{-7, 0, 2, 2, 3}},
		{Spec{Format: Int4}, []float32{math.MaxFloat32}, []float32{7 * 0x1.24p125}},
		{Spec{Format: OneBit}, []float32{1, -2, 6}, []float32{3, -3, 3}},
		{Spec{Raw, Top, 0.5}, []float32{1, -7, 3, 2}, []float32{0, -7, 3, 0}},
	} {
		for _, times := range []int{1, 9} { // too short for the assembly, and long enough
			got := roundTrip(t, newCoder(), test.spec, slices.Repeat(test.x, times))
			if !slices.Equal(got, slices.Repeat(test.want, times)) {
				t.Errorf("%s: %v decodes to %v, want %v", name(test.spec), test.x, got, test.want)
			}
		}
	}
}

func TestZerosStayZeros(t *testing.T) {
	zeros := make([]float32, 1000)
	for _, s := range andDithering(0.5) {
		if got := roundTrip(t, newCoder(), s, zeros); !slices.Equal(got, zeros) {
			t.Errorf("%s: zeros decode to %v", name(s), got)
		}
	}
	if size := len(newCoder().Append(nil, Spec{Raw, Top, 0.5}, zeros)); size > 4 {
		t.Errorf("top-k of zeros takes %d bytes", size)
	}
}

func TestSizes(t *testing.T) {
	x := normal(rand.New(rand.NewPCG(1, 0)), 1<<20, 1)
	for s, ratio := range map[Spec]float64{
		{Format: FP16}: 1.99, {Format: BF16}: 1.99, {Format: Int8}: 3.96, {Format: Int4}: 7.8, {Format: OneBit}: 30,
		{Raw, Top, 0.01}: 75, {Int8, Top, 0.25}: 10.6, {Raw, Random, 0.01}: 99,
	} {
		size := len(newCoder().Append(nil, s, x))
		if got := float64(4*len(x)) / float64(size); got < ratio || Bound(s, len(x)) > size*11/10 {
			t.Errorf("%s takes %d bytes, %.2f times fewer; want %v, and near the bound of %d", name(s), size, got, ratio, Bound(s, len(x)))
		}
	}
}

func TestNaNAndInfReachTheReader(t *testing.T) {
	for _, s := range andDithering(0.01) {
		t.Run(name(s), rapid.MakeCheck(func(t *rapid.T) {
			x := finite(t, rapid.IntRange(1, 1000).Draw(t, "n"))
			bits := rapid.SampledFrom([]uint32{0x7f800000, 0xff800000, 0x7f800001, 0x7fc00000, 0x7fffffff, 0xffffffff}).Draw(t, "bits")
			x[rapid.IntRange(0, len(x)-1).Draw(t, "at")] = math.Float32frombits(bits)
			if got := roundTrip(t, newCoder(), s, x); !slices.ContainsFunc(got, notFinite) {
				t.Fatalf("%v decodes to %v", x, got)
			}
		}))
	}
}

func TestErrorFeedbackConverges(t *testing.T) {
	for _, s := range andDithering(0.1) {
		t.Run(name(s), func(t *testing.T) {
			// Descent on a bowl, with a constant rate, reaches the bottom only if what was left out arrives later.
			const n, rate = 300, 0.01
			c, target := newCoder(), normal(rand.New(rand.NewPCG(1, 0)), n, 1)
			w, owed, sent := make([]float32, n), make([]float32, n), make([]float32, n)
			var payload []byte
			for step := 0; step < 10000 && max(distance(w, target), length(owed)) > 1e-4; step++ {
				for i := range w {
					owed[i] += rate * (target[i] - w[i])
				}
				payload = c.Append(payload[:0], s, owed)
				if _, err := c.Read(payload, sent); err != nil {
					t.Fatal(err)
				}
				for i, v := range sent {
					w[i] += v
					owed[i] -= v
				}
			}
			if off, left := distance(w, target), length(owed); off > 1e-4 || left > 1e-4 {
				t.Errorf("ended %v from the bottom, with %v unsent", off, left)
			}
		})
	}
}

func TestErrorFeedbackStaysBounded(t *testing.T) {
	const n, steps = 256, 8000
	for _, s := range andDithering(0.1) {
		// Noisy gradients that keep their sign, and whose sizes differ a hundredfold.
		c, r, owed, sent := newCoder(), rand.New(rand.NewPCG(1, 0)), make([]float32, n), make([]float32, n)
		var payload []byte
		var worst [2]float64
		for step := range steps {
			for i := range owed {
				owed[i] += 2 * r.Float32() / float32(1+i%100)
			}
			payload = c.Append(payload[:0], s, owed)
			if _, err := c.Read(payload, sent); err != nil {
				t.Fatal(err)
			}
			for i, v := range sent {
				owed[i] -= v
			}
			worst[2*step/steps] = max(worst[2*step/steps], length(owed))
		}
		// Steady growth would double it.
		if worst[1] > 1.5*worst[0] {
			t.Errorf("%s: what is unsent grew from %v to %v", name(s), worst[0], worst[1])
		}
	}
}

func TestPayloadsCutShortOrOfAnotherLengthAreRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, x := newCoder(), finite(t, rapid.IntRange(0, 300).Draw(t, "n"))
		payload := c.Append(nil, drawSpec(t), x)
		for size := range payload {
			if _, err := c.Read(payload[:size], x); !errors.Is(err, protocol.ErrInvalid) {
				t.Fatalf("%d of %d bytes: %v", size, len(payload), err)
			}
		}
		if _, err := c.Read(payload, append(x, 0)); !errors.Is(err, protocol.ErrInvalid) {
			t.Fatalf("into a longer vector: %v", err)
		}
	})
}

func TestMalformedVectorsAreRefused(t *testing.T) {
	for why, start := range map[string][]byte{
		"unknown format":      {6, 4},
		"unknown pick":        {0x30, 4},
		"index past the end":  {0x10, 4, 1<<layoutBits + asGaps, 4},
		"bit past the end":    {0x10, 4, 2<<layoutBits + asBitmap, 1, 0b1001},
		"index of 2^32":       {0x10, 4, 1<<layoutBits + asWords, 0, 0, 0, 0, 1, 0, 0, 0},
		"too many indexes":    {0x10, 4, 5<<layoutBits + asGaps},
		"too many drawn":      {0x20, 4, 5},
		"length that is huge": append([]byte{0}, bytes.Repeat([]byte{0xff}, 11)...),
	} {
		if _, err := new(Coder).Read(slices.Concat(start, make([]byte, 64)), make([]float32, 4)); !errors.Is(err, protocol.ErrInvalid) {
			t.Errorf("%s: %v", why, err)
		}
	}
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	x, got := normal(rand.New(rand.NewPCG(1, 0)), 5000, 1), make([]float32, 5000)
	for _, s := range andDithering(0.05) {
		c, payload, ids := newCoder(), make([]byte, 0, 1<<16), []uint64{1, 5, 1 << 40}
		allocations := testing.AllocsPerRun(5, func() {
			c.Choose(s, x)
			_, err1 := c.Read(c.Append(payload, s, x), got)
			_, err2 := c.ReadRows(c.AppendRows(payload, s.Format, x, 100), got, 100)
			_, _, err3 := ReadIDs(AppendIDs(payload, ids), ids, len(ids))
			if err := errors.Join(err1, err2, err3); err != nil {
				t.Fatal(err)
			}
		})
		if allocations > 0 {
			t.Errorf("%s allocates %v times", name(s), allocations)
		}
	}
}

// Append is AppendSeeded with the coder's own next seed.
func (c *Coder) Append(dst []byte, s Spec, x []float32) []byte {
	var seed uint64
	if s.Pick == Random || s.Format.dithers() {
		seed = c.seed()
	}
	return c.AppendSeeded(dst, s, x, seed)
}
