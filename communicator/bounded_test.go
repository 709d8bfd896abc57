package communicator_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/braid-ml/braid/communicator"
)

func TestBoundedLetsATrainerLeadByItsStalenessAndNoMore(t *testing.T) {
	shards := twoShards(t)
	for _, s := range []int{0, 1, 4} {
		t.Run(fmt.Sprint(s), func(t *testing.T) {
			fast, slow := pair(t, under(shards, communicator.Bounded{Staleness: s}), split)
			check(t, fast.train(s, 0))
			wantError(t, fast.Step(within(t, moment)), context.DeadlineExceeded) // and yet it counts
			step := later(func() error { return fast.Step(fast.ctx) })
			check(t, slow.train(2, 1), <-step, fast.shows(-2))
			if lead := fast.Staleness().Lead; lead != uint64(s) {
				t.Fatalf("the fast trainer led by %d steps, want %d", lead, s)
			}
		})
	}
}

func TestBoundedAllowsConcurrentSteps(t *testing.T) {
	check(t, together(team(t, 2, under(twoShards(t), communicator.Bounded{Staleness: 1}), fused, sgd), func(_ int, r *rig) error {
		var g errgroup.Group
		for range 4 {
			g.Go(func() error { return r.train(25, 1) })
		}
		err := errors.Join(g.Wait(), r.Barrier(r.ctx, "end"), r.shows(-200), r.settled(100))
		if lead := r.Staleness().Lead; lead > 1 {
			err = errors.Join(err, fmt.Errorf("led by %d steps", lead))
		}
		return err
	}))
}

// lap is what a runner does between two barriers.
type lap struct {
	Steps   int
	Leaves  bool // by Stop, in place of the barrier
	Invites int  // the step before which it brings in a new trainer, if it takes that many
}

// runner is a trainer with counters that others read. It pushes ones to the values of its own lane.
type runner struct {
	*rig
	lane int
	lap  lap
	// The job's step at which this lap began is known from outside only within limits.
	earliest, latest int
	before           int          // its pushes in earlier laps
	begun, ended     atomic.Int64 // its calls of Step in this lap
}

// race checks the bound from outside, after every step of every runner.
type race struct {
	t         *testing.T
	config    communicator.Config
	staleness int
	seed      uint64
	group     errgroup.Group
	checks    atomic.Int64

	mu      sync.Mutex
	runners []*runner
	lanes   int
}

const lanes = rigRows * rigDim

var raceSizes = layout{lanes, 1<<16 + lanes}

func (c *race) field() []*runner {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.runners)
}

func (c *race) enter(l lap) (_ *runner, err error) {
	r := &runner{lap: l}
	for _, other := range c.field() {
		r.earliest = max(r.earliest, other.earliest+int(other.ended.Load())-c.staleness)
	}
	if r.rig, err = tryJoin(c.t, c.config, raceSizes, sgd); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, other := range c.runners {
		r.latest = max(r.latest, other.latest+int(other.begun.Load()))
	}
	r.lane, c.lanes, c.runners = c.lanes, c.lanes+1, append(c.runners, r)
	return r, nil
}

func (c *race) start(r *runner, barrier string) {
	c.group.Go(func() error {
		err := c.run(r, barrier)
		if err != nil || r.lap.Leaves {
			return errors.Join(err, r.Stop(r.ctx))
		}
		return r.Barrier(r.ctx, barrier)
	})
}

func (c *race) run(r *runner, barrier string) error {
	random, own := rand.New(rand.NewPCG(c.seed, uint64(r.lane))), make([]float32, raceSizes[1])
	own[r.lane], own[1<<16+r.lane] = 1, 1
	for step := range r.lap.Steps {
		if step == r.lap.Invites {
			guest, err := c.enter(lap{Steps: r.lap.Steps, Leaves: step%2 == 0, Invites: -1})
			if err != nil {
				return err
			}
			c.start(guest, barrier)
		}
		for range r.lane % 3 {
			dawdle(random)
		}
		err := errors.Join(r.dense[0].Push(r.ctx, own[:lanes]), r.dense[1].Push(r.ctx, own), r.emb.Push(r.ctx, upTo(rigRows), own[:lanes]))
		others := c.field()
		r.begun.Add(1)
		if err = errors.Join(err, r.Step(r.ctx)); err != nil {
			return err
		}
		r.ended.Add(1)
		if err := c.audit(r, others); err != nil {
			return fmt.Errorf("after step %d of lane %d: %w", step+1, r.lane, err)
		}
	}
	if lead := r.Staleness().Lead; lead > uint64(c.staleness) {
		return fmt.Errorf("lane %d reports a lead of %d", r.lane, lead)
	}
	return nil
}

func (c *race) audit(r *runner, others []*runner) error {
	due := func(other *runner) int {
		return min(r.earliest+int(r.ended.Load())-c.staleness-other.latest, other.lap.Steps)
	}
	for _, other := range others {
		if begun := int(other.begun.Load()); begun < due(other) {
			return fmt.Errorf("lane %d has ended %d steps at most, want %d", other.lane, begun, due(other))
		}
	}
	all, err := r.pull()
	for _, other := range others {
		if other == r || due(other) <= 0 {
			continue
		}
		c.checks.Add(1)
		for i, v := range append(all, all[1][1<<16:]) {
			if want := other.before + due(other); -v[other.lane] < float32(want) {
				return errors.Join(err, fmt.Errorf("part %d shows %v pushes of lane %d, want %d", i, -v[other.lane], other.lane, want))
			}
		}
	}
	return err
}

// regroup begins the next lap, for those who stayed.
func (c *race) regroup() {
	furthest := 0
	for _, r := range c.runners {
		furthest = max(furthest, r.latest+r.lap.Steps)
	}
	c.runners = slices.DeleteFunc(c.runners, func(r *runner) bool { return r.lap.Leaves })
	for _, r := range c.runners {
		r.earliest, r.latest, r.before = r.earliest+r.lap.Steps, furthest, r.before+r.lap.Steps
		r.begun.Store(0)
		r.ended.Store(0)
	}
}

func TestStalenessBoundIsNeverPassed(t *testing.T) {
	shards := twoShards(t)
	laps := rapid.Custom(func(t *rapid.T) lap {
		return lap{
			Steps:   25 - rapid.IntRange(0, 25).Draw(t, "short"),
			Leaves:  rapid.IntRange(0, 3).Draw(t, "leaves") == 3,
			Invites: 60 - rapid.IntRange(0, 60).Draw(t, "invites"),
		}
	})
	for seed := range seeds(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := []int{0, 1, 2, 5}[seed%4]
			c := &race{t: t, config: under(shards, communicator.Bounded{Staleness: s}), staleness: s, seed: uint64(seed)}
			for range 3 {
				must(c.enter(lap{}))
			}
			for round := range 3 {
				field := c.field()
				for i, r := range field {
					r.lap = laps.Example(1000*seed + 100*round + i)
					r.lap.Leaves = r.lap.Leaves && i > 0
				}
				for _, r := range field {
					c.start(r, fmt.Sprint("lap ", round))
				}
				check(t, c.group.Wait())
				c.regroup()
			}
			if c.checks.Load() == 0 {
				t.Fatal("no step was bound by another: the test showed nothing")
			}
		})
	}
}
