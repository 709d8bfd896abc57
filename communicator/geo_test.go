package communicator_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/optim"
)

var geoRules = []geo.Rule{geo.Default, geo.Overlap, geo.Blend, geo.Paddle, geo.Sum}

func summing(steps int) communicator.Geo { return communicator.Geo{Steps: steps, Combine: geo.Sum} }

// flushMove moves every local value by so much, and sends that.
func (r *rig) flushMove(by float32) error { return errors.Join(r.push(-by), r.Flush(r.ctx)) }

// Two trainers start from 0. The first moves by 2 and flushes, and then the second does.
func TestGeoRulesByHand(t *testing.T) {
	shards := twoShards(t)
	for _, c := range []struct {
		name                 string
		rule                 geo.Rule
		move, global, second float32
	}{
		{"sum", geo.Sum, 4, 6, 6},
		{"overlap, half done", geo.Overlap, 4, 2 + 0.5*4, 4 + 0.75*0.5*4},
		{"overlap, all done", geo.Overlap, 1, 2, 2 + 0.75*1},
		{"overlap, opposed", geo.Overlap, -4, -2, -2},
		{"blend", geo.Blend, 4, 2 + (4-2)/math.Sqrt2, 2 + (4-2)/math.Sqrt2},
		{"paddle", geo.Paddle, 4, 0.5*2 + 0.5*4, 3 + 0.5*4},
	} {
		t.Run(c.name, func(t *testing.T) {
			config := under(shards, communicator.Geo{Combine: c.rule})
			a, b := pair(t, config, split)
			global := observe(t, config, split)
			check(t, b.shows(0), a.flushMove(2), b.flushMove(c.move), global.holds(c.global), b.shows(c.second))
			// What the rule kept back is not movement to send.
			check(t, b.Flush(b.ctx), b.Stop(b.ctx), global.holds(c.global), b.settled(1))
		})
	}
}

func TestGeoDefaultsBlendDenseValuesAndOverlapRows(t *testing.T) {
	config := under(twoShards(t), communicator.Geo{})
	a, b := pair(t, config, fused)
	check(t, b.shows(0), a.flushMove(2), b.flushMove(4))
	all := must(observe(t, config, fused).pull())
	check(t, differ(all[0], filled(fused[0], 2+2/math.Sqrt2), 1e-6), differ(all[2], filled(rigRows*rigDim, 4), 1e-6))
}

func TestOverlapWeighsEachRowByItself(t *testing.T) {
	shards := twoShards(t)
	// Far from 0, a difference of dot products would lose the movement to rounding.
	for _, base := range []float32{0, 4096} {
		config := under(shards, communicator.Geo{Combine: geo.Overlap})
		a, b := pair(t, config, fused)
		ids, plus := upTo(4), func(moves ...float32) []float32 {
			for i := range moves {
				moves[i] += base
			}
			return moves
		}
		check(t, a.emb.Set(a.ctx, ids, filled(8, base)), b.Refresh(b.ctx))
		wantAll(t, rowsOf(t, b.emb, ids...), base)
		check(t, a.emb.Push(a.ctx, ids[:3], []float32{-2, 0, -2, 0, -1, -3}), a.Flush(a.ctx))
		// Across the other's movement, partly along it, within it, and alone.
		check(t, b.emb.Push(b.ctx, ids, []float32{0, -4, -2, -2, -1, -1, -5, -6}), b.Flush(b.ctx))
		check(t, differ(rowsOf(t, observe(t, config, fused).emb, ids...), plus(2, 4, 3, 1, 1, 3, 5, 6), 1e-6))
		check(t, differ(rowsOf(t, b.emb, ids...), plus(2, 4, 3.75, 1.75, 1.75, 3.75, 5, 6), 1e-6))
	}
}

func TestOverlapsRemainderLeavesWithTheNextMovement(t *testing.T) {
	config := under(twoShards(t), communicator.Geo{Combine: geo.Overlap})
	a, b := pair(t, config, split)
	check(t, b.shows(0), a.flushMove(2), b.flushMove(4), b.shows(5.5), b.flushMove(1), b.shows(6.5), a.holds(6.5))
}

func TestBlendWeighsByThePushesItMissed(t *testing.T) {
	a, b := pair(t, under(twoShards(t), communicator.Geo{Combine: geo.Blend}), split)
	check(t, b.shows(0), a.flushMove(1), a.flushMove(1), a.flushMove(1), a.shows(3))
	check(t, b.flushMove(7), b.shows(3+(7-3)/2), b.flushMove(1), b.shows(6))
}

