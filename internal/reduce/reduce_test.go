package reduce

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/zeebo/xxh3"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/protocol"
	_ "github.com/braid-ml/braid/internal/seeded"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func everyRule(pre, post float64, divisor int) (rules []Rule) {
	for t := Int8; t.Valid(); t++ {
		for op := Sum; op <= Product; op++ {
			if r := (Rule{t, op, pre, post, divisor}); r.Check() == nil {
				rules = append(rules, r)
			}
		}
	}
	return rules
}

// part returns the type of a complex number's parts, or t.
func part(t Type) Type {
	switch t {
	case Complex64:
		return Float32
	case Complex128:
		return Float64
	}
	return t
}

func putFloats(t Type, values ...float64) (b []byte) {
	for _, v := range values {
		switch part(t) {
		case Float16:
			b = binary.NativeEndian.AppendUint16(b, kernel.ToFloat16(float32(v)))
		case BFloat16:
			b = binary.NativeEndian.AppendUint16(b, kernel.ToBFloat16(float32(v)))
		case Float32:
			b = binary.NativeEndian.AppendUint32(b, math.Float32bits(float32(v)))
		default:
			b = binary.NativeEndian.AppendUint64(b, math.Float64bits(v))
		}
	}
	return b
}

func getFloats(t Type, b []byte) (values []float64) {
	for element := range slices.Chunk(b, part(t).Size()) {
		switch part(t) {
		case Float16:
			values = append(values, float64(kernel.FromFloat16(binary.NativeEndian.Uint16(element))))
		case BFloat16:
			values = append(values, float64(kernel.FromBFloat16(binary.NativeEndian.Uint16(element))))
		case Float32:
			values = append(values, float64(math.Float32frombits(binary.NativeEndian.Uint32(element))))
		default:
			values = append(values, math.Float64frombits(binary.NativeEndian.Uint64(element)))
		}
	}
	return values
}

var edges = []float64{0, math.Copysign(0, -1), math.Inf(1), math.Inf(-1), math.NaN(), 65504, 3e38, 1e-7, -1e-44}

// random returns sources of n elements, which start one element past an aligned address.
func random(r *rand.Rand, t Type, count, n int) (sources [][]byte) {
	for range count {
		b := make([]byte, t.Size(), (n+1)*t.Size()+8)
		for len(b) < (n+1)*t.Size() {
			switch {
			case t.Integer():
				b = append(b, byte(r.Uint32()))
			case r.IntN(10) == 0:
				b = append(b, putFloats(t, edges[r.IntN(len(edges))])...)
			default:
				b = append(b, putFloats(t, float64(r.Int64()-1<<62)*0x1p-60)...)
			}
		}
		sources = append(sources, b[t.Size():])
	}
	return sources
}

func orOne(x float64) float64 {
	if x == 0 {
		return 1
	}
	return x
}

// serialFloats works in float64 and rounds each result, which for one operation gives the bits of float32's own.
func serialFloats(r Rule, sources [][]byte) []byte {
	fit := func(x float64) float64 { return float64(float32(x)) }
	if part(r.Type) == Float64 {
		fit = func(x float64) float64 { return math.Float64frombits(math.Float64bits(x)) }
	}
	var total []float64
	for k, source := range sources {
		x := getFloats(r.Type, source)
		for i := range x {
			x[i] = fit(fit(orOne(r.Pre)) * x[i])
		}
		if k == 0 {
			total = x
			continue
		}
		before := slices.Clone(total)
		for i, a := range before {
			switch re, im := i&^1, i|1; {
			case r.Op == Product && r.Type.complex() && i == re:
				total[i] = fit(fit(a*x[re]) - fit(before[im]*x[im]))
			case r.Op == Product && r.Type.complex():
				total[i] = fit(fit(before[re]*x[im]) + fit(a*x[re]))
			default:
				total[i] = fit([]float64{Sum: a + x[i], Min: min(a, x[i]), Max: max(a, x[i]), Product: a * x[i]}[r.Op])
			}
		}
	}
	for i, v := range total {
		total[i] = fit(fit(fit(orOne(r.Post))*v) / float64(max(r.Divisor, 1)))
		if math.IsNaN(v) && (len(sources) > 1 || scales(r.Pre) || scales(r.Post) || r.Divisor > 1) {
			total[i] = math.Float64frombits(0x7ff8 << 48)
		}
	}
	return putFloats(r.Type, total...)
}

