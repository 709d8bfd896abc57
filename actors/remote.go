package actors

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

const (
	// shardID is the id of the process that takes a shard's calls, on whichever node.
	shardID = "shard"
	// For so long after a line has failed, calls get its error instead of another try.
	redialAfter = 50 * time.Millisecond
	forGood     = math.MaxInt64
	// A connection that has missed more heartbeats than this is out of reach.
	reachableBeats = 2
)

// target sends calls to a PID, so that a shard in this process and one elsewhere look alike.
type target struct {
	link.Target // what stands behind the PID
	root        *actor.RootContext
	pid         *actor.PID
}

func (t target) Send(call *link.Call) { t.root.Send(t.pid, call) }

// callProcess is an actor.Process that only takes calls.
type callProcess struct{ link.Target }

func (p callProcess) SendUserMessage(_ *actor.PID, message any) { p.Send(message.(*link.Call)) }
func (callProcess) SendSystemMessage(*actor.PID, any)           {}
func (callProcess) Stop(*actor.PID)                             {}

// remote is the way to another node's shard. It outlives lines and their
// peer actors, since a PID caches its process for ever.
type remote struct {
	node    *node
	target  target
	shard   atomic.Pointer[wire.Shard] // as last named: it may change its cluster
	line    atomic.Pointer[line]
	running sync.Mutex // held from dialling until the connection ends
}

// line is the calls to a shard, until they fail.
type line struct {
	link.Line
	retryAt atomic.Int64 // on the node's clock, or 0 unless it has failed
}

func (l *line) end(cause error, retryAt time.Duration) {
	l.retryAt.Store(int64(retryAt))
	l.Fail(cause)
}

func (r *remote) Send(call *link.Call) {
	n := r.node
	for {
		l := r.line.Load()
		if l != nil {
			if at := time.Duration(l.retryAt.Load()); at == 0 || n.Clock() < at {
				l.Send(call)
				return
			}
		}
		if next := new(line); r.line.CompareAndSwap(l, next) {
			n.spawnLater(actor.PropsFromProducer(func() actor.Actor { return &peerActor{node: n, remote: r, line: next} }), restart)
		}
	}
}

func (r *remote) Conn() *link.Conn {
	if l := r.line.Load(); l != nil {
		return l.Conn()
	}
	return nil
}

func (n *node) Shard(shard *wire.Shard) link.Target {
	if shard.Name == n.name {
		return n.local
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	r := n.remotes[shard.Name]
	if r == nil {
		r = &remote{node: n}
		r.target, n.remotes[shard.Name] = target{r, n.system.Root, actor.NewPID(shard.Name, shardID)}, r
	}
	r.shard.Store(shard)
	return r.target
}

// lineTo returns the latest line to a node, or nil.
func (n *node) lineTo(name string) *line {
	n.mu.Lock()
	defer n.mu.Unlock()
	if r := n.remotes[name]; r != nil {
		return r.line.Load()
	}
	return nil
}

func (n *node) Reachable(shard *wire.Shard) bool {
	l := n.lineTo(shard.Name)
	if l == nil {
		return shard.Name == n.name
	}
	conn := l.Conn()
	return conn != nil && conn.Silence() <= max(reachableBeats*n.dialer.Beat, time.Second)
}

func (n *node) Recall(shard *wire.Shard) {
	if l := n.lineTo(shard.Name); l != nil && l.Err() == nil {
		l.end(protocol.Errorf(protocol.ErrElsewhere, "%v", protocol.LostShard(shard, "it is out of the cluster")), n.Clock())
	}
}

func (n *node) resolve(pid *actor.PID) (actor.Process, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	r := n.remotes[pid.Address]
	return callProcess{r}, r != nil
}
