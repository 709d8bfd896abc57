package gauge

import (
	"context"
	"fmt"

	"github.com/braid-ml/braid/collective"
)

// Allreduce measures sums of float32, as the slowest rank sees them. Every rank must call it with the same plan.
func (p Plan) Allreduce(ctx context.Context, g *collective.Group) ([]Result, error) {
	return p.bySize("Allreduce", func(r Result) (Result, error) {
		data := make([]float32, r.Bytes/4) // zeros, which no number of sums overflows
		sum := func() error { return collective.Allreduce(ctx, g, "data", data, collective.Sum) }
		r, err := p.measure(r, func(calls int) (float64, error) {
			mean, err := timed(sum)(calls)
			slowest := []float64{mean}
			if err == nil {
				err = collective.Allreduce(ctx, g, "time", slowest, collective.Max)
			}
			return slowest[0], err
		})
		if err != nil {
			return r, err
		}
		for i := range data {
			data[i] += float32((g.Rank() + 1) * (i % 7))
		}
		if err := sum(); err != nil {
			return r, err
		}
		for i, got := range data {
			if want := float32(g.Size() * (g.Size() + 1) / 2 * (i % 7)); got != want {
				return r, fmt.Errorf("value %d is %v on rank %d, want %v", i, got, g.Rank(), want)
			}
		}
		return r, nil
	})
}