func serialIntegers(r Rule, sources [][]byte) (result []byte) {
	size := r.Type.Size()
	modulus := new(big.Int).Lsh(big.NewInt(1), uint(8*size))
	wrap := func(x *big.Int) *big.Int {
		if x.Mod(x, modulus); !r.Type.unsigned() && x.BitLen() == 8*size {
			x.Sub(x, modulus)
		}
		return x
	}
	fit := wrap
	if r.Op == Sum && r.Divisor > 1 {
		fit = func(x *big.Int) *big.Int { return x }
	}
	for at := 0; at < len(sources[0]); at += size {
		var total *big.Int
		for _, source := range sources {
			digits := slices.Clone(source[at : at+size])
			slices.Reverse(digits)
			x := wrap(new(big.Int).SetBytes(digits))
			switch x = fit(x.Mul(x, big.NewInt(int64(orOne(r.Pre))))); {
			case total == nil, r.Op == Min && x.Cmp(total) < 0, r.Op == Max && x.Cmp(total) > 0:
				total = x
			case r.Op == Sum:
				total.Add(total, x)
			case r.Op == Product:
				total.Mul(total, x)
			}
		}
		total = fit(total.Mul(total, big.NewInt(int64(orOne(r.Post)))))
		total.Div(total, big.NewInt(int64(max(r.Divisor, 1))))
		digits := total.Mod(total, modulus).FillBytes(make([]byte, size))
		slices.Reverse(digits)
		result = append(result, digits...)
	}
	return result
}

func TestFoldAgreesWithASerialReference(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	rules := slices.Concat(everyRule(0, 0, 0), everyRule(1, 1, 3), everyRule(3, 0, 1), everyRule(0, -2, 0), everyRule(5, 7, 4), everyRule(0.1, 1.3, 7))
	for _, rule := range rules {
		serial := serialFloats
		if rule.Type.Integer() {
			serial = serialIntegers
		}
		for _, c := range []struct{ count, n int }{{1, 19}, {2, 0}, {2, 1}, {2, block + 43}, {3, block + 1}, {8, 37}} {
			sources := random(r, rule.Type, c.count, c.n)
			want := serial(rule, sources)
			for alias := -1; alias < c.count; alias++ {
				inputs, dst := slices.Clone(sources), bytes.Repeat([]byte{0xaa}, len(want))
				if alias >= 0 {
					copy(dst, sources[alias])
					inputs[alias] = dst
				}
				if rule.Fold(dst, inputs); !bytes.Equal(dst, want) {
					t.Fatalf("%+v of %+v into source %d gave\n%x, want\n%x", rule, c, alias, dst, want)
				}
			}
		}
	}
}

func TestHalvesRoundOnce(t *testing.T) {
	// Each 1 alone would be lost on 2048.
	for _, half := range []Type{Float16, BFloat16} {
		sources, dst := append([][]byte{putFloats(half, 2048)}, slices.Repeat([][]byte{putFloats(half, 1)}, 16)...), make([]byte, 2)
		if (Rule{Type: half}).Fold(dst, sources); getFloats(half, dst)[0] != 2064 {
			t.Errorf("%v: got %v, want 2064", half, getFloats(half, dst))
		}
	}
}

func TestIntegerAverageFloorsAndDoesNotOverflow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := rapid.Int64().Draw(t, "a"), rapid.Int64().Draw(t, "b")
		x, y := binary.NativeEndian.AppendUint64(nil, uint64(a)), binary.NativeEndian.AppendUint64(nil, uint64(b))
		Rule{Type: Int64, Divisor: 2}.Fold(x, [][]byte{x, y})
		if got, want := kernel.View[int64](x)[0], a&b+(a^b)>>1; got != want {
			t.Fatalf("got %d, want %d", got, want)
		}
	})
}

