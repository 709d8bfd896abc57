package collective_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braid-ml/braid/collective"
	"github.com/braid-ml/braid/compress"
)

func TestRanksIssueInDifferentOrders(t *testing.T) {
	const size = 4
	var lengths []int
	var sums [][]float32
	for i := range 24 {
		lengths = append(lengths, 1+i*i*i*9)
		sums = append(sums, sumOfInputs(size, lengths[i]))
	}
	onEachLink(t, func(t *testing.T, link func(int, *collective.Config)) {
		form(t, size, link).each(t, func(ctx context.Context, g *collective.Group) (err error) {
			random := rand.New(rand.NewPCG(1, uint64(g.Rank())))
			handles := make([]*collective.Handle[[]float32], len(lengths))
			for _, i := range random.Perm(len(lengths)) {
				handles[i] = collective.AllreduceAsync(g, fmt.Sprint("t", i), input(g.Rank(), lengths[i]), collective.Sum, collective.WithPriority(random.IntN(3)))
			}
			for _, h := range handles {
				select { // nobody waits, so the background must do the work
				case <-h.Done():
				case <-ctx.Done():
				}
			}
			for i, h := range handles {
				got, failure := h.Wait(ctx)
				err = errors.Join(err, failure, same(got, sums[i]))
			}
			return err
		})
	})
}

func TestCallsOfOneNameOrOfNoneMatchInOrder(t *testing.T) {
	form(t, 3).each(t, func(ctx context.Context, g *collective.Group) (err error) {
		names := []string{"", "same"}
		if g.Rank() == 1 {
			slices.Reverse(names)
		}
		var handles []*collective.Handle[[]int]
		for _, name := range names {
			for i := range 50 {
				handles = append(handles, collective.AllreduceAsync(g, name, slices.Repeat([]int{i}, i*400+len(name)), collective.Sum))
			}
		}
		for i, h := range slices.Backward(handles) {
			got, failure := h.Wait(ctx)
			err = errors.Join(err, failure, same(got, slices.Repeat([]int{3 * (i % 50)}, len(got))))
		}
		return err
	})
}

func TestGoroutinesShareAGroup(t *testing.T) {
	form(t, 2).each(t, func(ctx context.Context, g *collective.Group) error {
		return parallel(6, func(worker int) (err error) {
			for step := range 30 {
				data := slices.Repeat([]int{worker + step}, 1+worker*5000)
				err = errors.Join(err, collective.Allreduce(ctx, g, fmt.Sprint(worker), data, collective.Sum), same(data[len(data)-1:], []int{2 * (worker + step)}))
			}
			return err
		})
	})
}

func TestABarrierHoldsUntilTheLastRank(t *testing.T) {
	group := form(t, 3)
	early := []*collective.Handle[struct{}]{collective.BarrierAsync(group[0]), collective.BarrierAsync(group[1])}
	group.each(t, works) // by which time both calls have reached everyone
	for _, h := range early {
		select {
		case <-h.Done():
			t.Fatal("the barrier opened without rank 2")
		default:
		}
	}
	must(t, collective.Barrier(t.Context(), group[2]), second(early[0].Wait(t.Context())), second(early[1].Wait(t.Context())))
}

