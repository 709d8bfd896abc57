// Elastic fits a line while its trainers come and go. The job leases the data to them in chunks,
// so every chunk of every epoch is trained on, whoever leaves.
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
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
)

const epochs, perEpoch, chunkSize = 3, 100, 64

var errQuit = errors.New("quit")

func main() {
	ctx := context.Background()
	shard, err := actors.StartShard(ctx, actors.ShardConfig{Bind: "127.0.0.1:0"})
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(run(ctx, shard.Addr()), shard.Stop(ctx)); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, seed string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		// One trainer quits in its tenth chunk, and another starts in its place.
		return train(ctx, seed, "quitter", func(*communicator.Communicator) error {
			group.Go(func() error { return train(ctx, seed, "latecomer", nil) })
			return errQuit
		})
	})
	group.Go(func() error {
		// This one steps aside. Its machine could be frozen for any time between the two calls.
		return train(ctx, seed, "sleeper", func(c *communicator.Communicator) error {
			return errors.Join(c.Suspend(ctx), c.Resume(ctx))
		})
	})
	return group.Wait()
}

// train takes chunks until all are done. It calls interrupt, unless that is nil, in its tenth.
func train(ctx context.Context, seed, name string, interrupt func(*communicator.Communicator) error) (err error) {
	c, err := communicator.New(communicator.Config{Job: "elastic", Seeds: []string{seed}})
	if err != nil {
		return err
	}
	w, err := c.Dense("w", make([]float32, 2), optim.SGD{Rate: 0.1})
	if err != nil {
		return err
	}
	data, err := c.Data("examples", epochs*perEpoch)
	if err != nil {
		return err
	}
	if err := c.Start(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop(ctx)) }()

	line, leases := make([]float32, 2), 0
	err = data.Each(ctx, func(chunk int) error {
		if leases++; leases == 10 && interrupt != nil {
			if err := interrupt(c); err != nil {
				return err
			}
		}
		time.Sleep(5 * time.Millisecond) // as if the model were large
		if err := w.PushPull(ctx, gradient(line, chunk%perEpoch), line); err != nil {
			return err
		}
		return c.Step(ctx)
	})
	if errors.Is(err, errQuit) {
		fmt.Printf("%s: leased %d, and left the last unfinished\n", name, leases)
		return nil
	} else if err != nil {
		return err
	}
	progress, err := data.Progress(ctx)
	if err = errors.Join(err, c.Refresh(ctx), w.Pull(ctx, line)); err != nil {
		return err
	}
	fmt.Printf("%s: leased %d; %d of %d chunks are done, %d repeated; y = %.2fx + %.2f\n",
		name, leases, progress.Done, progress.Chunks, progress.Repeated, line[0], line[1])
	return nil
}

// gradient is that of the squared error on one chunk of y = 3x + 1. A chunk has the same examples for any trainer.
func gradient(line []float32, chunk int) []float32 {
	examples, grad := rand.New(rand.NewPCG(1, uint64(chunk))), make([]float32, 2)
	for range chunkSize {
		x := float32(examples.NormFloat64())
		miss := (line[0]*x + line[1] - (3*x + 1)) / chunkSize
		grad[0], grad[1] = grad[0]+miss*x, grad[1]+miss
	}
	return grad
}
