// Geo makes a gonum model with its own optimizer data-parallel. Each trainer attaches its weights
// and calls Step, and braid merges their progress in the background every 100 steps.
//
// The trainers are goroutines here. Each has its own communicator, so the same code works with one
// trainer on each machine.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"

	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
)

const trainers, steps, batch = 4, 3000, 32

func main() {
	ctx := context.Background()
	shard, err := actors.StartShard(ctx, actors.ShardConfig{Bind: "127.0.0.1:0"})
	if err != nil {
		log.Fatal(err)
	}
	group, groupCtx := errgroup.WithContext(ctx)
	for id := range uint64(trainers) {
		group.Go(func() error { return train(groupCtx, id, shard.Addr()) })
	}
	if err := errors.Join(group.Wait(), shard.Stop(ctx)); err != nil {
		log.Fatal(err)
	}
}

func train(ctx context.Context, id uint64, seed string) (err error) {
	c, err := communicator.New(communicator.Config{
		Job: "geo", Seeds: []string{seed}, Mode: communicator.Geo{Steps: 100}, MinTrainers: trainers,
	})
	if err != nil {
		return err
	}
	m := newModel()
	if err := c.Attach("weights", m.weights.RawMatrix().Data); err != nil {
		return err
	}
	if err := c.Start(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop(ctx)) }()

	data := rand.New(rand.NewPCG(1, id)) // each trainer has its own examples
	for range steps {
		m.learn(draw(data, batch))
		if err := c.Step(ctx); err != nil { // the others' progress lands in the weights here
			return err
		}
	}
	if err := c.Barrier(ctx, "trained"); err != nil { // then all hold the same weights
		return err
	}
	accuracy, loss := m.score(draw(rand.New(rand.NewPCG(2, 0)), 2000))
	traffic := c.Traffic()
	fmt.Printf("trainer %d: accuracy %.3f, loss %.5f, after %d kB of traffic\n", id, accuracy, loss, (traffic.Sent+traffic.Received)/1000)
	return nil
}