func TestPaddleFollowsTheRoster(t *testing.T) {
	config := under(twoShards(t), communicator.Geo{Combine: geo.Paddle})
	a := join(t, config, split)
	global := observe(t, config, split)
	check(t, a.flushMove(6), global.holds(6))
	b, c := pair(t, config, split)
	check(t, a.flushMove(6), global.holds(6+6/3), a.shows(12))
	check(t, b.Stop(b.ctx), a.flushMove(2), global.holds(8+(4+2)/2), a.shows(14))
	check(t, c.Stop(c.ctx), a.flushMove(1), global.holds(15), a.shows(15))
}

func TestOneGeoTrainerEqualsLocalTraining(t *testing.T) {
	l, shards := lesson{trainers: 1, steps: 10, sizes: halved}, twoShards(t)
	for name, rule := range rules {
		want := l.alone(t, rule)
		for i, combine := range geoRules {
			t.Run(fmt.Sprint(name, "/", combine), func(t *testing.T) {
				config := under(shards, communicator.Geo{Steps: 1 + i%3, Combine: combine})
				r := team(t, 1, config, l.sizes, rule)[0]
				l.pushPull = i%2 == 1
				check(t, l.learn(0, r), r.learned(want), team(t, 1, reading(config), l.sizes, rule)[0].learned(want))
			})
		}
	}
}

func TestGeoOnEveryLink(t *testing.T) {
	everyLink(t, func(t *testing.T, config communicator.Config) {
		lesson{trainers: 1, steps: 10, sizes: halved}.wantMatch(t, under(config, communicator.Geo{Steps: 3}), rules["adam"])
	})
}

func TestGeoExchangesEverySoManySteps(t *testing.T) {
	shards := twoShards(t)
	for set, steps := range map[int]int{5: 5, 0: 100} {
		config := under(shards, summing(set))
		r := join(t, config, fused)
		global := observe(t, config, fused)
		check(t, r.train(steps-1, 1), r.shows(1-float32(steps)), global.holds(0), r.train(1, 1))
		eventually(t, "the movement arrives", func() bool { return global.holds(-float32(steps)) == nil })
	}
}

func TestGeoStepNeverWaitsForAFrozenShard(t *testing.T) {
	shard := cluster(t, 1)[0]
	config := under(on(shard), summing(2))
	r := join(t, config, split)
	check(t, r.shows(0))
	shard.freeze()
	check(t, r.train(50, 1), r.shows(-50))
	shard.thaw()
	check(t, r.Flush(r.ctx), r.shows(-50), r.settled(50), observe(t, config, split).holds(-50))
}

func TestGeoMaxStepsWaitsForAnOverdueExchange(t *testing.T) {
	shard := cluster(t, 1)[0]
	r := join(t, under(on(shard), communicator.Geo{Steps: 2, MaxSteps: 5}), fused)
	check(t, r.shows(0))
	shard.freeze()
	check(t, r.train(2+4, 1), r.push(1))
	wantError(t, r.Step(within(t, moment)), context.DeadlineExceeded)
	shard.thaw()
	check(t, r.train(20, 1), r.Flush(r.ctx), r.shows(-27), r.settled(27))
}

func TestOthersWorkLandsOnlyWhenAsked(t *testing.T) {
	shard := cluster(t, 1)[0]
	config := under(on(shard), summing(1))
	a, b := pair(t, config, split)
	check(t, a.shows(0), b.flushMove(100))
	shard.freeze() // so that the answer comes after Step has returned
	check(t, a.train(1, -1))
	shard.thaw()
	eventually(t, "the exchange is made", func() bool { return b.holds(101) == nil })
	must(a.Job(a.ctx))
	for end := time.Now().Add(2 * moment); time.Now().Before(end); { // longer than an async snapshot lasts
		check(t, a.push(0), a.shows(1))
	}

	// Progress made meanwhile is kept.
	check(t, a.push(-1))
	eventually(t, "a step lands the answer", func() bool { return errors.Join(a.Step(a.ctx), a.shows(102)) == nil })

	want := float32(102)
	for name, land := range map[string]func() error{
		"Flush":   func() error { return a.Flush(a.ctx) },
		"Refresh": func() error { return a.Refresh(a.ctx) },
		"Await":   func() error { _, err := a.Await(a.ctx, "news"); return err },
		"Barrier": func() error {
			return together([]*rig{a, b}, func(_ int, r *rig) error { return r.Barrier(r.ctx, "b") })
		},
	} {
		if err := errors.Join(b.push(-10), b.Publish(b.ctx, "news", nil), a.shows(want), land(), a.shows(want+10)); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		want += 10
	}
}

