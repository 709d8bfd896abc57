package membership

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/braid-ml/braid/internal/wire"
)

const gossipInterval = 100 * time.Millisecond

// Config describes a node to gossip.
type Config struct {
	Network
	Name string
	Meta *wire.Member
	// View is kept current, and Changed, which must not block, is called after each change.
	View    *View
	Changed func()
	// Links serves a connection that is not gossip, of which some bytes have been
	// read. It must return by the time of Close. It may be nil.
	Links   func(c net.Conn, read []byte)
	Timeout time.Duration
	Log     *slog.Logger
}

// Gossip is a node's membership in a cluster.
type Gossip struct {
	config Config
	port   *port
	list   *memberlist.Memberlist
	meta   atomic.Pointer[wire.Member]

	mu     sync.Mutex // memberlist panics if it is used after Shutdown
	closed bool
}

// Start listens, as a cluster of one until Join.
func Start(ctx context.Context, config Config) (*Gossip, error) {
	if config.Bind == "" {
		if err := config.awaitSeeds(ctx, config.Timeout); err != nil {
			return nil, err
		}
	}
	bind, advertise, err := config.plan(ctx)
	if err != nil {
		return nil, err
	}
	g := &Gossip{config: config}
	g.meta.Store(config.Meta)
	if g.port, err = listen(bind, advertise, config.Links); err != nil {
		return nil, err
	}
	c := memberlist.DefaultLANConfig()
	c.Name, c.Label, c.Transport = config.Name, "braid", g.port
	c.Delegate, c.Events = delegate{g}, delegate{g}
	c.GossipInterval, c.PushPullInterval = gossipInterval, 10*time.Second
	c.Logger = slog.NewLogLogger(config.Log.Handler(), slog.LevelDebug)
	if g.list, err = memberlist.Create(c); err != nil {
		return nil, errors.Join(err, g.port.Shutdown())
	}
	return g, nil
}

// Addr returns the address at which others reach this node.
func (g *Gossip) Addr() string { return g.port.advertise.String() }

// Announce replaces this node's metadata, without waiting for others to hear.
func (g *Gossip) Announce(meta *wire.Member) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed {
		g.meta.Store(meta)
		_ = g.list.UpdateNode(time.Nanosecond) // the error only says that it is still spreading
	}
}

// Join exchanges member lists with every address of one seed, and returns nil if
// any answered. It blocks until then, or until Close.
func (g *Gossip) Join(seed string) error {
	addrs, err := resolve(g.port.ctx, seed)
	if err != nil {
		return err
	}
	targets := make([]string, len(addrs))
	for i, addr := range addrs {
		targets[i] = addr.String()
	}
	if _, err = g.list.Join(targets); err == nil {
		return nil
	}
	// memberlist flattens its errors into text, so ask the network for the cause.
	c, err := g.port.DialTimeout(targets[0], time.Second)
	var errno syscall.Errno
	switch {
	case err == nil:
		c.Close()
		return errors.New("it accepts connections but does not answer as braid")
	case errors.As(err, &errno):
		return errno
	}
	return errors.New("no answer")
}

// Close leaves the cluster and frees the port.
func (g *Gossip) Close() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	// One round of gossip is enough: those who hear pass it on.
	_ = g.list.Leave(gossipInterval * 3 / 2)
	_ = g.list.Shutdown()
}

// delegate is memberlist's way into a Gossip. It is called under memberlist's locks.
type delegate struct{ *Gossip }

func (d delegate) NotifyJoin(n *memberlist.Node) {
	meta := new(wire.Member)
	if err := meta.UnmarshalVT(n.Meta); err != nil {
		d.config.Log.Warn("ignoring a node with malformed metadata", "node", n.Name, "error", err)
		return
	}
	d.config.View.Put(Member{n.Name, n.Address(), meta})
	d.config.Changed()
}

func (d delegate) NotifyUpdate(n *memberlist.Node) { d.NotifyJoin(n) }

func (d delegate) NotifyLeave(n *memberlist.Node) {
	d.config.View.remove(n.Name)
	d.config.Changed()
}

func (d delegate) NodeMeta(int) []byte {
	meta, _ := d.meta.Load().MarshalVT() // it cannot fail
	return meta
}

func (delegate) NotifyMsg([]byte)                {}
func (delegate) GetBroadcasts(int, int) [][]byte { return nil }
func (delegate) LocalState(bool) []byte          { return nil }
func (delegate) MergeRemoteState([]byte, bool)   {}
