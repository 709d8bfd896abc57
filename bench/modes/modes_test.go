package main

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestGradientMatchesDifferences(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	n, grad := randomNetwork(random), zeroNetwork()
	var batch []image
	for label := range byte(3) {
		im := make(image, pixels, pixels+1)
		for range pixels / 2 {
			im[random.IntN(pixels)] = byte(random.Uint32())
		}
		batch = append(batch, append(im, label))
	}
	loss := func() (mean float64) {
		for _, im := range batch {
			mean -= math.Log(float64(softmax(n.forward(im, new([hidden]float32)))[im[pixels]])) / float64(len(batch))
		}
		return mean
	}
	n.gradient(batch, grad)
	for array, values := range n {
		for range 20 {
			const step = 1e-3
			i := random.IntN(len(values))
			values[i] += step
			above := loss()
			values[i] -= 2 * step
			slope := (above - loss()) / (2 * step)
			values[i] += step
			if got := float64(grad[array][i]); math.Abs(got-slope) > 1e-3 {
				t.Errorf("%s[%d]: the gradient is %v, and the slope %v", arrayNames[array], i, got, slope)
			}
		}
	}
}

func TestWhatFailsACheck(t *testing.T) {
	for name, c := range map[string]struct {
		scores                []float64
		skipped               []string
		passes, passesChecked bool
	}{
		"met":          {[]float64{0.5, 0.8}, nil, true, true},
		"missed":       {[]float64{0.5, 0.6}, nil, true, false},
		"skipped":      {[]float64{0.7}, []string{"ctr"}, true, false},
		"nothing ran":  {nil, nil, true, false},
		"one diverged": {[]float64{0.9, math.NaN()}, nil, false, false},
		"one failed":   {[]float64{0.9, -1}, nil, false, false},
	} {
		b, p := &bench{report: report{Skipped: c.skipped}}, plan{Experiment: name}
		for seed, score := range c.scores {
			b.measure(t.Context(), p, seed, "%v", func(_ context.Context, r *run) error {
				if r.Score = score; score < 0 {
					return errors.New("no model")
				}
				return nil
			})
		}
		b.atLeast(name, b.summarize(p).score, 0.6, "%g")
		if got := [2]bool{b.conclude(false) == nil, b.conclude(true) == nil}; got != [2]bool{c.passes, c.passesChecked} {
			t.Errorf("%s: without and with -check, passing is %v", name, got)
		}
	}
}

func TestChooseLeavesBaselinesAlone(t *testing.T) {
	b := &bench{options: options{runs: []string{"one", "sum"}, trainers: []int{8}, extra: []string{"-x"}}}
	plans, err := b.choose(append(combining(""), setting{name: "one", trainers: []int{1}, baseline: true})...)
	if err != nil || len(plans) != 2 || plans[0].Trainers != 8 || !slices.Equal(plans[0].Flags, []string{"--combine", "sum", "-x"}) ||
		plans[1].Trainers != 1 || len(plans[1].Flags) != 0 {
		t.Errorf("got %+v, %v", plans, err)
	}
	if _, err := b.choose(combining("")...); err == nil {
		t.Error("-runs took a name that the experiment lacks")
	}
}