func TestGeoTrainerThatOnlyStepsSeesOthers(t *testing.T) {
	a, b := pair(t, under(twoShards(t), communicator.Geo{Steps: 2}), split)
	check(t, a.shows(0), b.flushMove(3))
	eventually(t, "steps bring the other's work", func() bool { return errors.Join(a.Step(a.ctx), a.shows(3)) == nil })
	check(t, a.Flush(a.ctx), b.holds(3))
}

func TestGeoSetRateReachesOthers(t *testing.T) {
	config := under(twoShards(t), summing(1000))
	a, b := pair(t, config, split)
	check(t, a.push(1))
	for _, w := range a.dense {
		check(t, w.SetRate(a.ctx, 0.25))
	}
	check(t, a.emb.SetRate(a.ctx, 0.25), a.push(1), a.Flush(a.ctx), a.shows(-1.25))
	check(t, b.flushMove(0), b.push(1), b.shows(-1.5), b.Flush(b.ctx))
	joiner := join(t, config, split)
	check(t, joiner.push(1), joiner.shows(-1.75))
}

func TestGeoClipsAndRefusesBeforeTheLocalRule(t *testing.T) {
	r := team(t, 1, communicator.Config{Mode: communicator.Geo{}}, fused, optim.SGD{Rate: 1, Clip: optim.Clip{Value: 1}})[0]
	nan := float32(math.NaN())
	check(t, r.push(50))
	wantError(t, r.push(nan), communicator.ErrRefused, `"w0"`)
	wantError(t, r.emb.Push(r.ctx, []uint64{1}, filled(rigDim, nan)), communicator.ErrRefused, `"emb"`)
	check(t, r.shows(-1), r.Flush(r.ctx), r.shows(-1))
	wantLedger(t, r.Communicator, communicator.Ledger{Accepted: 5, Applied: 3, Refused: 2})
}

func TestGeoTrainerThatOverflowsSpoilsNobodyElse(t *testing.T) {
	config := under(twoShards(t), summing(1000))
	a, b := pair(t, config, fused)
	check(t, b.flushMove(1))
	wantError(t, errors.Join(a.push(math.MaxFloat32), a.push(math.MaxFloat32), a.Flush(a.ctx)), communicator.ErrRefused)
	check(t, b.holds(1))
	_ = a.Stop(a.ctx) // it may report the refusal again
	if l := a.Ledger(); l.Refused == 0 || l.Accepted != l.Applied+l.Refused {
		t.Fatalf("ledger is %+v", l)
	}
}

func TestGeoFromManyGoroutines(t *testing.T) {
	const goroutines, steps = 6, 30
	config := under(twoShards(t), summing(3))
	config.CacheBytes = 1 << 10
	check(t, together(team(t, 2, config, halved, sgd), func(_ int, r *rig) error {
		var g errgroup.Group
		for i := range goroutines {
			g.Go(func() (err error) {
				for step := 0; step < steps && err == nil; step++ {
					all, pullErr := r.pull()
					if big := all[2][:1<<16]; slices.Min(big) != slices.Max(big) {
						return errors.New("a snapshot is torn")
					}
					err = errors.Join(pullErr, r.emb.Prefetch(r.ctx, []uint64{uint64(100 + step)}), r.train(1, 1))
					if (step+i)%10 == 0 {
						err = errors.Join(err, []func() error{func() error { return r.Flush(r.ctx) }, func() error { return r.Refresh(r.ctx) }}[i%2]())
					}
				}
				return err
			})
		}
		return errors.Join(g.Wait(), r.Barrier(r.ctx, "end"), r.shows(-2*goroutines*steps), r.settled(goroutines*steps))
	}))
}

func TestRestoreDropsGeoMovementAndCountsIt(t *testing.T) {
	a, b := pair(t, under(twoShards(t), summing(1000)), split)
	dir := t.TempDir()
	check(t, a.push(1), a.Save(a.ctx, dir), a.flushMove(50), b.flushMove(50), b.push(100), a.Restore(a.ctx, dir), a.shows(-1))
	wantError(t, b.Flush(b.ctx), communicator.ErrUnconfirmed)
	check(t, b.holds(-1), b.flushMove(3), a.flushMove(3), a.shows(5))
	wantLedger(t, b.Communicator, communicator.Ledger{Accepted: 12, Applied: 8, Unconfirmed: 4})
}