// The digest is the same with AVX2, under -tags purego and on arm64.
func TestBitsAreTheSameOnEveryCPU(t *testing.T) {
	r, digest := rand.New(rand.NewPCG(3, 4)), xxh3.New()
	for _, rule := range slices.Concat(everyRule(0, 0, 0), everyRule(0.1, 1.3, 3)) {
		sources := random(r, rule.Type, 3, 203)
		rule.Fold(sources[1], sources)
		_, _ = digest.Write(sources[1])
	}
	for _, float := range realFloats {
		result, weights := adasum(float, vectors(r, float, 5, 1031))
		_, _ = digest.Write(append(result, putFloats(Float64, weights...)...))
	}
	if got, want := digest.Sum64(), uint64(0x63371dbf47639a14); got != want {
		t.Errorf("the digest is %#x, want %#x", got, want)
	}
}

func TestFoldAllocatesNothing(t *testing.T) {
	for _, rule := range slices.Concat(everyRule(0, 0, 0), everyRule(2, 3, 3)) {
		sources := random(rand.New(rand.NewPCG(1, 2)), rule.Type, 3, 100)
		if n := testing.AllocsPerRun(3, func() { rule.Fold(sources[0], sources) }); n > 0 {
			t.Errorf("%+v allocates %v times", rule, n)
		}
	}
}

func TestCheckNamesTheCause(t *testing.T) {
	for want, rule := range map[string]Rule{
		"type 0 is unknown":                         {},
		"type 15 is unknown":                        {Type: Complex128 + 1},
		"operator 4 is unknown":                     {Type: Int8, Op: Product + 1},
		"Max needs an order, and complex64":         {Type: Complex64, Op: Max},
		"divisor is -1":                             {Type: Float32, Divisor: -1},
		"prescale 0.5 is a fraction, which int32":   {Type: Int32, Pre: 0.5},
		"postscale -1 is out of range for uint8":    {Type: Uint8, Post: -1},
		"prescale 128 is out of range for int8":     {Type: Int8, Pre: 128},
		"postscale is NaN":                          {Type: Float64, Post: math.NaN()},
		"prescale is +Inf":                          {Type: Int64, Pre: math.Inf(1)},
		"1e-60 is out of range for the float32 in ": {Type: Float16, Pre: 1e-60},
	} {
		if err := rule.Check(); !errors.Is(err, protocol.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", rule, err, want)
		}
	}
	if got := len(everyRule(127, 1, 5)); got != 14*4-4 {
		t.Errorf("%d rules pass, want all but Min and Max of complex numbers", got)
	}
}

func BenchmarkFold(b *testing.B) {
	for _, c := range []struct {
		rule         Rule
		count, bytes int
	}{
		{Rule{Type: Float32}, 2, 4 << 10}, {Rule{Type: Float32}, 2, 256 << 10}, {Rule{Type: Float32}, 2, 64 << 20},
		{Rule{Type: Float32, Divisor: 2}, 2, 64 << 20},
		{Rule{Type: Float32, Divisor: 2}, 2, 256 << 10}, {Rule{Type: Float32}, 4, 256 << 10}, {Rule{Type: Float16}, 2, 256 << 10},
		{Rule{Type: BFloat16}, 2, 256 << 10}, {Rule{Type: Float64}, 2, 256 << 10}, {Rule{Type: Int32}, 2, 256 << 10},
		{Rule{Type: Int64, Divisor: 2}, 2, 256 << 10},
	} {
		b.Run(fmt.Sprintf("%v/sources=%d/divisor=%d/%dKB", c.rule.Type, c.count, c.rule.Divisor, c.bytes>>10), func(b *testing.B) {
			var sources [][]byte
			for range c.count {
				sources = append(sources, bytes.Repeat([]byte{0x3c}, c.bytes))
			}
			b.SetBytes(int64(c.bytes))
			for b.Loop() {
				c.rule.Fold(sources[0], sources)
			}
		})
	}
}
