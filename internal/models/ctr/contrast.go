package ctr

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/braid-ml/braid/internal/dataset"
)

// contrast is the standardised gap between the scores of two columns that nearly agree, such as a
// bid and its floor. Their own weights could express it, but gradient steps would take hundreds of
// epochs to pull them so far apart.
type contrast struct {
	ID        uint64  `json:"id"`
	Twin      uint64  `json:"twin"`
	Intercept float64 `json:"intercept"` // of the line that gives ID's score from Twin's
	Slope     float64 `json:"slope"`
	Deviation float64 `json:"deviation"` // of the scores about that line
}

const (
	twinCorrelation = 0.95
	minDeviation    = 1e-4 // any less is the rounding of a copy
	minTwinExamples = 100

	// These bound the time to compare all pairs.
	maxTwinColumns  = 256
	maxTwinExamples = 2048
)

// fitContrasts pairs each column with the earlier one that is most like it, if any is its twin.
func (f *features) fitContrasts(ids []uint64, sample []dataset.Example) {
	if len(ids) > maxTwinColumns {
		return
	}
	rows := min(len(sample), maxTwinExamples)
	scores := map[uint64][]float64{}
	for _, id := range ids {
		scores[id] = slices.Repeat([]float64{math.NaN()}, rows)
	}
	for row := range rows {
		for _, n := range sample[row*len(sample)/rows].Numbers {
			if column := scores[n.ID]; column != nil {
				_, column[row] = f.Curves[n.ID].at(n.Value)
			}
		}
	}
	var x, y []float64
	for i, id := range ids {
		var best contrast
		closest := twinCorrelation
		for _, twin := range ids[:i] {
			x, y = bothGiven(scores[twin], scores[id], x[:0], y[:0])
			if len(x) < minTwinExamples {
				continue
			}
			if r := math.Abs(stat.Correlation(x, y, nil)); r > closest {
				closest, best = r, contrast{ID: id, Twin: twin, Deviation: stat.StdDev(y, nil) * math.Sqrt(max(1-r*r, 0))}
				best.Intercept, best.Slope = stat.LinearRegression(x, y, nil, false)
			}
		}
		if best.Deviation > minDeviation {
			f.Contrasts = append(f.Contrasts, best)
		}
	}
}

// bothGiven appends to x and y the pairs of a and b that hold no NaN.
func bothGiven(a, b, x, y []float64) (_, _ []float64) {
	for i := range a {
		if !math.IsNaN(a[i] + b[i]) {
			x, y = append(x, a[i]), append(y, b[i])
		}
	}
	return x, y
}

// appendContrasts adds to an example's pairs the contrasts whose two columns are among them.
func (c *encoder) appendContrasts(pairs []uint64) []uint64 {
	if c.scores == nil {
		c.scores = map[uint64]float64{}
	}
	clear(c.scores)
	for rest := pairs; len(rest) > 1; rest = rest[2:] {
		c.scores[rest[0]] = float64(wordValue(rest[1]))
	}
	for _, k := range c.Contrasts {
		own, given := c.scores[k.ID]
		if twin, both := c.scores[k.Twin]; given && both {
			pairs = append(pairs, contrastID(k.ID), valueWord(squash((own-k.Intercept-k.Slope*twin)/k.Deviation)))
		}
	}
	return pairs
}
