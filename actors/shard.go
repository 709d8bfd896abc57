package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/braid-ml/braid/internal/dashboard"
	"github.com/braid-ml/braid/internal/host"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/secure"
	"github.com/braid-ml/braid/internal/session"
	"github.com/braid-ml/braid/internal/status"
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
	// Replicas is how many copies the cluster keeps of each partition: 1, the default, or 2.
	// The highest that any of its shards has asked for stands.
	Replicas int
	// Witness makes a shard that votes and holds no partition, as the third of a cluster of two.
	Witness bool
	// Host names the machine, so that copies and voters are put on different ones.
	// The default is the advertised IP address.
	Host string
	// MaxMemory bounds the bytes of the shard's partitions. The default is most of the machine's memory.
	MaxMemory int64
	// Checkpoints has the shard save every job from time to time, each in a folder of its own under Dir.
	Checkpoints Checkpoints
	// HTTP, or else BRAID_HTTP, is a HOST:PORT for the dashboard, metrics and probes that docs/monitoring.md describes.
	HTTP string

	// Secret, or else BRAID_SECRET, encrypts and authenticates all traffic. All nodes need the same.
	Secret string
	// Certificates replace those that links derive from the secret.
	Certificates Certificates
	// Insecure allows a Bind beyond loopback without either, where anyone can read and change the model.
	Insecure bool
	// Timeout bounds a wait on a node that does not answer. The default is a minute.
	Timeout time.Duration
	// Logger defaults to slog.Default. Only long waits and losses are above the debug level.
	Logger *slog.Logger
}

// Certificates names PEM files: a node's own certificate and key, and the authority that signed those of all nodes.
type Certificates struct{ Cert, Key, CA string }

// Peer is a process in the cluster, as gossip knows it.
type Peer struct {
	// Name is unique to one start of the process.
	Name string `json:"name"`
	// Role is "shard", "trainer", "reader", or for collectives "rank" or "seed". Later releases may add others.
	Role string `json:"role"`
	// Addr is empty for a process that does not listen.
	Addr string `json:"addr"`
	// Job is empty for a shard.
	Job string `json:"job,omitempty"`
}

var errRetired = protocol.Errorf(protocol.ErrStopped, `it was drained by "braid drain"`)

// Shard is a parameter shard in this process.
type Shard struct {
	node     *node
	done     chan struct{}
	draining atomic.Bool // so that a call which gives up takes back no other's drain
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
	if config.Replicas < 0 || config.Replicas > protocol.MaxReplicas || config.MaxMemory < 0 {
		return nil, protocol.Errorf(protocol.ErrInvalid, "Replicas is %d and MaxMemory %d; want 1 or 2 copies, and no negative bytes", config.Replicas, config.MaxMemory)
	}
	if !link.Printable(config.Host) {
		return nil, protocol.Errorf(protocol.ErrInvalid, "Host is %.40q; want up to %d bytes of printable ASCII", config.Host, protocol.MaxName)
	}
	// BRAID_SEEDS is often the same everywhere, on the one shard that it names too.
	if len(seeds) == 1 && config.Expect == 0 && (seeds[0] == config.Bind || seeds[0] == config.Advertise) {
		seeds = nil
	}
	settings := session.NodeConfig{
		Network: membership.Network{Bind: config.Bind, Advertise: config.Advertise, Seeds: seeds, Insecure: config.Insecure},
		Expect:  config.Expect, Timeout: config.Timeout, Log: config.Logger,
		Replicas: config.Replicas, Witness: config.Witness, Host: config.Host, MaxMemory: config.MaxMemory,
		Security: secure.ConfigOf(config.Secret, config.Certificates),
	}
	if len(seeds) == 0 {
		settings.Bind = cmp.Or(settings.Bind, "127.0.0.1:0")
	}
	// The probes answer from here on, since verifying a checkpoint may take long.
	var started atomic.Pointer[node]
	settings.Reporter = status.NewReporter(nil, "")
	unwatch, err := dashboard.Start(ctx, dashboard.Config{
		Addr: config.HTTP, Exclusive: true, Security: settings.Security, Insecure: config.Insecure, Shard: true, Reporter: settings.Reporter, Log: config.Logger,
		Ready: func(ctx context.Context) bool { return started.Load() != nil && started.Load().host.isReady(ctx) },
	})
	if err != nil {
		return nil, err
	}
	keeper, err := newKeeper(ctx, config, &settings)
	if err != nil {
		unwatch()
		return nil, err
	}
	n, err := startNode(ctx, settings)
	if err != nil {
		keeper.close()
		unwatch()
		return nil, err
	}
	started.Store(n)
	s := &Shard{node: n, done: make(chan struct{})}
	go func() {
		keeper.run(n)
		<-n.stopped
		unwatch()
		close(s.done)
	}()
	return s, nil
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

// Err returns nil until Done is closed, and then why: communicator.ErrStopped after Stop, or after "braid drain".
func (s *Shard) Err() error {
	select {
	case <-s.done:
		return context.Cause(s.node.ctx)
	default:
		return nil
	}
}

// Drain hands the shard's partitions and its vote to other shards while training goes on,
// and returns once it has left the cluster. Call Stop next. After an error the shard serves
// on; that is communicator.ErrShardLost if no other shard can take its partitions.
func (s *Shard) Drain(ctx context.Context) error {
	if s.draining.Swap(true) {
		return protocol.Errorf(protocol.ErrInvalid, "drain shard: it is draining already")
	}
	defer s.draining.Store(false)
	result := make(chan error, 1)
	s.node.host.post(host.Drain{Done: func(err error) { result <- err }})
	var err error
	select {
	case err = <-result:
	case <-ctx.Done():
		s.node.host.post(host.Drain{})
		err = ctx.Err()
	case <-s.node.ctx.Done():
		err = context.Cause(s.node.ctx)
	}
	if err != nil && !errors.Is(err, errRetired) {
		return fmt.Errorf("drain shard: %w", err)
	}
	return nil
}

// Stop ends the shard, and with it the jobs that have no other copy of its partitions. It is safe to repeat.
func (s *Shard) Stop(ctx context.Context) error {
	s.node.fail(protocol.ErrStopped)
	select {
	case <-s.done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("stop shard: %w", ctx.Err())
	}
}
