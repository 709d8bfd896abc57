package collective_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/collective"
	"github.com/braid-ml/braid/compress"
)

// A shard without the memory for a segment shows where the sum is made.
func TestPushPullIsSummedOnShardsAndAllreduceIsNot(t *testing.T) {
	shard := startShards(t, 1, actors.ShardConfig{MaxMemory: 1 << 20})[0]
	form(t, 5, seededBy(shard.Addr())).each(t, func(ctx context.Context, g *collective.Group) error {
		data := make([]float32, 1<<20)
		return errors.Join(
			collective.Allreduce(ctx, g, "grad", data, collective.Sum), collective.Barrier(ctx, g),
			collective.PushPull(ctx, g, "small", data[:100], collective.Sum), collective.Barrier(ctx, g), collective.Barrier(ctx, g))
	})
	form(t, 5, seededBy(shard.Addr())).each(t, func(ctx context.Context, g *collective.Group) error {
		return fails(collective.PushPull(ctx, g, "grad", make([]float32, 1<<20), collective.Sum), collective.ErrInternal, "a shard cannot sum", "memory")
	})
}

func TestRanksSumAmongThemselvesOnceAShardIsLost(t *testing.T) {
	shards, logs := startShards(t, 2, actors.ShardConfig{}), []*journal{newJournal(), newJournal(), newJournal()}
	group := form(t, 3, seededBy(shards[0].Addr()), func(rank int, c *collective.Config) { c.Logger = logs[rank].logger() })
	sum := func(ctx context.Context, g *collective.Group) error {
		data := input(g.Rank(), 200_000)
		return errors.Join(collective.PushPull(ctx, g, "grad", data, collective.Sum), same(data, sumOfInputs(3, len(data))))
	}
	group.each(t, sum)
	must(t, shards[1].Stop(t.Context()))
	for _, log := range logs {
		log.await(t, shards[1].Addr())
	}
	group.each(t, sum)
}

func TestAShardLostUnderAnOperationIsNamed(t *testing.T) {
	shard := startShards(t, 1, actors.ShardConfig{})[0]
	form(t, 3, seededBy(shard.Addr()), links["mixed"]).each(t, func(ctx context.Context, g *collective.Group) error {
		h := collective.PushPullAsync(g, "grad", make([]float32, 16<<20), collective.Sum, collective.WithCompression(compress.TopK{}))
		err := collective.Barrier(ctx, g) // after which it has started, and is far from done
		if g.Rank() == 0 {
			err = errors.Join(err, shard.Stop(ctx))
		} else {
			err = nil // the loss may have come first
		}
		return errors.Join(err, fails(second(h.Wait(ctx)), collective.ErrShardLost, shard.Addr()), g.Reform(ctx), works(ctx, g))
	})
}

// With a window for each, these would take more memory than the shard has.
func TestOperationsShareOneWindow(t *testing.T) {
	shard := startShards(t, 1, actors.ShardConfig{MaxMemory: 24 << 20})[0]
	form(t, 2, seededBy(shard.Addr())).each(t, func(ctx context.Context, g *collective.Group) (err error) {
		var handles []*collective.Handle[[]float32]
		for i := range 80 {
			handles = append(handles, collective.PushPullAsync(g, fmt.Sprint("layer ", i), make([]float32, 1<<18), collective.Sum))
		}
		for _, h := range handles {
			err = cmp.Or(err, second(h.Wait(ctx)))
		}
		return err
	})
}

// What a codec leaves out is sent later, so the results of many steps add up to the true total.
func TestCompressionDelaysAndDoesNotLose(t *testing.T) {
	const size, n, steps = 3, 9001, 60
	want := sumOfInputs(size, n)
	groups := map[string]ranks{"ranks": form(t, size), "shards": form(t, size, seededBy(startShards(t, 2, actors.ShardConfig{})[0].Addr()))}
	for where, group := range groups {
		for _, text := range []string{"fp16", "int8", "one-bit", "top-k:0.25", "random-k:0.5", "dithering", "top-k:0.25+int8"} {
			t.Run(where+"/"+text, func(t *testing.T) {
				codec, err := compress.Parse(text)
				must(t, err)
				means, firsts := make([][]float32, size), make([][]float32, size)
				group.each(t, func(ctx context.Context, g *collective.Group) error {
					mean, own := make([]float32, n), input(g.Rank(), n)
					for step := range steps {
						data := slices.Clone(own)
						err := collective.PushPull(ctx, g, text, data, collective.Average, collective.WithCompression(codec), collective.WithPrescale(size))
						if err != nil {
							return err
						}
						for i, x := range data {
							mean[i] += x / steps
						}
						if step == 0 {
							firsts[g.Rank()] = data
						}
					}
					means[g.Rank()] = mean
					return nil
				})
				must(t, same(means[1], means[0]), same(means[2], means[0]))
				first, mean := distance(firsts[0], want), distance(means[0], want)
				if exact := text == "fp16"; mean > 0.12 || !exact && (first == 0 || mean > first/3 && mean > 0.01) {
					t.Errorf("one step is off by %.4f, and the mean of all by %.4f", first, mean)
				}
			})
		}
	}
}

func distance(got, want []float32) float64 {
	var off, whole float64
	for i, x := range want {
		off, whole = off+math.Pow(float64(got[i]-x), 2), whole+float64(x*x)
	}
	return math.Sqrt(off / whole)
}

func TestAnOverflowDoesNotSpoilLaterCompressedSums(t *testing.T) {
	oneBit := collective.WithCompression(compress.OneBit{})
	form(t, 2).each(t, func(ctx context.Context, g *collective.Group) error {
		bad, good := []float32{1, float32(math.Inf(1))}, []float32{1, -1}
		err := errors.Join(collective.Allreduce(ctx, g, "grad", bad, collective.Sum, oneBit), collective.Allreduce(ctx, g, "grad", good, collective.Sum, oneBit))
		if x := float64(bad[1]); !math.IsNaN(x) && !math.IsInf(x, 0) {
			return fmt.Errorf("the overflow came out as %v", x)
		}
		return errors.Join(err, same(good, []float32{2, -2}))
	})
}

func TestOneCompressedCallOfANameAtATime(t *testing.T) {
	g, oneBit := form(t, 2)[0], collective.WithCompression(compress.OneBit{})
	collective.AllreduceAsync(g, "grad", []float32{1}, collective.Sum, oneBit)
	must(t, fails(collective.Allreduce(t.Context(), g, "grad", []float32{1}, collective.Sum, oneBit), collective.ErrInvalid, "has not ended"))
}
