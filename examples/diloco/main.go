// DiLoCo trains a small perceptron on four trainers. Each runs Adam on its own copy, and every 50
// steps a round gives their mean movement to an outer optimizer on the shard. Both directions are
// compressed. The loop is the same as in any other mode.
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
	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/optim"
)

const trainers, steps, batch = 4, 2000, 16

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
		Job: "diloco", Seeds: []string{seed}, MinTrainers: trainers,
		Mode:        communicator.DiLoCo{Steps: 50},
		Compression: communicator.Compression{Push: compress.Int8{}, Pull: compress.FP16{}},
	})
	if err != nil {
		return err
	}
	net := newNetwork(rand.New(rand.NewPCG(0, 0)))
	weights, err := c.Dense("weights", net, optim.Adam{Rate: 0.002})
	if err != nil {
		return err
	}
	if err := c.Start(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop(ctx)) }()

	data, grad := rand.New(rand.NewPCG(1, id)), make([]float32, len(net)) // each has its own examples
	for range steps {
		if err := weights.Pull(ctx, net); err != nil {
			return err
		}
		net.gradient(grad, data, batch)
		if err := weights.Push(ctx, grad); err != nil {
			return err
		}
		if err := c.Step(ctx); err != nil {
			return err
		}
	}
	if err := c.Barrier(ctx, "trained"); err != nil { // then Pull gives all the same weights
		return err
	}
	if err := weights.Pull(ctx, net); err != nil {
		return err
	}
	accuracy, loss := net.score(rand.New(rand.NewPCG(2, 0)), 2000)
	traffic := c.Traffic()
	fmt.Printf("trainer %d: accuracy %.3f, loss %.5f, after %d kB of traffic\n", id, accuracy, loss, (traffic.Sent+traffic.Received)/1000)
	return nil
}
