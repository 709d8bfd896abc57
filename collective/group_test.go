package collective_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/braid-ml/braid/collective"
)

func standing(g *collective.Group) []int {
	return []int{g.Rank(), g.Size(), g.LocalRank(), g.LocalSize(), g.CrossRank(), g.CrossSize()}
}

func TestAloneIsAGroupOfOne(t *testing.T) {
	g, err := collective.Init(t.Context(), collective.Config{})
	must(t, err)
	defer g.Close()
	data := []float64{1, 2}
	must(t, same(standing(g), []int{0, 1, 0, 1, 0, 1}),
		collective.Allreduce(t.Context(), g, "grad", data, collective.Sum, collective.WithPostscale(3)), same(data, []float64{3, 6}),
		g.Reform(t.Context()), works(t.Context(), g))
}

func TestLocalAndCrossRanks(t *testing.T) {
	want := [][]int{{0, 5, 0, 3, 0, 3}, {1, 5, 0, 1, 1, 3}, {2, 5, 1, 3, 0, 1}, {3, 5, 0, 1, 2, 3}, {4, 5, 2, 3, 0, 1}}
	group := form(t, 5, links["mixed"])
	for rank, g := range group {
		must(t, same(standing(g), want[rank]))
	}
	even, err := group[3].Subgroup(0, 1, 3)
	must(t, err, same([]bool{group[0].Homogeneous(), even.Homogeneous()}, []bool{false, true}), same(standing(even), []int{2, 3, 0, 1, 2, 3}))
}

func TestSubgroupsRunApartUnderOneName(t *testing.T) {
	form(t, 5, links["mixed"]).each(t, func(ctx context.Context, g *collective.Group) (err error) {
		var waits []func() error
		for _, members := range [][]int{{4, 0, 2}, {1, 3}, {0, 1, 2, 3}, {3}} {
			sub, failure := g.Subgroup(members...)
			if !slices.Contains(members, g.Rank()) {
				err = errors.Join(err, fails(failure, collective.ErrExcluded))
				continue
			}
			sum, last := 0, slices.Max(members)
			for _, rank := range members {
				sum += rank
			}
			summed := collective.AllreduceAsync(sub, "t", slices.Repeat([]int{g.Rank()}, 50_000), collective.Sum)
			copied := collective.BroadcastAsync(sub, "t", slices.Repeat([]int{g.Rank()}, 50_000), sub.Size()-1)
			waits = append(waits, func() error {
				sums, err1 := summed.Wait(ctx)
				copies, err2 := copied.Wait(ctx)
				return errors.Join(failure, err1, err2, same(sums, slices.Repeat([]int{sum}, 50_000)), same(copies, slices.Repeat([]int{last}, 50_000)),
					fails(sub.Suspend(ctx), collective.ErrInvalid, "subgroup"), sub.Close(), fails(collective.Barrier(ctx, sub), collective.ErrStopped))
			})
		}
		for _, wait := range waits {
			err = errors.Join(err, wait())
		}
		return errors.Join(err, works(ctx, g))
	})
}

func TestASubgroupOfAllIsNotTheWholeGroup(t *testing.T) {
	form(t, 2).each(t, func(ctx context.Context, g *collective.Group) error {
		sub, err := g.Subgroup(0, 1)
		groups, data := []*collective.Group{g, sub}, [][]int{{1}, {100}}
		h := collective.AllreduceAsync(groups[g.Rank()], "loss", data[g.Rank()], collective.Sum)
		return errors.Join(err, collective.Allreduce(ctx, groups[1-g.Rank()], "loss", data[1-g.Rank()], collective.Sum),
			second(h.Wait(ctx)), same(slices.Concat(data...), []int{2, 200}))
	})
}

func TestASubgroupsErrorsAndItsClose(t *testing.T) {
	ctx, group := t.Context(), form(t, 3)
	one, err1 := group[1].Subgroup(1, 2)
	two, err2 := group[2].Subgroup(1, 2)
	first := collective.BroadcastAsync(one, "w", []int{1}, 0)
	must(t, err1, err2, fails(collective.Broadcast(ctx, two, "w", []int{1}, 1), collective.ErrMismatch, "rank 2 passed Broadcast of int64[1] from rank 2"),
		fails(second(first.Wait(ctx)), collective.ErrMismatch))

	data := []int{1}
	h := collective.AllreduceAsync(one, "grad", data, collective.Sum)
	must(t, one.Close(), fails(second(h.Wait(ctx)), collective.ErrStopped),
		fails(collective.Barrier(ctx, two), collective.ErrRankLost, "rank 1 gave up"), same(data, []int{1}))
}

