package membership

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
	"golang.org/x/sync/singleflight"

	"github.com/braid-ml/braid/internal/secure"
	"github.com/braid-ml/braid/internal/wire"
)

const (
	gossipInterval = 100 * time.Millisecond
	label          = "braid"
)

// ErrDenied is what Join's error wraps when the seed has another secret or other certificates.
var ErrDenied = secure.ErrDenied

// Config describes a node to gossip.
type Config struct {
	Network
	// Spread says that nodes of other hosts will come, so the default must not be loopback even if the seeds are.
	Spread bool
	Keys   *secure.Keys
	Name   string
	Meta   *wire.Member
	// View is kept current, and Changed, which must not block, is called after each change.
	View    *View
	Changed func()
	// Links takes over a connection that is not gossip, of which some bytes have been
	// read, and sees it closed. It must return by the time of Close. It may be nil.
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
	warned sync.Once

	exchanges singleflight.Group // by address
	joins     sync.WaitGroup

	mu     sync.Mutex // memberlist panics if it is used after Shutdown
	closed bool
}

// Start listens, as a cluster of one until Join.
func Start(ctx context.Context, config Config) (*Gossip, error) {
	if config.needsRoute(config.Keys != nil) {
		if err := config.awaitSeeds(ctx, config.Timeout); err != nil {
			return nil, err
		}
	}
	if config.Bind == "" && config.Spread {
		if remote, _ := config.route(ctx); remote == "" {
			config.Bind = ":0"
		}
	}
	bind, advertise, err := config.plan(ctx, config.Keys != nil)
	if err != nil {
		return nil, err
	}
	g := &Gossip{config: config}
	g.meta.Store(config.Meta)
	if g.port, err = listen(bind, advertise, config.Keys, config.Links); err != nil {
		return nil, err
	}
	c := memberlist.DefaultLANConfig()
	c.Name, c.Label, c.Transport = config.Name, label, g.port
	c.Delegate, c.Events, c.Alive = delegate{g}, delegate{g}, delegate{g}
	c.SecretKey, c.GossipVerifyIncoming, c.GossipVerifyOutgoing = config.Keys.Gossip(), true, true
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

// Close leaves the cluster and frees the port.
func (g *Gossip) Close() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	// One round of gossip is enough: those who hear pass it on.
	_ = g.list.Leave(gossipInterval * 3 / 2)
	_ = g.list.Shutdown()
	g.joins.Wait()
}

// delegate is memberlist's way into a Gossip. It is called under memberlist's locks.
type delegate struct{ *Gossip }

// NotifyAlive keeps a node that fails the checks out of memberlist too, which would pass it on.
func (d delegate) NotifyAlive(n *memberlist.Node) error {
	if n.Name == d.config.Name {
		return nil
	}
	_, err := parseMember(n)
	if err == nil && !d.config.View.hasRoom(n.Name) {
		err = fmt.Errorf("the cluster has its limit of %d members", maxMembers)
	}
	if err != nil {
		d.warned.Do(func() {
			d.config.Log.Warn("ignoring a node; more like it show only at the debug level", "addr", n.Address(), "cause", err)
		})
	}
	return err
}

func (d delegate) NotifyJoin(n *memberlist.Node) {
	if m, err := parseMember(n); err == nil {
		d.config.View.Put(m)
		d.config.Changed()
	}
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