func TestAMismatchNamesTheRanksAndLeavesTheGroupUsable(t *testing.T) {
	type call func(ctx context.Context, g *collective.Group) error
	sum := func(n int, op collective.Op, options ...collective.Option) call {
		return func(ctx context.Context, g *collective.Group) error {
			data := input(1, n)
			return errors.Join(collective.Allreduce(ctx, g, "grad", data, op, options...), same(data, input(1, n)))
		}
	}
	many := func(odd int) call {
		return func(ctx context.Context, g *collective.Group) error {
			tensors := make([][]int8, 500)
			tensors[321] = make([]int8, odd)
			return collective.GroupedAllreduce(ctx, g, "grad", tensors, collective.Sum)
		}
	}
	usual := sum(6, collective.Sum)
	group := form(t, 3)
	for _, c := range []struct {
		most, odd call
		phrases   []string
	}{
		{usual, sum(7, collective.Sum), []string{"ranks 0, 2 passed Allreduce Sum of float32[6]; rank 1 passed Allreduce Sum of float32[7]"}},
		{usual, sum(1_000_000, collective.Sum), []string{"float32[1000000]"}},
		{usual, sum(6, collective.Max), []string{"rank 1 passed Allreduce Max"}},
		{usual, sum(6, collective.Average), []string{"rank 1 passed Allreduce Average"}},
		{usual, sum(6, collective.Sum, collective.WithPrescale(0.5)), []string{"prescale 0.5"}},
		{usual, sum(6, collective.Sum, collective.WithVersion(9)), []string{"version 9"}},
		{usual, sum(6, collective.Sum, collective.WithCompression(compress.OneBit{})), []string{"compression one-bit"}},
		{sum(6, collective.Sum, collective.WithShape(2, 3)), sum(6, collective.Sum, collective.WithShape(3, 2)), []string{"[2 3]", "[3 2]"}},
		{usual, func(ctx context.Context, g *collective.Group) error {
			return collective.Allreduce(ctx, g, "grad", make([]int32, 6), collective.Sum)
		}, []string{"rank 1 passed Allreduce Sum of int32[6]"}},
		{usual, func(ctx context.Context, g *collective.Group) error {
			return collective.Broadcast(ctx, g, "grad", make([]float32, 6), 1)
		}, []string{"rank 1 passed Broadcast of float32[6] from rank 1"}},
		{many(17), many(18), []string{"[17]", "[18]", "from tensor 321"}},
	} {
		group.each(t, func(ctx context.Context, g *collective.Group) error {
			err := []call{c.most, c.odd, c.most}[g.Rank()](ctx, g)
			if len(fmt.Sprint(err)) > 600 || strings.Contains(fmt.Sprint(err), "\n") {
				return fmt.Errorf("the data changed, or the error is too long: %w", err)
			}
			return errors.Join(fails(err, collective.ErrMismatch, append(c.phrases[:len(c.phrases):len(c.phrases)], `"grad"`)...), works(ctx, g))
		})
	}
}

func TestBadArgumentsAreRefusedAtOnce(t *testing.T) {
	group, ctx := form(t, 2), t.Context()
	g, floats := group[0], make([]float32, 5)
	topK := collective.WithCompression(compress.TopK{})
	for phrase, err := range map[string]error{
		"not an operator":         collective.Allreduce(ctx, g, "t", floats, 0),
		"real floats":             collective.Allreduce(ctx, g, "t", []int{1}, collective.Adasum),
		"255 bytes":               collective.Allreduce(ctx, g, strings.Repeat("x", 256), floats, collective.Sum),
		"5 values for the shape":  collective.Allreduce(ctx, g, "t", floats, collective.Sum, collective.WithShape(2, 3)),
		"the shape [-1 -5]":       collective.Allreduce(ctx, g, "t", floats, collective.Sum, collective.WithShape(-1, -5)),
		"0 values for the shape":  collective.Allreduce(ctx, g, "t", floats[:0], collective.Sum, collective.WithShape(1<<32, 1<<32)),
		"scale of 0":              collective.Allreduce(ctx, g, "t", floats, collective.Sum, collective.WithPrescale(0)),
		"give the tensor a name":  collective.Allreduce(ctx, g, "", floats, collective.Sum, topK),
		"Average of float32":      collective.Allreduce(ctx, g, "t", floats, collective.Max, topK),
		"1 shapes for 2":          collective.GroupedAllreduce(ctx, g, "t", [][]int{{1}, {2}}, collective.Sum, collective.WithShape(1)),
		"Sum or Average; use":     collective.PushPull(ctx, g, "t", floats, collective.Min),
		"root 2":                  collective.Broadcast(ctx, g, "t", floats, 2),
		"operations that reduce":  collective.Broadcast(ctx, g, "t", floats, 0, collective.WithPostscale(2)),
		"have no shape":           second(collective.BroadcastBytes(ctx, g, "t", make([]byte, 6), 0, collective.WithShape(2, 3))),
		"rank 5 in a group":       g.Resume(ctx, 5, 2),
		"whole tensors":           second(collective.Reducescatter(ctx, g, "t", floats, collective.Adasum)),
		"do not divide evenly":    second(collective.Alltoall(ctx, g, "t", floats, nil)),
		"splits [6 -1]":           second(collective.Alltoall(ctx, g, "t", floats, []int{6, -1})),
		"splits [5]":              second(collective.AlltoallAsync(g, "t", floats, []int{5}).Wait(ctx)),
		"different ranks from 0":  second(g.Subgroup(0, 0)),
		"the ranks [0 2]":         second(g.Subgroup(0, 2)),
		"StallTimeout":            second(collective.Init(ctx, collective.Config{StallTimeout: -1})),
		"0 replicas":              second(collective.SetupPeers(ctx, 0, "trainer", t.TempDir())),
		"map[string]int; want":    second(collective.NewState(map[string]int{})),
		"*[]float32; want":        second(collective.NewState(&floats)),
		"nil *int":                second(collective.NewState((*int)(nil))),
		"a state from NewState":   collective.Elastic(ctx, g, nil, nil),
		"16385 tensors are over ": collective.GroupedAllreduce(ctx, g, "t", make([][]int, 16385), collective.Sum),
	} {
		if err := fails(err, collective.ErrInvalid, phrase); err != nil {
			t.Error(err)
		}
	}
	group.each(t, works)
}

