package collective_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/braid-ml/braid/collective"
)

func TestElasticStartsAllFromOneState(t *testing.T) {
	want := rand.NewPCG(0, 7).Uint64()
	form(t, 3).each(t, func(ctx context.Context, g *collective.Group) error {
		weights, step, source := []float32{float32(g.Rank()), 5}, g.Rank(), rand.NewPCG(uint64(g.Rank()), 7)
		state, err := collective.NewState(weights, &step, source, []int(nil))
		own := errors.New("the user's own")
		return errors.Join(err, fails(collective.Elastic(ctx, g, state, func(context.Context) error { return own }), own),
			same(weights, []float32{0, 5}), same([]uint64{uint64(step), source.Uint64()}, []uint64{0, want}))
	})
}

func TestElasticRefusesAnotherModel(t *testing.T) {
	form(t, 2).each(t, func(ctx context.Context, g *collective.Group) error {
		defer g.Close()
		state, err := collective.NewState(make([]float32, 2+g.Rank()))
		if g.Rank() == 0 {
			_ = collective.Elastic(ctx, g, state, func(context.Context) error { return errors.ErrUnsupported })
			return err
		}
		return errors.Join(err, fails(collective.Elastic(ctx, g, state, func(context.Context) error { return nil }), collective.ErrMismatch, "12 bytes on this rank, and 8"))
	})
}
