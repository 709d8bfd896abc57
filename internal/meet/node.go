package meet

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/secure"
	"github.com/braid-ml/braid/internal/status"
	"github.com/braid-ml/braid/internal/wire"
)

// Member is one rank. Its Name is new with each Open.
type Member struct {
	Name, Addr, Host string
}

// Roster is a group that has formed. All but Rank and Pipes is the same on every rank.
type Roster struct {
	// ID is random, and Epoch is higher than that of any roster that a member was in before.
	ID, Epoch uint64
	Rank      int
	Members   []Member
	// Pipes lead to the members, by rank, with nil for this one. The caller owns them.
	Pipes []*link.Pipe
	// Shards are the parameter shards that the leader saw.
	Shards []*wire.Shard
}

// Node is one process's part in a group, through all its rosters. Its methods are safe for concurrent use.
type Node struct {
	settings settings
	pace     pace
	dialer   link.Dialer
	folder   folder
	view     membership.View

	ctx        context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
	woken      chan struct{}
	// turn is held by Open, Form or Close, and guards the next two fields.
	turn      chan struct{}
	discovery *discovery // nil until the node needs a network
	leads     bool       // as gossip says

	mu         sync.Mutex
	rank, size int // for the next Form
	meeting    *meeting
	published  *wire.Standing
	changed    chan struct{} // closes when that is replaced
	parked     map[parking]*link.Pipe
}

// Open reads the environment, and starts to listen and gossip. The context bounds only that.
// A process that is alone opens no socket.
func Open(ctx context.Context, config Config) (*Node, error) {
	return open(ctx, config, systemEnvironment())
}

