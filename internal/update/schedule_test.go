package update

import (
	"math"
	"testing"

	"github.com/braid-ml/braid/optim"
)

func TestSchedules(t *testing.T) {
	for _, test := range []struct {
		schedule optim.Schedule
		want     map[uint64]float64 // the fraction of the rate, by step
	}{
		{nil, map[uint64]float64{0: 1, 1e9: 1}},
		{optim.Linear{Warmup: 4}, map[uint64]float64{0: 0.25, 2: 0.75, 3: 1, 1e9: 1}},
		{optim.Linear{Steps: 10}, map[uint64]float64{0: 1, 9: 0.1, 10: 0, 11: 0}},
		{&optim.Linear{Warmup: 2, Steps: 12, Floor: 0.2}, map[uint64]float64{0: 0.5, 2: 1, 7: 0.6, 12: 0.2, math.MaxUint64: 0.2}},
		{optim.Cosine{Warmup: 10, Steps: 70, Floor: 0.2}, map[uint64]float64{
			4: 0.5, 10: 1, 30: 0.8, 40: 0.6, 69: 0.2 + 0.4*(1+math.Cos(math.Pi*59/60)), 70: 0.2, 71: 0.2,
		}},
		{optim.Exponential{Warmup: 2, Steps: 10, Factor: 0.5}, map[uint64]float64{0: 0.5, 11: 1, 12: 0.5, 35: 0.125, math.MaxUint64: 0}},
		{optim.Exponential{Steps: 1, Factor: 0.9999}, map[uint64]float64{12345: math.Pow(0.9999, 12345)}},
	} {
		for step, want := range test.want {
			b := newBlock(t, optim.SGD{Rate: 2, Schedule: test.schedule}, 0)
			b.SetStep(step)
			if b.push(-0.5); !(math.Abs(float64(b.values[0])-want) < 1e-7) {
				t.Errorf("%#v at step %d gives %v, want %v", test.schedule, step, b.values[0], want)
			}
		}
	}
}

func TestScheduleScalesANewRateAndNeverGoesBack(t *testing.T) {
	b := newBlock(t, optim.SGD{Rate: 1, Schedule: optim.Linear{Steps: 4}}, 0)
	b.SetStep(2)
	b.SetStep(1)
	b.SetRate(8)
	if b.push(1); b.values[0] != -4 {
		t.Errorf("got %v, want half of the new rate", b.values[0])
	}
}