func TestCallsThatNobodyMatchesAreBounded(t *testing.T) {
	g := form(t, 2)[0]
	tensors := make([][]int8, 16384)
	for range 1000 {
		h := collective.GroupedAllreduceAsync(g, "t", tensors, collective.Sum)
		select {
		case <-h.Done():
			must(t, fails(second(h.Wait(t.Context())), collective.ErrInvalid, "wait for some first"))
			return
		default:
		}
	}
	t.Fatal("no call was refused")
}

func TestJoinLetsTheOthersFinish(t *testing.T) {
	batches := []int{2, 5, 0, 3}
	onEachLink(t, func(t *testing.T, link func(int, *collective.Config)) {
		form(t, len(batches), link).each(t, func(ctx context.Context, g *collective.Group) (err error) {
			for range 2 { // epochs
				for step := range batches[g.Rank()] {
					active := len(slices.DeleteFunc(slices.Clone(batches), func(n int) bool { return n <= step }))
					for _, n := range []int{1, 100_000} {
						data, least := slices.Repeat([]float32{4}, n), []int{7}
						err = errors.Join(err,
							collective.Allreduce(ctx, g, "grad", data, collective.Average), same(data[n-1:], []float32{float32(active)}),
							collective.Allreduce(ctx, g, "", least, collective.Min), same(least, []int{7}))
					}
					all, failure := collective.Allgather(ctx, g, "ranks", []int{1})
					err = errors.Join(err, failure, same(all.Data, slices.Repeat([]int{1}, active)))
				}
				last, failure := collective.Join(ctx, g)
				err = errors.Join(err, failure, same([]int{last}, []int{1}), works(ctx, g))
			}
			return err
		})
	})
}

func TestAJoinIsNoStallWhileTheOthersWork(t *testing.T) {
	const limit = time.Second
	form(t, 2, func(_ int, c *collective.Config) { c.StallTimeout = limit }).each(t, func(ctx context.Context, g *collective.Group) (err error) {
		for began := time.Now(); g.Rank() == 0 && err == nil && time.Since(began) < 2*limit; {
			err = collective.Allreduce(ctx, g, "grad", make([]float32, 1<<18), collective.Sum)
		}
		return errors.Join(err, second(collective.Join(ctx, g)))
	})
}

func TestWhatAJoinedRankCannotDo(t *testing.T) {
	form(t, 3).each(t, func(ctx context.Context, g *collective.Group) (err error) {
		if data := make([]int, 3); g.Rank() != 1 {
			err = errors.Join(
				fails(collective.Broadcast(ctx, g, "t", data, 1), collective.ErrMismatch, "rank 1, called Join"),
				fails(second(collective.Alltoall(ctx, g, "t", data, nil)), collective.ErrMismatch, "rank 1 called Join"),
				fails(second(collective.Reducescatter(ctx, g, "t", data, collective.Sum)), collective.ErrMismatch, "rank 1 called Join"))
		}
		return errors.Join(err, second(collective.JoinAsync(g).Wait(ctx)), works(ctx, g))
	})
}

