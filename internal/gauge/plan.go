package gauge

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/docker/go-units"
)

// Plan is what "braid bench" measures.
type Plan struct {
	Sizes    []int         // of dense variables and of tensors, in bytes, ascending
	Rows     int           // of the table
	Duration time.Duration // of all measurements together
	Log      *slog.Logger
}

// Result is the time of one call.
type Result struct {
	Work  string `json:"work"`
	Bytes int    `json:"bytes,omitzero"`
	Rows  int    `json:"rows,omitzero"`
	// Seconds is the median of several turns' means, and the next two are the extremes.
	Seconds float64 `json:"seconds"`
	Fastest float64 `json:"fastest"`
	Slowest float64 `json:"slowest"`
	// PerSecond is of bytes or of rows.
	PerSecond float64 `json:"per_second"`
}

const (
	turns = 5
	// slowCall is the seconds of a call after which larger ones would outlast the plan.
	slowCall = 0.25
)

// measure fills in the times. repeat makes so many calls, and returns the mean seconds of one.
func (p Plan) measure(r Result, repeat func(calls int) (float64, error)) (Result, error) {
	works := 2*len(p.Sizes) + 2
	turn := p.Duration.Seconds() / float64(works*(turns+1))
	// The first turn finds how many calls one has, and warms the caches.
	mean, err := repeat(1)
	for calls := 1; err == nil && float64(calls)*mean < turn/4; {
		calls *= 2
		mean, err = repeat(calls)
	}
	means := make([]float64, turns)
	for i := 0; i < turns && err == nil; i++ {
		mean, err = repeat(1 + int(turn/mean))
		means[i] = mean
	}
	slices.Sort(means)
	r.Seconds, r.Fastest, r.Slowest = means[turns/2], means[0], means[turns-1]
	r.PerSecond = float64(r.Bytes+r.Rows) / r.Seconds
	return r, err
}

// timed makes a repeat for measure.
func timed(call func() error) func(int) (float64, error) {
	return func(calls int) (_ float64, err error) {
		began := time.Now()
		for i := 0; i < calls && err == nil; i++ {
			err = call()
		}
		return max(time.Since(began), time.Nanosecond).Seconds() / float64(calls), err
	}
}

// bySize measures each size, until one is slow.
func (p Plan) bySize(work string, measure func(Result) (Result, error)) (results []Result, _ error) {
	for i, bytes := range p.Sizes {
		if i > 0 && results[i-1].Seconds > slowCall {
			p.Log.Warn("leaving out the larger sizes, which would take too long; name one alone in --sizes to measure it", "work", work, "from", units.BytesSize(float64(bytes)))
			break
		}
		r, err := measure(Result{Work: work, Bytes: bytes})
		if err != nil {
			return nil, fmt.Errorf("%s of %s: %w", work, units.BytesSize(float64(bytes)), err)
		}
		results = append(results, r)
	}
	return results, nil
}
