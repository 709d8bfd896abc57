package shards

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/collective"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/gauge"
)

// number splits off a role's first argument.
func number(args []string) (n int, rest []string, err error) {
	if len(args) == 0 {
		return 0, nil, errors.New("this role takes a number, and then seeds")
	}
	n, err = strconv.Atoi(args[0])
	return n, args[1:], err
}

// runShard takes the number of replicas, which is also that of shards, and seeds.
func runShard(ctx context.Context, args []string) error {
	replicas, seeds, err := number(args)
	if err != nil {
		return err
	}
	shard, err := actors.StartShard(ctx, actors.ShardConfig{Seeds: seeds, Replicas: replicas, Expect: replicas, Logger: quiet})
	if err != nil {
		return err
	}
	return errors.Join(serve(shard.Addr()), shard.Stop(ctx))
}

// runTrainer takes the bytes of a dense variable, one of denseCalls, and a seed. It greets once it has made three such calls.
func runTrainer(ctx context.Context, args []string) error {
	bytes, rest, err := number(args)
	if err != nil {
		return err
	}
	if len(rest) != 2 || denseCalls[rest[0]] == nil {
		return fmt.Errorf("%q is not a way to push and a seed", rest)
	}
	c, err := communicator.New(communicator.Config{Seeds: rest[1:], Logger: quiet})
	if err != nil {
		return err
	}
	d, err := gauge.NewDense(c, 1, bytes)
	if err == nil {
		err = c.Start(ctx)
	}
	for i := 0; i < 3 && err == nil; i++ {
		err = denseCalls[rest[0]](d, ctx)
	}
	if err = errors.Join(err, d.Check()); err == nil {
		err = serve("trained")
	}
	return errors.Join(err, c.Stop(ctx))
}

var denseCalls = map[string]func(*gauge.Dense, context.Context) error{"PushPull": (*gauge.Dense).PushPull, "Push": (*gauge.Dense).Step}

// runRank takes its number in a group of two, and seeds. It greets at once, so that the other can be started, and again after a sum.
func runRank(ctx context.Context, args []string) error {
	rank, seeds, err := number(args)
	if err != nil {
		return err
	}
	fmt.Println(answerPrefix + "started")
	g, err := collective.Init(ctx, collective.Config{Rank: rank, Size: 2, Seeds: seeds, Logger: quiet})
	if err != nil {
		return err
	}
	if err = collective.Allreduce(ctx, g, "grad", make([]float32, 1<<18), collective.Sum); err == nil {
		err = serve("summed")
	}
	return errors.Join(err, g.Close())
}
