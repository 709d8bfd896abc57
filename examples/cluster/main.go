// Cluster fits one linear model with three trainers, which find the shards by gossip.
//
// It starts two shards on loopback, unless BRAID_SEEDS names a running cluster. Each trainer
// has its own communicator, so the same code works with one trainer on each machine.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
)

const shards, trainers = 2, 3

var truth = [trainers]float32{2, -3, 5}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	var seeds []string // left empty, communicators read BRAID_SEEDS
	if os.Getenv("BRAID_SEEDS") == "" {
		for range shards {
			// The first shard has no seeds, so it founds the cluster. The second joins it.
			shard, startErr := actors.StartShard(ctx, actors.ShardConfig{Bind: "127.0.0.1:0", Seeds: seeds, Expect: shards})
			if startErr != nil {
				return startErr
			}
			defer func() { err = errors.Join(err, shard.Stop(ctx)) }()
			fmt.Println("shard on", shard.Addr())
			seeds = []string{shard.Addr()} // any one member will do
		}
	}
	group, groupCtx := errgroup.WithContext(ctx)
	for id := range trainers {
		group.Go(func() error { return train(groupCtx, id, seeds) })
	}
	return group.Wait()
}

func train(ctx context.Context, id int, seeds []string) (err error) {
	c, err := communicator.New(communicator.Config{
		Job:         "cluster",
		Seeds:       seeds,
		Fresh:       true,     // drop what an earlier run left
		MinTrainers: trainers, // the first Step waits for all
		MaxMerge:    4,        // Pull never waits, so this bounds how stale a gradient can be
	})
	if err != nil {
		return err
	}
	w, grad := make([]float32, len(truth)), make([]float32, len(truth))
	weights, err := c.Dense("weights", w, optim.SGD{Rate: 0.02})
	if err != nil {
		return err
	}
	if err := c.Start(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop(ctx)) }()

	for range 3000 {
		if err := weights.Pull(ctx, w); err != nil {
			return err
		}
		// Each trainer's data has one input only, so none could learn the model alone.
		x := 2*rand.Float32() - 1
		grad[id] = (w[id]*x - truth[id]*x) * x
		if err := weights.Push(ctx, grad); err != nil {
			return err
		}
		if err := c.Step(ctx); err != nil {
			return err
		}
	}
	if err := c.Barrier(ctx, "trained"); err != nil { // then Pull shows everyone's work
		return err
	}
	if err := weights.Pull(ctx, w); err != nil {
		return err
	}
	fmt.Printf("trainer %d: weights %.2f after %d pushes\n", id, w, c.Ledger().Applied)
	return nil
}
