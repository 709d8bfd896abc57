package sim

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/braid-ml/braid/internal/host"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/replica"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/internal/world"
)

type state int

const (
	alive    state = iota
	killed         // its port refuses connections
	vanished       // nothing answers at its address
)

// node is a process, and its world.Node.
type node struct {
	*sim
	name, addr string
	meta       *wire.Member
	view       membership.View
	logger     *slog.Logger
	offset     time.Duration // of its clock
	out        map[string]*line

	state   state
	pauses  int
	backlog []func()
	bytes   int // of the coordinator's traffic, sent and received

	// A shard has these.
	host   *host.Host
	post   world.Post
	copies []*replica.Copy
}

func (s *sim) newNode(role, addr string, meta *wire.Member) *node {
	n := &node{sim: s, name: fmt.Sprint(role, "-", len(s.nodes)), meta: meta, out: map[string]*line{}, offset: s.between(0, time.Hour)}
	if n.addr, meta.Started = addr, int64(s.now)+int64(len(s.nodes)); addr == "" {
		n.addr = fmt.Sprint("addr-", len(s.nodes))
	}
	if n.logger = slog.New(slog.DiscardHandler); s.log != nil {
		n.logger = slog.New(slog.NewTextHandler(n, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		}}))
	}
	s.nodes, s.byAddr[n.addr] = append(s.nodes, n), n
	s.introduce(n)
	return n
}

// Write takes a line of the node's log.
func (n *node) Write(line []byte) (int, error) {
	n.logf("%s: %s", n.name, line[:len(line)-1])
	return len(line), nil
}

func (n *node) running() bool { return n.state == alive && n.pauses == 0 }

func (n *node) Name() string                    { return n.name }
func (n *node) Log() *slog.Logger               { return n.logger }
func (n *node) Timeout() time.Duration          { return timeout }
func (n *node) View() *membership.View          { return &n.view }
func (n *node) After(d time.Duration, f func()) { n.at(n.now+max(d, 0), n, f) }
func (n *node) Clock() time.Duration            { return n.now + n.offset }
func (n *node) Random() uint64                  { return n.Uint64() }

func (n *node) Shard(shard *wire.Shard) link.Target {
	if shard.Name == n.name {
		return n.host
	}
	if n.out[shard.Name] == nil {
		n.out[shard.Name] = n.newLine(shard)
	}
	return n.out[shard.Name]
}

func (n *node) Reachable(shard *wire.Shard) bool {
	l := n.out[shard.Name]
	return shard.Name == n.name || l != nil && l.reachable()
}

func (n *node) Recall(shard *wire.Shard) {
	if l := n.out[shard.Name]; l != nil {
		l.fail(protocol.ErrElsewhere, "it is out of the cluster")
	}
}

// mailbox returns a way to have receive run in order, each time after the scheduler's delay.
func (n *node) mailbox(receive func(any)) world.Post {
	var last time.Duration
	return func(message any) {
		last = max(last, n.now+n.between(0, 200*time.Microsecond))
		n.at(last, n, func() { receive(message) })
	}
}

func (n *node) spawn(create func(world.Post) *replica.Copy) (world.Post, func()) {
	type stop struct{}
	var c *replica.Copy
	var stopped bool
	post := n.mailbox(func(message any) {
		switch {
		case stopped:
			replica.Discard(message)
		case message == stop{}:
			stopped = true
			c.Close()
		default:
			c.Receive(message)
		}
	})
	c = create(post)
	n.copies = append(n.copies, c)
	return post, func() { post(stop{}) }
}

func (n *node) pause() {
	n.pauses++
	n.changed(n)
}

func (n *node) wake() {
	if n.pauses--; n.running() {
		// Each message keeps its place before those that come from now on.
		for _, run := range n.backlog {
			run()
		}
		n.backlog = nil
	}
	n.changed(n)
}

func (n *node) end(how state) {
	n.state, n.backlog = how, nil
	n.changed(n)
}
