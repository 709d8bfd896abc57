package communicator_test

import (
	"errors"
	"math"
	"testing"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/sparse"
)

func TestLeapReachesFurtherOnlyInCompany(t *testing.T) {
	shards := twoShards(t)
	// With a codec, the shard works the trainer's values out from its mirror.
	for _, compression := range []communicator.Compression{{}, {Push: compress.TopK{Share: 1}}} {
		config := under(shards, communicator.Geo{Steps: 1})
		config.Compression = compression
		a, b := pair(t, config, fused)
		holds := func(want float32) error { return differ(must(a.pull())[0], filled(fused[0], want), 1e-5) }
		exchange := func(move float32) error { return errors.Join(b.train(1, -move), b.Refresh(b.ctx), a.Refresh(a.ctx)) }

		met := float32(2 + (4-2)/math.Sqrt2)
		check(t, a.flushMove(2), exchange(4), holds(met))
		check(t, exchange(2), holds(met+1.5*2))
		check(t, exchange(2), holds(met+1.5*2+2))
	}
}

func TestLeapIsNotForTables(t *testing.T) {
	c := must(communicator.New(communicator.Config{Mode: communicator.Geo{Combine: geo.Leap}}))
	if _, err := c.Table("emb", sparse.Config{Dim: 1, Rule: sgd}); !errors.Is(err, communicator.ErrInvalid) {
		t.Fatalf("got %v", err)
	}
}
