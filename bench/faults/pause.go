package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/actors"
)

func killed(ctx context.Context) (missed []string, err error) {
	all, err := pauses(ctx, "SIGKILL", syscall.SIGKILL, *kills, "median under 1 s, worst under 2 s")
	if err != nil {
		return nil, err
	}
	if middle := median(all); middle >= time.Second {
		missed = append(missed, fmt.Sprintf("the median pause after a SIGKILL is %v; the target is under 1s", middle))
	}
	if worst := slices.Max(all); worst >= 2*time.Second {
		missed = append(missed, fmt.Sprintf("the worst pause after a SIGKILL is %v; the target is under 2s", worst))
	}
	return missed, nil
}

func frozen(ctx context.Context) (missed []string, err error) {
	all, err := pauses(ctx, "SIGSTOP", syscall.SIGSTOP, *freezes, "worst under 8 s")
	if err == nil && slices.Max(all) >= 8*time.Second {
		missed = append(missed, fmt.Sprintf("the worst pause after a silent loss is %v; the target is under 8s", slices.Max(all)))
	}
	return missed, err
}

// pauses signals the leader and a follower by turns, and prints how long the trainers waited.
func pauses(ctx context.Context, name string, signal syscall.Signal, times int, target string) ([]time.Duration, error) {
	c, err := startCluster(ctx, 2, "tcp", 1<<18)
	if err != nil {
		return nil, err
	}
	defer c.close()
	var byRole [2][]time.Duration
	for i := range times {
		pause, err := c.lose(ctx, signal, i%2 == 0)
		if err != nil {
			return nil, err
		}
		byRole[i%2] = append(byRole[i%2], pause)
	}
	all := slices.Concat(byRole[:]...)
	fmt.Printf("\nThe longest step around a %s, in seconds\n%10s %6s %8s %8s\n", name, "victim", "times", "median", "worst")
	row := func(victim string, pauses []time.Duration, note string) {
		fmt.Printf("%10s %6d %8.3f %8.3f%s\n", victim, len(pauses), median(pauses).Seconds(), slices.Max(pauses).Seconds(), note)
	}
	row("leader", byRole[0], "")
	row("follower", byRole[1], "")
	row("either", all, "   target: "+target)
	return all, c.audit(ctx)
}

// lose signals a shard while the trainers run, and replaces it. It returns
// the longest step that any trainer took, until the cluster is whole again.
func (c *cluster) lose(ctx context.Context, signal syscall.Signal, leader bool) (time.Duration, error) {
	status, err := c.settle(ctx)
	if err != nil {
		return 0, err
	}
	at := slices.IndexFunc(status.Shards, func(s actors.ShardStatus) bool { return s.Leader == leader })
	victim := c.at(status.Shards[at].Addr)

	var over atomic.Bool
	g, ctx := errgroup.WithContext(ctx)
	longest := make([]time.Duration, len(c.trainers))
	for i, t := range c.trainers {
		g.Go(func() error {
			for !over.Load() {
				began := time.Now()
				if err := errors.Join(t.pushDense(ctx), t.pushRows(ctx), t.pullRows(ctx)); err != nil {
					return err
				}
				longest[i] = max(longest[i], time.Since(began))
			}
			return nil
		})
	}
	g.Go(func() error {
		defer over.Store(true)
		defer victim.kill()
		time.Sleep(200 * time.Millisecond) // so that calls are under way
		if err := victim.cmd.Process.Signal(signal); err != nil {
			return err
		}
		c.shards = slices.DeleteFunc(c.shards, func(s *shard) bool { return s == victim })
		if _, err := c.settle(ctx); err != nil {
			return err
		}
		if err := c.add(); err != nil {
			return err
		}
		_, err := c.settle(ctx)
		return err
	})
	err = g.Wait()
	return slices.Max(longest), err
}
