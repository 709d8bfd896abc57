package actors

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/braid-ml/braid/internal/council"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/secure"
	"github.com/braid-ml/braid/internal/session"
	"github.com/braid-ml/braid/internal/wire"
)

const defaultTimeout = time.Minute

// node is one trainer or shard: an actor system, a port, and links to shards.
type node struct {
	config  session.NodeConfig
	name    string
	meta    *wire.Member // as first announced
	dialer  link.Dialer
	ctx     context.Context
	fail    context.CancelCauseFunc
	began   time.Time
	stopped chan struct{}

	system     *actor.ActorSystem
	root       *actor.PID
	rootDone   chan struct{}
	membership atomic.Pointer[actor.PID]
	host       *hostActor         // nil unless the node serves partitions
	local      target             // leads to it
	restored   atomic.Bool        // whether it has offered its checkpoints
	gossip     *membership.Gossip // nil without a network
	view       membership.View
	seeds      seedLog
	background sync.WaitGroup // goroutines of actors

	mu      sync.Mutex
	remotes map[string]*remote
	client  *council.Client // of the cluster that Coordinator last found
	cluster string
}

// NewNode starts the actors behind a communicator. Its types are internal: it is
// for braid's own packages, and no part of the API that programs may rely on.
func NewNode(ctx context.Context, config session.NodeConfig) (session.Node, error) {
	n, err := startNode(ctx, config)
	if err != nil {
		return nil, err
	}
	return n, nil
}

func startNode(ctx context.Context, config session.NodeConfig) (*node, error) {
	tcpOnly, err := link.TCPOnly(os.Getenv("BRAID_TRANSPORT"))
	if err != nil {
		return nil, err
	}
	keys, err := secure.Load(config.Security)
	if err != nil {
		return nil, err
	}
	config.Timeout, config.Log = cmp.Or(config.Timeout, defaultTimeout), cmp.Or(config.Log, slog.Default())
	n := &node{
		config: config, remotes: map[string]*remote{},
		began: time.Now(), stopped: make(chan struct{}), rootDone: make(chan struct{}),
		meta: &wire.Member{
			Shard: config.Job == "" || len(config.Seeds) == 0, Job: config.Job, ReadOnly: config.ReadOnly,
			Started: time.Now().UnixNano(), Expect: uint32(config.Expect),
		},
	}
	n.name = fmt.Sprintf("%s-%012x", membership.Role(n.meta), protocol.Unique()>>16)
	n.dialer = link.Dialer{
		Node: n.name, Beat: min(time.Second, max(config.Timeout/16, time.Millisecond)),
		TCPOnly: tcpOnly, Traffic: config.Traffic, Keys: keys,
	}
	n.ctx, n.fail = context.WithCancelCause(context.Background())
	n.startSystem()
	if n.meta.Shard {
		n.host = &hostActor{node: n, ready: make(chan struct{})}
	}
	n.settle()
	if err = n.startNetwork(ctx); n.host != nil {
		n.host.start()
	}
	go n.stopInOrder()
	if err != nil {
		n.Stop()
		return nil, err
	}
	n.membership.Store(n.spawn(actor.PropsFromProducer(func() actor.Actor { return &membershipActor{node: n} }), restart))
	n.membersChanged()
	return n, nil
}

func (n *node) startNetwork(ctx context.Context) (err error) {
	if n.config.Bind == "" && len(n.config.Seeds) == 0 {
		n.view.Put(membership.Member{Name: n.name, Member: n.meta})
		return nil
	}
	config := membership.Config{
		Network: n.config.Network, Keys: n.dialer.Keys, Name: n.name, Meta: n.meta,
		View: &n.view, Changed: n.membersChanged, Timeout: n.config.Timeout, Log: n.config.Log, Links: n.acceptReports,
	}
	if n.host != nil {
		config.Links = n.host.acceptTCP
		n.host.listenShared()
	}
	n.gossip, err = membership.Start(ctx, config)
	return err
}

func (n *node) membersChanged() {
	if pid := n.membership.Load(); pid != nil {
		n.system.Root.Send(pid, membersChanged{})
	}
}

// stopInOrder waits for the node's end. Links say goodbye by themselves from then on.
func (n *node) stopInOrder() {
	<-n.ctx.Done()
	n.system.Root.Stop(n.root)
	<-n.rootDone
	if n.gossip != nil {
		n.gossip.Close()
	}
	n.background.Wait()
	n.system.Shutdown()
	close(n.stopped)
}

func (n *node) Stop() {
	n.fail(protocol.ErrStopped)
	<-n.stopped
}

func (n *node) Name() string             { return n.name }
func (n *node) Log() *slog.Logger        { return n.config.Log }
func (n *node) Timeout() time.Duration   { return n.config.Timeout }
func (n *node) View() *membership.View   { return &n.view }
func (n *node) Context() context.Context { return n.ctx }

func (n *node) Clock() time.Duration { return time.Since(n.began) }
func (n *node) Random() uint64       { return protocol.Unique() }

func (n *node) After(d time.Duration, f func()) {
	time.AfterFunc(d, func() {
		if n.ctx.Err() == nil {
			f()
		}
	})
}

// restores returns the jobs that the node has yet to restore.
func (n *node) restores() []string {
	if n.restored.Load() {
		return nil
	}
	return n.config.Restores
}

// every sends a message at intervals until ctx ends. Actors count these ticks
// instead of reading the clock, so that a frozen process blames nobody on waking.
func (n *node) every(ctx context.Context, interval time.Duration, pid *actor.PID, message any) {
	n.background.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				n.system.Root.Send(pid, message)
			case <-ctx.Done():
				return
			}
		}
	})
}
