package dataset

import (
	"cmp"
	"math"
	"regexp"
	"slices"
)

type observation struct {
	value    float64
	positive bool
}

// valueCount is how often the sample holds a value, and how often with a positive label.
type valueCount struct{ value, n, positives float64 }

func groupByValue(observed []observation) (groups []valueCount) {
	slices.SortFunc(observed, func(a, b observation) int { return cmp.Compare(a.value, b.value) })
	for i, o := range observed {
		if i == 0 || o.value != observed[i-1].value {
			groups = append(groups, valueCount{value: o.value})
		}
		g := &groups[len(groups)-1]
		if g.n++; o.positive {
			g.positives++
		}
	}
	return groups
}

var idName = regexp.MustCompile(`(?i:(^|[^\pL])(id|uid|sku|zip|zipcode|postcode|code|key|hash)|^(user|item|ad|product|customer|movie|site|campaign)(id)?)$|\p{Ll}(Id|ID)$`)

// looksLikeIDs reports whether a column of numbers may name things rather than measure them.
func looksLikeIDs(name string, t *tally, values []valueCount) bool {
	if t.huge {
		return true
	}
	if len(values) < 3 || slices.ContainsFunc(values, func(v valueCount) bool { return v.value != math.Trunc(v.value) }) {
		return false
	}
	return idName.MatchString(name) || t.padded || jumpy(values)
}

// jumpy reports whether neighbouring values differ in their share of positives by more than chance.
// Along a measure that share changes smoothly; along ids it jumps.
func jumpy(values []valueCount) bool {
	var n, positives, commonest float64
	for _, v := range values {
		n, positives, commonest = n+v.n, positives+v.positives, max(commonest, v.n)
	}
	if len(values) < 20 || commonest > n/2 || positives == 0 || positives == n { // mostly one value: a count or an amount
		return false
	}
	variance := positives / n * (1 - positives/n)
	var sum float64
	for i, b := range values[1:] {
		a := values[i]
		step := a.positives/a.n - b.positives/b.n
		sum += min(step*step/(variance*(1/a.n+1/b.n)), 6) // a few steep steps are still a trend
	}
	steps := float64(len(values) - 1)
	return sum/steps > 1.2+8/math.Sqrt(steps) // by chance it is 1, give or take 2/√steps
}
