package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"time"

	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/session"
	"github.com/braid-ml/braid/internal/wire"
)

// ShardConfig describes a shard. The zero value founds a cluster on a free loopback port.
type ShardConfig struct {
	// Bind is the HOST:PORT to listen on, for TCP and UDP. Port 0 picks a free one.
	Bind string
	// Advertise is the HOST:PORT at which others reach the shard, if Bind does not say.
	Advertise string
	// Seeds are addresses of any nodes in the cluster. Without them, the shard founds one.
	Seeds []string
	// Expect holds back jobs until the cluster has so many shards. Shards that all
	// have Seeds found a cluster once that many have met, so it must be the full size.
	Expect int
	// Restore names a checkpoint's folder. Its job is restored unless the cluster holds it intact.
	Restore string
	// Insecure allows a Bind beyond loopback, where anyone can read and change the model.
	Insecure bool
	// Timeout bounds a wait on a node that does not answer. The default is a minute.
	Timeout time.Duration
	// Logger defaults to slog.Default. Only long waits and losses are above the debug level.
	Logger *slog.Logger
}

// Peer is a process in the cluster, as gossip knows it.
type Peer struct {
	// Name is unique to one start of the process.
	Name string `json:"name"`
	// Role is "shard", "trainer" or "reader". Later releases may add others.
	Role string `json:"role"`
	// Addr is empty for a process that does not listen.
	Addr string `json:"addr"`
	// Job is empty for a shard.
	Job string `json:"job,omitempty"`
}

// Shard is a parameter shard in this process.
type Shard struct {
	node *node
	done chan struct{}
}

// StartShard returns once the shard listens and its checkpoint, if any, is verified.
// Joining and restoring go on in the background. ctx bounds only the start.
func StartShard(ctx context.Context, config ShardConfig) (*Shard, error) {
	seeds, err := membership.Seeds(config.Seeds...)
	if err != nil {
		return nil, err
	}
	if config.Expect < 0 || config.Timeout < 0 {
		return nil, protocol.Errorf(protocol.ErrInvalid, "Expect is %d and Timeout %v; neither may be negative", config.Expect, config.Timeout)
	}
	// BRAID_SEEDS is often the same everywhere, on the one shard that it names too.
	if len(seeds) == 1 && config.Expect == 0 && (seeds[0] == config.Bind || seeds[0] == config.Advertise) {
		seeds = nil
	}
	settings := session.NodeConfig{
		Network: membership.Network{Bind: config.Bind, Advertise: config.Advertise, Seeds: seeds, Insecure: config.Insecure},
		Expect:  config.Expect, Timeout: config.Timeout, Log: config.Logger,
	}
	if len(seeds) == 0 {
		settings.Bind = cmp.Or(settings.Bind, "127.0.0.1:0")
	}
	var saved *checkpoint.Reader
	if config.Restore != "" {
		if saved, err = checkpoint.Open(ctx, config.Restore); err != nil {
			return nil, err
		}
		settings.Restores = saved.Job()
	}
	n, err := startNode(ctx, settings)
	if err != nil {
		if saved != nil {
			saved.Close()
		}
		return nil, err
	}
	s := &Shard{n, make(chan struct{})}
	go func() {
		if saved != nil {
			if err := s.restore(saved); err != nil {
				n.fail(fmt.Errorf("restore %s: %w", config.Restore, err))
			}
		}
		<-n.stopped
		close(s.done)
	}()
	return s, nil
}

func (s *Shard) restore(saved *checkpoint.Reader) error {
	defer saved.Close()
	n := s.node
	coordinator, err := n.Coordinator(n.ctx)
	for errors.Is(err, protocol.ErrUnreachable) && n.ctx.Err() == nil { // the node itself decides when to give up
		coordinator, err = n.Coordinator(n.ctx)
	}
	if err != nil {
		return err
	}
	defer n.host.restored.Store(true)
	err = session.Restore(n.ctx, session.Config{Node: n, Coordinator: coordinator, Job: saved.Job()}, wire.Open_ROLE_RECOVERER, saved)
	switch {
	case errors.Is(err, session.ErrIntact):
		n.config.Log.Info("not restoring: the cluster holds the job intact", "job", saved.Job())
		return nil
	case err == nil:
		n.config.Log.Info("restored a checkpoint", "job", saved.Job(), "step", saved.Step())
	}
	return err
}

// Addr returns the HOST:PORT that others can use as a seed.
func (s *Shard) Addr() string { return s.node.gossip.Addr() }

// Peers returns the processes in the cluster, this one included.
func (s *Shard) Peers() []Peer { return membership.Peers[Peer](&s.node.view) }

// WatchPeers yields Peers now and after each change, until ctx or the shard ends.
func (s *Shard) WatchPeers(ctx context.Context) iter.Seq[[]Peer] {
	return membership.Watch[Peer](ctx, &s.node.view, s.done)
}

// Done is closed once the shard has ended and released its port.
func (s *Shard) Done() <-chan struct{} { return s.done }

// Err returns nil until Done is closed, and then why: communicator.ErrStopped after Stop.
func (s *Shard) Err() error {
	select {
	case <-s.done:
		return context.Cause(s.node.ctx)
	default:
		return nil
	}
}

// Stop ends the shard, and with it the jobs that it serves. It is safe to repeat.
func (s *Shard) Stop(ctx context.Context) error {
	s.node.fail(protocol.ErrStopped)
	select {
	case <-s.done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("stop shard: %w", ctx.Err())
	}
}
