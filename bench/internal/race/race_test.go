package race

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
)

func TestContendersTakeTurns(t *testing.T) {
	var clock float64
	tick := func() (float64, error) { clock++; return clock, nil }
	figures, err := Alternate(5, Contender{"a", tick}, Contender{"b", tick})
	if err != nil {
		t.Fatal(err)
	}
	if a := figures[0]; !slices.Equal(a.Samples, []float64{1, 3, 5, 7, 9}) || a.Low != 3 || a.Median != 5 || a.High != 7 {
		t.Errorf("got %+v", a)
	}
	wrong := errors.New("a wrong sum")
	if _, err := Alternate(1, Contender{"c", func() (float64, error) { return 0, wrong }}); !errors.Is(err, wrong) {
		t.Errorf("a contender's failure came back as %v", err)
	}
}

func TestTargetsAreMissedAndSaySo(t *testing.T) {
	ours, theirs := Of("braid", 2e-3), Of("peer", 3e-3)
	for want, add := range map[string]func(*Report){
		"": func(r *Report) { r.Speed("w", ours, theirs, AtLeast(1.5)) },
		"missed: p: w, beside peer: 1.50, want ≥ 2":    func(r *Report) { r.Speed("w", ours, theirs, AtLeast(2)) },
		"missed: p: w, beside peer: 0.667, want ≤ 0.5": func(r *Report) { r.Ratio("w", Seconds, ours, theirs, AtMost(0.5)) },
		"missed: p: w: NaN, want ≤ 85":                 func(r *Report) { r.Value("w", "bytes", Of("braid", math.NaN()), AtMost(85)) },
		"not run: p: skipped":                          func(r *Report) { r.Skip(ErrSkip) },
	} {
		var r Report
		var said strings.Builder
		r.Begin("p")
		add(&r)
		if met := r.Conclude(&said); met != (want == "") || strings.TrimSpace(said.String()) != want {
			t.Errorf("met is %t, and it said %q; want %q", met, said.String(), want)
		}
	}
}
