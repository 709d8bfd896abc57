package status

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/braid-ml/braid/internal/protocol"
)

var origin = time.Unix(1e9, 0)

func TestHistoryOfADayIsBoundedAndWhole(t *testing.T) {
	var h history
	var s scalar
	var last sample
	for i := range uint64(24 * 3600) {
		last = sample{Counts{Steps: 20 * i, Bytes: 1000 * i, Payloads: 4 * i, Missed: 6 * i}, origin.Add(time.Duration(i) * time.Second)}
		h.add(last)
		s.add(last.at, 7)
	}
	if cap(h.all) > 2*maxPoints || cap(s.buckets) > 2*maxPoints || cap(h.recent) > maxPoints {
		t.Errorf("it keeps room for %d samples, %d buckets and %d recent ones", cap(h.all), cap(s.buckets), cap(h.recent))
	}
	for i, c := range append(h.curves(last), s.curve("loss")) {
		want := []float64{20, 1000, 1.5, 7}[i]
		if len(c.Points) < smoothParts/2 {
			t.Fatalf("%s has %d points", c.Name, len(c.Points))
		}
		if span := c.Points[len(c.Points)-1][0] - c.Points[0][0]; span < 22*3600 {
			t.Errorf("%s spans %v s of a day", c.Name, span)
		}
		for _, p := range c.Points {
			if math.Abs(float64(p[1])-want) > 1e-9 {
				t.Fatalf("%s has %v, want %v", c.Name, p[1], want)
			}
		}
	}
}

func TestScalarsThatAreNotFinite(t *testing.T) {
	s := scalar{width: time.Second}
	for i, values := range [][]float64{{1, math.NaN(), 3}, {math.Inf(1), math.NaN()}, {math.MaxFloat64, math.MaxFloat64}} {
		for _, v := range values {
			s.add(origin.Add(time.Duration(i)*time.Second), v)
		}
	}
	text, err := json.Marshal(s.curve("loss").Points)
	if want := "[[1000000000,2],[1000000001,null],[1000000002,1.7976931348623157e+308]]"; err != nil || string(text) != want {
		t.Errorf("got %s, %v; want %s", text, err, want)
	}
	var back map[string]Number
	if err := json.Unmarshal([]byte(`{"a":null,"b":2}`), &back); err != nil || back["a"].Finite() || back["b"] != 2 {
		t.Errorf("read %v, %v", back, err)
	}
}

func TestScalarsAreLimited(t *testing.T) {
	r := NewReporter(nil, "")
	for _, name := range []string{"", "\xff"} {
		if err := r.Scalar(name, 1); !errors.Is(err, protocol.ErrInvalid) {
			t.Errorf("%q: %v", name, err)
		}
	}
	for i := range maxScalars + 1 {
		if err := r.Scalar(fmt.Sprint(i), 1); (err != nil) != (i == maxScalars) {
			t.Errorf("name %d: %v", i, err)
		}
	}
	if err := r.Scalar("0", 2); err != nil {
		t.Error(err)
	}
}

// Waiting is sampled, so equal trainers differ by chance, most of all in the shortest window.
func TestChanceMakesNoStraggler(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	found := func(waiting ...float64) (jobs int) {
		for range 1000 {
			var reports []*Report
			for i, share := range waiting {
				p := Pace{Seconds: minPace, Steps: 100, Samples: minPace * int(time.Second/sampleEvery)}
				for range p.Samples {
					if rng.Float64() < share {
						p.Waits++
					}
				}
				reports = append(reports, &Report{Trainer: &Trainer{Node: Node{Name: fmt.Sprint(i)}}, Pace: p})
			}
			var s Status
			s.checkStragglers(reports)
			jobs += min(len(s.Findings), 1)
		}
		return jobs
	}
	for _, share := range []float64{0, 0.2, 0.5, 0.7, 0.9, 1} {
		if n := found(share, share, share, share); n > 2 {
			t.Errorf("%d of 1000 healthy jobs that wait for %v of the time have a straggler", n, share)
		}
	}
	if n := found(0, 0.9, 0.9, 0.9); n < 990 {
		t.Errorf("a trainer ten times as slow was found in %d of 1000 jobs", n)
	}
}
