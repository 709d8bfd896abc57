package update

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/zeebo/xxh3"
	"pgregory.net/rapid"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/optim"
)

// rules has each rule with its defaults, and with every field set.
var rules = []optim.Rule{
	optim.SGD{Rate: 0.1},
	optim.SGD{Rate: 0.1, Decay: 0.05},
	optim.Momentum{Rate: 0.02},
	optim.Momentum{Rate: 0.02, Momentum: 0.7, Nesterov: true, Decay: 0.05},
	optim.Adagrad{Rate: 0.1},
	optim.Adagrad{Rate: 0.1, Accumulator: 0.3, Epsilon: 0.01},
	optim.RowAdagrad{Rate: 0.1},
	optim.RowAdagrad{Rate: 0.1, Accumulator: 0.3, Epsilon: 0.01},
	optim.Adam{Rate: 0.05},
	optim.Adam{Rate: 0.05, Beta1: 0.5, Beta2: 0.9, Epsilon: 0.01},
	optim.AdamW{Rate: 0.05},
	optim.AdamW{Rate: 0.05, Beta1: 0.5, Beta2: 0.9, Epsilon: 0.01, Decay: 0.1},
	optim.FTRL{Rate: 0.1},
	optim.FTRL{Rate: 0.3, Beta: 0.5, L1: 1.5, L2: 0.7},
}

// block is values under a rule.
type block struct {
	*Updater
	values, state []float32
}

func newBlock(t rapid.TB, rule optim.Rule, values ...float32) block {
	t.Helper()
	r, err := Encode(rule)
	if err != nil {
		t.Fatal(err)
	}
	u, err := New(r)
	if err != nil {
		t.Fatal(err)
	}
	state := slices.Repeat([]float32{99}, u.StateLen(len(values))) // InitState must overwrite all
	u.InitState(values, state)
	return block{u, values, state}
}

func (b block) push(grad ...float32) { b.Apply(b.values, b.state, grad) }

// random returns n values within ±1, an eighth of them zero.
func random(r *rand.Rand, n int) []float32 {
	x := make([]float32, n)
	for i := range x {
		if r.IntN(8) > 0 {
			x[i] = float32(r.IntN(2001)-1000) / 1000
		}
	}
	return x
}

func widen(x []float32) []float64 {
	wide := make([]float64, len(x))
	for i, v := range x {
		wide[i] = float64(v)
	}
	return wide
}

func eachRule(t *testing.T, test func(*testing.T, optim.Rule)) {
	for _, rule := range rules {
		t.Run(fmt.Sprintf("%T", rule), func(t *testing.T) { test(t, rule) })
	}
}

func TestRulesMatchFloat64(t *testing.T) {
	eachRule(t, func(t *testing.T, rule optim.Rule) {
		rapid.Check(t, func(t *rapid.T) {
			r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
			n := rapid.IntRange(1, 45).Draw(t, "n")
			b := newBlock(t, rule, random(r, n)...)
			want := widen(b.values)
			step := reference(rule, want)
			for i := range 80 {
				grad := random(r, n)
				b.push(grad...)
				step(widen(grad)) // after the push, which must not have changed grad
				for j, got := range widen(b.values) {
					if !(math.Abs(got-want[j]) < 1e-5) {
						t.Fatalf("after update %d, value %d is %v, want %v", i, j, got, want[j])
					}
				}
			}
		})
	})
}

func TestBitsAreTheSameOnEveryCPU(t *testing.T) {
	r, h := rand.New(rand.NewPCG(1, 2)), xxh3.New()
	for _, rule := range append(slices.Clone(rules),
		optim.SGD{Rate: 0.1, Schedule: optim.Cosine{Warmup: 5, Steps: 150, Floor: 0.1}},
		optim.FTRL{Rate: 0.1, Schedule: optim.Linear{Steps: 150}},
		optim.AdamW{Rate: 0.1, Decay: 0.1, Schedule: optim.Exponential{Steps: 3, Factor: 0.97}},
	) {
		b := newBlock(t, rule, random(r, 43)...)
		for step := range uint64(200) {
			b.SetStep(step)
			b.push(random(r, 43)...)
		}
		_, _ = h.Write(kernel.Bytes(slices.Concat(b.values, b.state)))
	}
	if got, want := h.Sum64(), uint64(0xf6a81e36ac6986c); got != want {
		t.Errorf("values and state hash to %#x, want %#x", got, want)
	}
}

func TestSGDIsExactOnExactNumbers(t *testing.T) {
	b := newBlock(t, optim.SGD{Rate: 0.5}, make([]float32, 9)...)
	for range 1000 {
		b.push(slices.Repeat([]float32{1}, 9)...)
	}
	if want := slices.Repeat([]float32{-500}, 9); !slices.Equal(b.values, want) {
		t.Errorf("got %v, want %v", b.values, want)
	}
}