func TestAStallNamesTheMissingRanks(t *testing.T) {
	log := newJournal()
	group := form(t, 4, func(_ int, c *collective.Config) { c.Logger, c.Timeout = log.logger(), 8*time.Second })
	first, other := collective.AllreduceAsync(group[0], "grad", []int{1}, collective.Sum), collective.AllreduceAsync(group[2], "grad", []int{1}, collective.Sum)
	typo := collective.AllreduceAsync(group[1], "gard", []int{1}, collective.Sum)
	log.await(t, `missing ranks 1, 3, while rank 1 has called \"gard\"`)

	over, cancel := context.WithCancel(t.Context())
	cancel()
	must(t, fails(second(first.Wait(over)), context.Canceled, `Allreduce "grad"`, "missing ranks 1, 3"))

	// Neither the warning nor the wait has harmed anything.
	group.each(t, func(ctx context.Context, g *collective.Group) (err error) {
		if g.Rank()%2 == 1 {
			err = collective.Allreduce(ctx, g, "grad", []int{1}, collective.Sum)
		}
		if g.Rank() != 1 {
			err = errors.Join(err, collective.Allreduce(ctx, g, "gard", []int{1}, collective.Sum))
		}
		return err
	})
	for _, h := range []*collective.Handle[[]int]{first, other, typo} {
		got, err := h.Wait(t.Context())
		must(t, err, same(got, []int{4}))
	}
}

func TestALongStallBreaksTheGroup(t *testing.T) {
	group := form(t, 3, func(_ int, c *collective.Config) { c.StallTimeout = 200 * time.Millisecond })
	group[:2].each(t, func(ctx context.Context, g *collective.Group) error {
		return fails(collective.Allreduce(ctx, g, "grad", []int{1}, collective.Sum), collective.ErrStalled, `"grad"`, "missing rank 2", "Join")
	})
	must(t, fails(collective.Barrier(t.Context(), group[2]), collective.ErrStalled, "missing rank 2"))
}

func TestGivingUpBreaksTheGroupUntilItFormsAnew(t *testing.T) {
	group := form(t, 3)
	waiting := collective.AllreduceAsync(group[1], "grad", []int{1}, collective.Sum)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	must(t,
		fails(collective.Allreduce(ctx, group[0], "grad", []int{1}, collective.Sum), context.DeadlineExceeded, `"grad"`, "2"),
		fails(second(waiting.Wait(t.Context())), collective.ErrRankLost, `rank 0 gave up on Allreduce "grad"`))
	group.each(t, func(ctx context.Context, g *collective.Group) error {
		return errors.Join(fails(collective.Barrier(ctx, g), collective.ErrRankLost, "rank 0 gave up"), g.Reform(ctx), works(ctx, g))
	})
}

// Under the race detector, this fails if the group touches a slice after giving it back.
func TestACancelledCallGivesItsSliceBack(t *testing.T) {
	onEachLink(t, func(t *testing.T, link func(int, *collective.Config)) {
		form(t, 3, link).each(t, func(ctx context.Context, g *collective.Group) (err error) {
			data := make([]float32, 1<<20)
			kind := collective.ErrRankLost
			for step := 0; err == nil; step++ {
				if g.Rank() == 1 && step == 1 {
					var cancel func()
					ctx, cancel = context.WithTimeout(ctx, 3*time.Millisecond)
					defer cancel()
					kind = context.DeadlineExceeded
				}
				err = collective.Allreduce(ctx, g, "grad", data, collective.Sum)
				clear(data)
			}
			if g.Rank() == 1 { // in case its time ran out between two calls
				return errors.Join(fails(err, kind), g.Close())
			}
			return fails(err, kind, "rank 1")
		})
	})
}
