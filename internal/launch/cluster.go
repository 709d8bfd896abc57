package launch

import (
	"context"
	"io"
	"log/slog"
	"strconv"
	"syscall"

	"github.com/braid-ml/braid/internal/meet"
)

// cluster is where ranks meet: shards, or with none a seed in this process. The zero value is no cluster.
type cluster struct {
	shards *launcher // with no trainers
	seed   *meet.Seed
}

// start begins a cluster. Shards are not ready until their messages have been handled.
func (c *cluster) start(ctx context.Context, shards, replicas int, log io.Writer) (err error) {
	if shards == 0 {
		c.seed, err = meet.StartSeed(ctx, slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn})))
		return err
	}
	c.shards = newLauncher(Job{Shards: shards, Replicated: replicas > 1, ShardArgs: []string{"--replicas", strconv.Itoa(replicas)}, Log: log})
	c.shards.apart = true
	return c.shards.found()
}

func (c *cluster) exists() bool { return c.shards != nil || c.seed != nil }

// seeds returns nil until the cluster is ready.
func (c *cluster) seeds() []string {
	switch {
	case c.seed != nil:
		return []string{c.seed.Addr()}
	case c.shards != nil && c.shards.begun:
		return c.shards.seeds()
	}
	return nil
}

func (c *cluster) messages() <-chan message {
	if c.shards == nil {
		return nil
	}
	return c.shards.messages
}

func (c *cluster) signal(sig syscall.Signal) {
	if c.shards != nil {
		for _, p := range c.shards.running {
			_ = p.cmd.Process.Signal(sig) // fails if it has ended
		}
	}
}

func (c *cluster) stop() {
	if c.shards != nil {
		c.shards.stop()
	}
	if c.seed != nil {
		c.seed.Close()
	}
	*c = cluster{}
}
