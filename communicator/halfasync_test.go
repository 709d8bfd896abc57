package communicator_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/braid-ml/braid/communicator"
)

func TestHalfAsyncClosesOnItsQuorumAndKeepsLatePushes(t *testing.T) {
	rigs := team(t, 3, under(twoShards(t), communicator.HalfAsync{Quorum: 2}), split, sgd)
	late := rigs[2]
	check(t, late.push(6))
	check(t, together(rigs[:2], func(i int, r *rig) error { return errors.Join(r.train(3, float32(1+2*i)), r.shows(-6)) }))

	// It waits for nobody, and weighs a third.
	check(t, late.Step(late.ctx), late.shows(-8), late.settled(1))

	// It has jumped to the job's step, and so makes a quorum with one other.
	check(t, together(rigs[1:], func(i int, r *rig) error { return errors.Join(r.train(2, float32(2+2*i)), r.shows(-14)) }))
}

func TestHalfAsyncWaitsForItsQuorum(t *testing.T) {
	shards := twoShards(t)
	for _, c := range []struct{ quorum, trainers, needed int }{{0, 4, 3}, {0, 3, 2}, {0, 2, 1}, {3, 3, 3}, {5, 2, 2}} {
		t.Run(fmt.Sprintf("%d of %d", c.quorum, c.trainers), func(t *testing.T) {
			rigs := team(t, c.trainers, under(shards, communicator.HalfAsync{Quorum: c.quorum}), fused, sgd)
			early, last := rigs[:c.needed-1], rigs[c.needed-1]
			check(t, together(early, func(_ int, r *rig) error {
				err := errors.Join(r.push(1), r.Step(within(t, moment)))
				if !errors.Is(err, context.DeadlineExceeded) {
					return errors.Join(errors.New("the step did not wait"), err)
				}
				return nil
			}))
			check(t, last.train(1, float32(1+c.needed)), last.shows(-2))
		})
	}
}

func TestHalfAsyncGraceLetsAStragglerIn(t *testing.T) {
	a, b := pair(t, under(twoShards(t), communicator.HalfAsync{Quorum: 1, Grace: time.Hour}), split)
	check(t, a.push(2))
	wantError(t, a.Step(within(t, moment)), context.DeadlineExceeded)
	// With all present, the rest of the grace is not waited out.
	check(t, b.train(1, 4), b.shows(-3), a.holds(-3))
}

func TestHalfAsyncSpendsNoGraceOnOneThatKeepsMissing(t *testing.T) {
	const grace = 300 * time.Millisecond
	const steps = int(2 * patience / grace) // too many for a grace each
	a, _ := pair(t, under(twoShards(t), communicator.HalfAsync{Quorum: 1, Grace: grace}), fused)
	check(t, a.train(steps, 1), a.shows(-float32(steps)))
}

// Partitions hear the trainers in different orders, and so close rounds on different quorums.
func TestHalfAsyncNeverDeadlocksOrLosesAPush(t *testing.T) {
	const trainers, steps = 4, 20
	shards, sizes := on(cluster(t, 3)[2]), layout{trainers, 2<<16 + 1}
	for seed, mode := range []communicator.HalfAsync{{Quorum: 1}, {Quorum: 2}, {Quorum: 3}, {Quorum: 2, Grace: time.Millisecond}} {
		t.Run(fmt.Sprintf("%+v", mode), func(t *testing.T) {
			config := under(shards, mode)
			check(t, together(team(t, trainers, config, sizes, sgd), func(i int, r *rig) (err error) {
				// Each trainer moves its own values, so that its weight can be read.
				random, own := rand.New(rand.NewPCG(uint64(seed), uint64(i))), make([]float32, sizes[1])
				for j := i; j < len(own); j += trainers {
					own[j] = 1
				}
				for step := 0; step < steps && err == nil; step++ {
					dawdle(random)
					err = errors.Join(r.dense[0].Push(r.ctx, own[:trainers]), r.dense[1].Push(r.ctx, own),
						r.emb.Push(r.ctx, upTo(rigRows), own[:rigRows*rigDim]), r.Step(r.ctx))
				}
				if i%2 == 0 {
					err = errors.Join(err, r.Barrier(r.ctx, "end"))
				}
				return errors.Join(err, r.Stop(r.ctx), r.settled(steps))
			}))
			for _, v := range must(observe(t, config, sizes).pull()) {
				for i, x := range v {
					if -x < float32(steps)/trainers-1e-3 || -x > steps+1e-3 {
						t.Fatalf("value %d of %d is %v after %d pushes of 1, each weighing 1/%d to 1", i, len(v), x, steps, trainers)
					}
				}
			}
		})
	}
}
