package geo_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/internal/protocol"
)

func copyOf(values ...float32) geo.Copy {
	return geo.Copy{Values: slices.Clone(values), Anchor: slices.Clone(values), Base: slices.Clone(values)}
}

// exchange makes one, and has the trainer move by meanwhile while it is under way.
func exchange(rule geo.Rule, c geo.Copy, global []float32, a geo.Arrival, meanwhile float32) {
	delta := make([]float32, len(global))
	c.Take(delta)
	if a.Values, a.Dot = delta, c.Dot(delta); rule == geo.Blend {
		a.Values = slices.Clone(c.Values)
	}
	share := rule.Combine(global, a)
	c.Values[0] += meanwhile
	c.Settle(rule, delta, share)
	copy(c.Base, global)
	c.Land()
}

func TestRulesByHand(t *testing.T) {
	// From a base of (1, 1), the trainer moves by (4, 0) and later by 100 more.
	for _, test := range []struct {
		name                 string
		rule                 geo.Rule
		others, global, ends []float32
	}{
		{"sum", geo.Sum, []float32{2, 3}, []float32{6, 3}, []float32{106, 3}},
		{"paddle", geo.Paddle, []float32{2, 3}, []float32{3, 3}, []float32{106, 3}},
		{"blend", geo.Blend, []float32{2, 3}, []float32{3.5, 2}, []float32{103.5, 2}},
		{"a quarter made", geo.Overlap, []float32{2, 3}, []float32{5, 3}, []float32{105.75, 3}},
		{"more than made", geo.Overlap, []float32{9, 1}, []float32{9, 1}, []float32{112, 1}},
		{"undone", geo.Overlap, []float32{-3, 1}, []float32{1, 1}, []float32{101, 1}},
	} {
		c, global := copyOf(1, 1), slices.Clone(test.others)
		c.Values[0] += 4
		exchange(test.rule, c, global, geo.Arrival{Missed: 3, Trainers: 4}, 100)
		if !slices.Equal(global, test.global) || !slices.Equal(c.Values, test.ends) {
			t.Errorf("%s: global %v and trainer %v, want %v and %v", test.name, global, c.Values, test.global, test.ends)
		}
	}
}

func TestALoneTrainerLosesNothingToCancellationOrOverflow(t *testing.T) {
	for _, test := range [][2]float32{{1e6, 0.125}, {0, 1e-30}, {1e30, 1e30}} {
		start := slices.Repeat([]float32{test[0]}, 37)
		c, global := copyOf(start...), slices.Clone(start)
		for i := range c.Values {
			c.Values[i] += test[1]
		}
		want := slices.Clone(c.Values)
		if exchange(geo.Overlap, c, global, geo.Arrival{}, 0); !slices.Equal(global, want) || math.IsNaN(float64(c.Values[0])) {
			t.Errorf("%v moved by %v gives %v, want %v", test[0], test[1], global[0], want[0])
		}
	}
}

func TestNames(t *testing.T) {
	for rule := geo.Default; rule <= geo.Leap; rule++ {
		if got, err := geo.ParseRule(rule.String()); got != rule || err != nil {
			t.Errorf("%v came back as %v, %v", rule, got, err)
		}
	}
	if _, err := geo.ParseRule("mean"); !errors.Is(err, protocol.ErrInvalid) {
		t.Errorf("an unknown name gives %v", err)
	}
}

func ExampleRule_Combine() {
	// Two trainers start from 0, and each adds 1.
	for _, rule := range []geo.Rule{geo.Overlap, geo.Sum} {
		global := []float32{0}
		for range 2 {
			rule.Combine(global, geo.Arrival{Values: []float32{1}})
		}
		fmt.Println(rule, global)
	}
	// Output:
	// overlap [1]
	// sum [2]
}
