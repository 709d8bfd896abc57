package ctr

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
)

// curve describes a numeric column. A number becomes two features: a standardised score, which
// carries a trend, and a bucket, which carries any other shape.
type curve struct {
	Knots   []float64 `json:"knots"`   // rising values; the score is linear between them, and flat beyond
	Scores  []float64 `json:"scores"`  // at each knot
	Buckets []int     `json:"buckets"` // of the values from each knot to the next
}

const (
	maxKnots   = 64
	minBuckets = 3 // the fewest that can show a bend
)

// fitCurve fits a sorted sample.
func fitCurve(values []float64, buckets int) *curve {
	c := new(curve)
	last := len(values) - 1
	starts := cutEvenly(values, maxKnots)
	if values[starts[len(starts)-1]] != values[last] {
		top, _ := slices.BinarySearch(values, values[last])
		starts = append(starts, top)
	}
	buckets = min(max(buckets, minBuckets), len(starts))

	// Sizes are brought to at most 1 first, so that no square overflows or vanishes.
	size := max(math.Abs(values[0]), math.Abs(values[last]), math.SmallestNonzeroFloat64)
	scaled := make([]float64, len(values))
	for i, v := range values {
		scaled[i] = v / size
	}
	mean, deviation := stat.PopMeanStdDev(scaled, nil)
	heavyTails := max(scaled[last]-mean, mean-scaled[0]) > 5*deviation || math.Abs(stat.Skew(scaled, nil)) > 1.5

	for k, from := range starts {
		var score float64
		switch {
		case len(starts) == 1:
		case heavyTails: // the score of the same rank in a normal distribution
			to := from + ties(values[from:])
			score = math.Sqrt2 * math.Erfinv(float64(from+to)/float64(len(values))-1)
		case deviation > 0:
			score = (scaled[from] - mean) / deviation
		}
		c.Knots, c.Scores = append(c.Knots, values[from]), append(c.Scores, score)
		c.Buckets = append(c.Buckets, k*buckets/len(starts))
	}
	if n := len(starts); n > maxKnots { // the top knot only ends the last stretch
		c.Buckets[n-1] = c.Buckets[n-2]
	}
	return c
}

// cutEvenly returns where at most n stretches of sorted values start. Equal values stay together,
// and a common value, such as 0, leaves the other stretches to the rest.
func cutEvenly(values []float64, n int) (starts []int) {
	for from := 0; from < len(values); n-- {
		starts = append(starts, from)
		want := (len(values) - from + n - 1) / n
		to := from + ties(values[from:])
		for to-from < want {
			next := ties(values[to:])
			if next >= want && n > 1 {
				break
			}
			to += next
		}
		from = to
	}
	return starts
}

func ties(values []float64) (n int) {
	for n < len(values) && values[n] == values[0] {
		n++
	}
	return n
}

func (c *curve) at(x float64) (bucket int, score float64) {
	k := 0
	for n := len(c.Knots); n > 1; n -= n / 2 {
		// A branch here would be mispredicted half the time.
		k += n / 2 * oneIf(c.Knots[k+n/2] <= x)
	}
	score = c.Scores[k]
	if k+1 < len(c.Knots) {
		// Halves, so that the distance between two huge values is finite.
		if width := c.Knots[k+1]/2 - c.Knots[k]/2; width > 0 {
			score += max(x/2-c.Knots[k]/2, 0) / width * (c.Scores[k+1] - score)
		}
	}
	return c.Buckets[k], score
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