func TestLayoutOfState(t *testing.T) {
	for _, test := range []struct {
		rule optim.Rule
		want []float32
	}{
		{optim.SGD{Rate: 1}, nil},
		{optim.Momentum{Rate: 1}, []float32{2, -4}},
		{optim.Adagrad{Rate: 1, Accumulator: 1}, []float32{5, 17}},
		{optim.RowAdagrad{Rate: 1, Accumulator: 1}, []float32{11}},
		{optim.Adam{Rate: 1, Beta1: 0.5, Beta2: 0.75}, []float32{1, -2, 1, 4, 1}},
		{optim.FTRL{Rate: 1, L1: 3}, []float32{4, 16, -2, 3}},
	} {
		b := newBlock(t, test.rule, 0, 0)
		if b.push(2, -4); !slices.Equal(b.state, test.want) {
			t.Errorf("%T keeps %v, want %v", test.rule, b.state, test.want)
		}
	}
}

func TestHugeAndTinyGradientsLeaveAllFinite(t *testing.T) {
	eachRule(t, func(t *testing.T, rule optim.Rule) {
		for _, g := range []float32{1e30, math.MaxFloat32, 1e-30, 0} {
			for _, n := range []int{1, 19} {
				b := newBlock(t, rule, slices.Repeat([]float32{0.5}, n)...)
				if len(b.state) == 0 {
					return // SGD does as it is told
				}
				for i := range 1000 {
					b.push(slices.Repeat([]float32{[]float32{g, g, -g, 1}[i%4]}, n)...)
					if top := kernel.MaxAbs(slices.Concat(b.values, b.state)); !(top <= math.MaxFloat32) {
						t.Fatalf("update %d of %v left values %v and state %v", i, g, b.values, b.state)
					}
					if i == 0 && g > 1 && b.values[0] >= 0.5 {
						t.Fatalf("a gradient of %v left the value at %v", g, b.values[0])
					}
				}
			}
		}
	})
}

func TestIdleAveragesReachZero(t *testing.T) {
	for _, rule := range []optim.Rule{optim.Momentum{Rate: 1}, optim.Adam{Rate: 1}} {
		b := newBlock(t, rule, 0)
		b.push(1)
		for range 2000 {
			b.push(0)
		}
		if b.state[0] != 0 {
			t.Errorf("%T is stuck at %v", rule, b.state[0])
		}
	}
}

func TestRateZeroPausesEveryRule(t *testing.T) {
	eachRule(t, func(t *testing.T, rule optim.Rule) {
		r := rand.New(rand.NewPCG(3, 4))
		b := newBlock(t, rule, random(r, 19)...)
		b.push(random(r, 19)...)
		before := slices.Clone(b.values)
		b.SetRate(0)
		if b.push(random(r, 19)...); !slices.Equal(b.values, before) {
			t.Fatalf("at rate 0, %v became %v", before, b.values)
		}
		b.SetRate(0.1)
		if b.push(random(r, 19)...); slices.Equal(b.values, before) || !(kernel.MaxAbs(b.values) < 2) {
			t.Fatalf("at rate 0.1 again, %v became %v", before, b.values)
		}
	})
}

func TestFTRLMovesOnlyByGradients(t *testing.T) {
	b := newBlock(t, optim.FTRL{Rate: 0.1, L1: 1, L2: 1}, 0.25, -3, 0)
	for _, rate := range []float64{0.1, 10, 1e-6, 1e-40} {
		b.SetRate(rate)
		if b.push(0, 0, 0.2); !slices.Equal(b.values, []float32{0.25, -3, 0}) {
			t.Fatalf("at rate %v, the values jumped to %v", rate, b.values)
		}
	}
}

func TestAdamCountsTheUpdatesOfEachRow(t *testing.T) {
	often := newBlock(t, optim.Adam{Rate: 0.5}, 0)
	for range 32 { // its next count shares a cached correction with count 1
		often.push(1)
	}
	fresh := block{often.Updater, []float32{0}, make([]float32, 3)}
	fresh.push(7)
	often.push(1)
	if math.Abs(float64(fresh.values[0])+0.5) > 1e-6 || math.Abs(float64(often.values[0])+16.5) > 1e-3 {
		t.Errorf("the rows are at %v and %v, want -0.5 and -16.5", fresh.values, often.values)
	}
	fresh.state[2] = maxCount
	if fresh.push(7); fresh.state[2] != maxCount {
		t.Errorf("the count went from its limit to %v", fresh.state[2])
	}
}

func TestApplyAllocatesNothing(t *testing.T) {
	eachRule(t, func(t *testing.T, rule optim.Rule) {
		b, grad := newBlock(t, rule, make([]float32, 19)...), make([]float32, 19)
		if n := testing.AllocsPerRun(10, func() { b.push(grad...) }); n != 0 {
			t.Errorf("Apply allocates %v times", n)
		}
	})
}

func BenchmarkApply(b *testing.B) {
	for i := 0; i < len(rules); i += 2 {
		for _, n := range []int{1, 16, 65536} {
			b.Run(fmt.Sprintf("%T/%d", rules[i], n), func(b *testing.B) {
				r := rand.New(rand.NewPCG(1, 2))
				w, grad := newBlock(b, rules[i], random(r, n)...), random(r, n)
				b.SetBytes(int64(4 * n))
				for b.Loop() {
					w.Apply(w.values, w.state, grad)
				}
			})
		}
	}
}