func TestInitOnASubsetOfRanks(t *testing.T) {
	seed := startSeed(t)
	must(t, parallel(4, func(rank int) error {
		g, err := collective.Init(t.Context(), collective.Config{Rank: rank, Size: 4, Ranks: []int{3, 1}, Seeds: []string{seed}, Logger: quiet})
		if rank%2 == 0 {
			return fails(err, collective.ErrExcluded)
		}
		return errors.Join(err, same(standing(g)[:2], []int{(3 - rank) / 2, 2}), works(t.Context(), g), g.Close())
	}))
}

func TestSetupPeersMeetsInAFolderAgainAndAgain(t *testing.T) {
	folder := t.TempDir()
	for range 2 {
		must(t, parallel(5, func(i int) error {
			role, replicas := "trainer", 3
			if i >= 3 {
				role, replicas = "reader", 2
			}
			g, err := collective.SetupPeers(t.Context(), replicas, role, folder)
			return errors.Join(err, same([]int{g.Size()}, []int{replicas}), works(t.Context(), g), g.Close())
		}))
	}
}

func TestCallsBeforeInitOrAfterClose(t *testing.T) {
	ctx, closed := t.Context(), form(t, 1)[0]
	sub, err := closed.Subgroup(0)
	must(t, err, closed.Close(), closed.Close(), fails(collective.Barrier(ctx, sub), collective.ErrStopped, "closed"))
	for g, kind := range map[*collective.Group]error{nil: collective.ErrNotStarted, {}: collective.ErrNotStarted, closed: collective.ErrStopped} {
		for _, err := range []error{
			collective.Allreduce(ctx, g, "grad", []int{1}, collective.Sum), second(collective.BarrierAsync(g).Wait(ctx)),
			second(g.Subgroup(0)), g.Suspend(ctx), g.Resume(ctx, 0, 1), g.Reform(ctx), g.StartTimeline(ctx, "x"), g.StopTimeline(ctx),
		} {
			must(t, fails(err, kind, "collective.Init"))
		}
		if must(t, g.Close()); g != closed {
			must(t, same(standing(g), []int{-1, 0, -1, 0, -1, 0}))
		}
	}
}

func TestARankThatClosesLetsTheOthersFinish(t *testing.T) {
	onEachLink(t, func(t *testing.T, link func(int, *collective.Config)) {
		want := input(0, 500_000)
		form(t, 4, link).each(t, func(ctx context.Context, g *collective.Group) error {
			data := input(g.Rank(), len(want))
			if err := collective.Broadcast(ctx, g, "last", data, 0); err != nil || g.Rank() == 0 {
				return errors.Join(err, g.Close())
			}
			rest, err := g.Subgroup(1, 2, 3)
			return errors.Join(err, same(data, want),
				fails(works(ctx, g), collective.ErrRankLost, "rank 0", "has left", "Join"),
				fails(works(ctx, g), collective.ErrRankLost, "rank 0"), works(ctx, rest))
		})
	})
}

func TestClosingInTheMiddleBreaksTheGroup(t *testing.T) {
	group := form(t, 3)
	own, theirs := collective.BarrierAsync(group[0]), collective.BarrierAsync(group[1])
	must(t, group[0].Close(), fails(second(own.Wait(t.Context())), collective.ErrStopped),
		fails(second(theirs.Wait(t.Context())), collective.ErrRankLost, "rank 0 left the group in the middle of Barrier"))
}

func TestSuspendThenResumeWithAnotherSize(t *testing.T) {
	ctx, seed := t.Context(), startSeed(t)
	named := func(_ int, c *collective.Config) { c.Name, c.Seeds = "job", []string{seed} }
	group := form(t, 3, named)
	old, err := group[2].Subgroup(2)
	must(t, err)
	group.each(t, func(ctx context.Context, g *collective.Group) error {
		err := errors.Join(works(ctx, g), g.Suspend(ctx), fails(collective.Barrier(ctx, g), collective.ErrSuspended, "Resume"))
		if rank := 2 - g.Rank(); rank < 2 {
			err = errors.Join(err, g.Resume(ctx, rank, 2), same(standing(g)[:2], []int{rank, 2}), works(ctx, g))
		}
		return err
	})
	must(t, fails(collective.Barrier(ctx, old), collective.ErrSuspended, "subgroups"), parallel(4, func(rank int) error {
		if rank < 3 {
			return errors.Join(group[rank].Resume(ctx, rank, 4), works(ctx, group[rank]))
		}
		g, err := collective.Init(ctx, collective.Config{Name: "job", Rank: 3, Size: 4, Seeds: []string{seed}, Logger: quiet})
		return errors.Join(err, works(ctx, g), g.Close())
	}))
}

func TestCloseEndsAResumeThatWaits(t *testing.T) {
	group := form(t, 2)
	ended := make(chan error)
	go func() { ended <- group[0].Resume(t.Context(), 0, 2) }()
	must(t, fails(collective.Barrier(t.Context(), group[1]), collective.ErrRankLost), group[0].Close(), fails(<-ended, collective.ErrStopped))
}
