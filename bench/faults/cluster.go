package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
)

const shards, trainers = 3, 2

var quiet = slog.New(slog.DiscardHandler)

// shard is this program again.
type shard struct {
	addr   string
	cmd    *exec.Cmd
	stdin  io.Writer
	stdout io.Reader
}

// runShard prints its address, and then its CPU time at each line of input, until that ends.
func runShard(ctx context.Context, replicas int, seeds []string) error {
	config := actors.ShardConfig{Replicas: replicas, Seeds: seeds, Logger: quiet}
	if len(seeds) == 0 {
		config.Expect = shards
	}
	s, err := actors.StartShard(ctx, config)
	if err != nil {
		return err
	}
	fmt.Println(s.Addr())
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println(int64(ownCPU()))
	}
	return s.Stop(ctx)
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // only a bad argument makes it fail
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func (s *shard) kill() {
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait()
}

// cluster is shards, and the trainers of one job. It must be closed.
type cluster struct {
	replicas int
	shards   []*shard
	trainers []*trainer
}

// startCluster sets BRAID_TRANSPORT, for this process and its shards.
func startCluster(ctx context.Context, replicas int, transport string, values int) (_ *cluster, err error) {
	c := &cluster{replicas: replicas}
	err = os.Setenv("BRAID_TRANSPORT", transport)
	for err == nil && len(c.shards) < shards {
		err = c.add()
	}
	for err == nil && len(c.trainers) < trainers {
		var t *trainer
		if t, err = startTrainer(ctx, c.shards[0].addr, values); err == nil {
			c.trainers = append(c.trainers, t)
		}
	}
	if err == nil {
		_, err = c.settle(ctx)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *cluster) add() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	s := &shard{cmd: exec.Command(self, "-serve", fmt.Sprint(c.replicas))}
	for _, seed := range c.shards {
		s.cmd.Args = append(s.cmd.Args, seed.addr)
	}
	s.cmd.Stderr = os.Stderr
	if s.stdin, err = s.cmd.StdinPipe(); err != nil {
		return err
	}
	if s.stdout, err = s.cmd.StdoutPipe(); err != nil {
		return err
	}
	if err := s.cmd.Start(); err != nil {
		return err
	}
	c.shards = append(c.shards, s)
	_, err = fmt.Fscanln(s.stdout, &s.addr)
	return err
}

func (c *cluster) at(addr string) *shard {
	if i := slices.IndexFunc(c.shards, func(s *shard) bool { return s.addr == addr }); i >= 0 {
		return c.shards[i]
	}
	return nil
}

// settle waits until the cluster is these shards, at rest, with all its copies.
func (c *cluster) settle(ctx context.Context) (communicator.Status, error) {
	for ; ; time.Sleep(20 * time.Millisecond) {
		status, err := c.trainers[0].Status(ctx)
		idle := func(s actors.ShardStatus) bool { return c.at(s.Addr) == nil || s.Primaries == 0 }
		if err != nil || status.Settled && status.Exposed == 0 && len(status.Shards) == len(c.shards) && !slices.ContainsFunc(status.Shards, idle) {
			return status, err
		}
	}
}

// cpu returns the time that the shards and this process have used.
func (c *cluster) cpu() (time.Duration, error) {
	sum := ownCPU()
	for _, s := range c.shards {
		var used int64
		_, err := fmt.Fprintln(s.stdin)
		if err == nil {
			_, err = fmt.Fscanln(s.stdout, &used)
		}
		if err != nil {
			return 0, err
		}
		sum += time.Duration(used)
	}
	return sum, nil
}

// audit checks that each push was applied once.
func (c *cluster) audit(ctx context.Context) (err error) {
	var dense, rows int
	for _, t := range c.trainers {
		dense, rows = dense+t.densePushes, rows+t.rowPushes
	}
	for _, t := range c.trainers {
		err = errors.Join(err, t.holds(ctx, -float32(dense), -float32(rows)))
	}
	return err
}

func (c *cluster) close() {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for _, t := range c.trainers {
		_ = t.Stop(ended)
	}
	for _, s := range c.shards {
		s.kill()
	}
}
