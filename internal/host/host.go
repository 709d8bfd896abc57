package host

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/braid-ml/braid/internal/council"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/quota"
	"github.com/braid-ml/braid/internal/replica"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/internal/world"
)

// pollTicks is how long the question of who leads may stay unanswered, so that those of dead callers do not pile up.
const pollTicks = 300

// Config describes a shard.
type Config struct {
	Node world.Node
	// Self has neither an id nor a cluster.
	Self *wire.Shard
	// Seeded says that the shard was told of others, and so founds no cluster by itself.
	Seeded           bool
	Expect, Replicas int
	Quota            *quota.Quota
	// Restores returns the jobs that the shard has yet to restore.
	Restores func() []string
	// Spawn runs a copy until stop, which closes it. Messages that come later go to replica.Discard.
	Spawn func(func(world.Post) *replica.Copy) (post world.Post, stop func())
	// Announce has gossip show the shard's standing.
	Announce func(cluster string, formed, orphan bool)
	// Fail ends the shard.
	Fail func(error)
	// Retire ends a shard that has drained at another node's request. Without it, such requests are refused.
	Retire func()
}

// Messages for Receive, beside calls.
type (
	// Members says that gossip has news.
	Members struct{}
	// Caller says that a node has opened or lost its link to this shard.
	Caller struct {
		Node        string
		Up, Goodbye bool
	}
	// Drain asks the shard to hand everything over and leave. Done must not block. A nil Done takes that back.
	Drain struct{ Done func(error) }
)

// Host is a shard. Send, Cluster and Known are safe for concurrent use; the rest is for one goroutine at a time.
type Host struct {
	Config
	post    world.Post
	cluster atomic.Value // a string
	known   atomic.Pointer[wire.Council]
	callers map[string]bool
	ticks   int

	standing
	*stay // nil while the shard has no cluster

	routes sync.RWMutex
	copies map[uint64]*hosted
}

// New returns a host that post leads back to.
func New(config Config, post world.Post) *Host {
	h := &Host{Config: config, post: post, callers: map[string]bool{}, copies: map[uint64]*hosted{}}
	h.cluster.Store("")
	h.Node.After(world.Tick, func() { post(h.tick) })
	return h
}

// Cluster returns the one that the shard is in or is joining, or "".
func (h *Host) Cluster() string { return h.cluster.Load().(string) }

// Known returns who runs that cluster's coordinator, or nil.
func (h *Host) Known() *wire.Council { return h.known.Load() }

// Council returns the shard's part in the coordinator, or nil.
func (h *Host) Council() *council.Council {
	if h.stay == nil {
		return nil
	}
	return h.council
}

// Send implements link.Target. A call for a partition goes there on its sender's goroutine.
func (h *Host) Send(call *link.Call) {
	switch call.Request.Op {
	case wire.Op_OP_CONTROL, wire.Op_OP_COUNCIL, wire.Op_OP_TELL, wire.Op_OP_PING, wire.Op_OP_RAFT, wire.Op_OP_DRAIN:
		h.post(call)
	default:
		call.Body = call.Body.Readable() // a call from this process may have been made for a socket
		h.routes.RLock()
		c := h.copies[call.Request.Partition]
		h.routes.RUnlock()
		if c == nil {
			replica.Discard(call)
		} else {
			c.post(call)
		}
	}
}

// Conn implements link.Target.
func (*Host) Conn() *link.Conn { return nil }

// Receive takes the messages above, calls, and what the host has posted.
func (h *Host) Receive(message any) {
	switch m := message.(type) {
	case Members:
		h.seek()
	case Caller:
		if h.callers[m.Node] = true; !m.Up {
			delete(h.callers, m.Node)
			h.withdrawDrain(m.Node)
		}
		if h.stay != nil {
			h.council.Caller(m.Node, m.Goodbye)
		}
	case Drain:
		if m.Done == nil {
			h.withdrawDrain(h.Self.Name)
		} else {
			h.drain(h.Self.Name, m.Done)
		}
	case *link.Call:
		h.serve(m)
	case func():
		m()
	}
}

// tick asks for the next only when it is done, so that a busy shard never sees many at once.
func (h *Host) tick() {
	if h.closed {
		return
	}
	if h.ticks++; h.stay != nil {
		h.council.Tick()
		h.client.Consult(h.council.Ballot())
		h.answerPings(func(p ping) bool { return p.due <= h.ticks })
		if h.ticks%pollTicks == 0 {
			h.answerPolls()
		}
		h.checkCluster()
	}
	h.seek()
	h.Node.After(world.Tick, func() { h.post(h.tick) })
}

// ping is the leader's call, and the tick at which it is answered.
type ping struct {
	*link.Call
	due int
}

func (h *Host) serve(call *link.Call) {
	r := &call.Request
	byCluster := r.Op == wire.Op_OP_CONTROL || r.Op == wire.Op_OP_COUNCIL
	if h.stay == nil || byCluster && r.Cluster != h.self.Cluster || !byCluster && r.Member != h.self.Id {
		call.Finish(protocol.Errorf(protocol.ErrGone, "%v", protocol.LostShard(h.Self, "it has left the cluster")))
		return
	}
	switch r.Op {
	case wire.Op_OP_COUNCIL:
		if council.Newer(h.Known(), r.Council) {
			call.Reply.Council = h.Known()
			call.Finish(nil)
		} else {
			h.polls = append(h.polls, call)
		}
	case wire.Op_OP_PING:
		h.council.Heard(r.Council)
		h.learn(r.Council)
		h.answerPings(func(p ping) bool { return p.From == call.From })
		h.pings = append(h.pings, ping{call, h.ticks + int(min(r.Cursor, pollTicks))})
	case wire.Op_OP_DRAIN:
		h.serveDrain(call)
	case wire.Op_OP_TELL:
		call.Finish(h.follow(r.Tell))
	default:
		h.council.Serve(call)
	}
}

func (h *Host) learn(c *wire.Council) {
	if council.Newer(c, h.Known()) {
		h.known.Store(c)
		h.client.Learn(c)
		h.answerPolls()
		h.announce()
	}
}

func (h *Host) answerPolls() {
	polls := h.polls
	h.polls = nil
	for _, call := range polls {
		call.Reply.Council = h.Known()
		call.Finish(nil)
	}
}

func (h *Host) answerPings(due func(ping) bool) {
	h.pings = slices.DeleteFunc(h.pings, func(p ping) bool {
		if !due(p) {
			return false
		}
		p.Finish(nil)
		return true
	})
}

// Close frees the partitions, and turns away the calls in hand.
func (h *Host) Close() {
	h.closed = true
	h.endProbe()
	h.leave()
}