func open(ctx context.Context, config Config, env *environment) (_ *Node, err error) {
	defer func() { err = withoutFlags(err) }()
	s, err := config.resolve(env)
	if err != nil {
		return nil, err
	}
	keys, err := secure.Load(s.Security)
	if err != nil {
		return nil, err
	}
	n := &Node{
		settings: s, pace: newPace(s.Timeout), folder: folder{s.Folder, s.run}, rank: s.Rank, size: s.Size,
		woken: make(chan struct{}, 1), turn: make(chan struct{}, 1), changed: make(chan struct{}), parked: map[parking]*link.Pipe{},
	}
	n.dialer = link.Dialer{Node: newName("rank"), Beat: min(time.Second, max(s.Timeout/16, time.Millisecond)), TCPOnly: s.tcpOnly, Keys: keys}
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.meeting = newMeeting(&wire.Standing{
		Node: &wire.Shard{Name: n.dialer.Node, Host: s.Host}, Started: time.Now().UnixNano(),
		Elastic: s.Elastic, Rank: int32(s.Rank), Size: uint32(s.Size), Beat: int64(n.pace.beat),
	}, n.pace, s.MinSize, s.MaxSize)
	n.publish()
	if s.Reporter != nil {
		s.Reporter.Settle(status.Place{Name: n.dialer.Node, Job: s.Name, View: &n.view, Dialer: n.dialer})
	}
	if err := n.prepare(ctx, s.Rank, s.Size); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// prepare gives the node the network that a rank and a size need, and lets others know if it may lead.
func (n *Node) prepare(ctx context.Context, rank, size int) error {
	s, was := n.settings, n.leads
	n.leads = s.Elastic || rank <= 0
	named := len(s.Network.Seeds) > 0 || s.Folder != "" || s.Network.Bind != ""
	switch {
	case n.discovery != nil && n.leads != was:
		n.discovery.gossip.Announce(n.meta())
	case n.discovery != nil:
		return nil
	case !named && max(size, s.MinSize) == 1 && (!s.Elastic || len(s.venue.hosts) == 0):
		return nil
	case !named && len(s.venue.hosts) == 0:
		remedy := "set BRAID_SEEDS or BRAID_FOLDER (Config.Seeds, Config.Folder), or MASTER_ADDR to the host of one"
		if s.venue.remedy != "" {
			remedy = s.venue.remedy + ", or " + remedy
		}
		return invalid("%d ranks have no way to find each other; %s", max(size, s.MinSize), remedy)
	default:
		if err := n.listen(ctx); err != nil {
			return err
		}
	}
	if s.Folder != "" && n.leads {
		if err := n.folder.write(n.dialer.Node, n.discovery.gossip.Addr()); err != nil {
			n.leads = false // so that the next Form tries again
			return err
		}
	}
	return nil
}

func (n *Node) meta() *wire.Member {
	return &wire.Member{Job: n.settings.Name, Started: n.meeting.self.Started, Run: n.settings.run, Leads: n.leads}
}

func (n *Node) listen(ctx context.Context) error {
	s := n.settings
	if s.Folder != "" {
		if err := n.folder.create(); err != nil {
			return err
		}
	}
	network := s.Network
	network.Seeds = slices.Concat(network.Seeds, s.venue.seeds(), s.venue.others)
	acceptor := link.Acceptor{Node: n.dialer.Node, Keys: n.dialer.Keys, Pipes: n.accept}
	note := func(_ *link.Conn, err error) {
		if err != nil {
			s.Log.Debug("refused a pipe", "cause", err)
		}
	}
	// Start waits for a seed's name to resolve, which a pod's does only once it runs.
	slow := time.AfterFunc(logFirst, func() {
		s.Log.Info("waiting for the name of a seed to resolve", "group", s.Name, "seeds", network.Seeds[:min(len(network.Seeds), 6)])
	})
	defer slow.Stop()
	gossip, err := membership.Start(ctx, membership.Config{
		Network: network, Spread: s.venue.open() || s.Folder != "" && s.venue.spread,
		Keys: n.dialer.Keys, Name: n.dialer.Node, Meta: n.meta(), View: &n.view, Changed: n.wake, Timeout: s.Timeout, Log: s.Log,
		Links: func(c net.Conn, read []byte) { note(acceptor.TCP(n.ctx, c, read)) },
	})
	if err != nil {
		return err
	}
	if !n.dialer.TCPOnly {
		if listener, err := link.ListenShared(n.dialer.Node); err != nil {
			s.Log.Debug("no shared-memory link; ranks on this host will use TCP", "cause", err)
		} else {
			context.AfterFunc(n.ctx, func() { listener.Close() })
			n.background.Go(func() {
				link.Accept(listener, &n.background, func(c net.Conn) { note(acceptor.Shared(n.ctx, c)) })
			})
		}
	}
	n.mu.Lock()
	n.meeting.self.Node = &wire.Shard{Name: n.dialer.Node, Addr: gossip.Addr(), Host: s.Host}
	n.publish()
	n.mu.Unlock()
	d := &discovery{node: n, gossip: gossip, hurry: make(chan struct{}, 1), asked: map[string]*asked{}}
	n.discovery = d
	n.background.Go(func() { d.run(n.ctx) })
	return nil
}

// Resize sets the rank, which may be AnyRank, and the size that the next Form asks for.
// An elastic group ignores it.
func (n *Node) Resize(rank, size int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.settings.Elastic {
		n.rank, n.size = rank, size
	}
}

// Waiting reports whether a newcomer wants into an elastic group that has room for it.
// The ranks learn of one at slightly different times.
func (n *Node) Waiting() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.meeting.waiting(time.Now())
}

// Dialer returns one with the node's name and keys, for links to shards.
func (n *Node) Dialer() *link.Dialer {
	d := n.dialer
	return &d
}

// Close leaves gossip, frees the ports and ends a Form in progress. It leaves the pipes of rosters open,
// and is safe to repeat.
func (n *Node) Close() error {
	n.stop()
	n.turn <- struct{}{}
	defer func() { <-n.turn }()
	var err error
	if d := n.discovery; d != nil {
		if n.folder.path != "" {
			err = n.folder.remove(n.dialer.Node)
		}
		d.gossip.Close()
		n.discovery = nil
	}
	n.background.Wait()
	return err
}

func (n *Node) wake() { signal(n.woken) }

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (n *Node) stopped() error {
	return protocol.Errorf(protocol.ErrStopped, "group %q is closed", n.settings.Name)
}
