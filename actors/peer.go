package actors

import (
	"context"
	"errors"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// shardID is the id of the process that takes a shard's calls, on whichever node.
const shardID = "shard"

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

// remote is the link to another node's shard. It outlives connections and its
// peer actor's restarts, since a PID caches its process for ever.
type remote struct {
	link.Line
	shard   *wire.Shard
	running sync.Mutex // held from dialling until the connection ends

	watchers []*actor.PID // guarded by the node's lock
}

// What a peer tells its watchers.
type (
	linkChanged struct {
		node string
		up   bool
	}
	nodeLost struct {
		node  string
		cause error
	}
)

func (n *node) Shard(shard *wire.Shard) link.Target { return n.watch(shard, nil) }

// watch is Shard, and has the news of the link sent to watcher, unless that is nil.
func (n *node) watch(shard *wire.Shard, watcher *actor.PID) link.Target {
	pid := actor.NewPID(shard.Name, shardID)
	if shard.Name == n.name {
		return target{n.host, n.system.Root, pid}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	r := n.remotes[shard.Name]
	if r == nil || r.Err() != nil && watcher != nil {
		r = &remote{shard: shard}
		n.remotes[shard.Name] = r
		n.spawnLater(actor.PropsFromProducer(func() actor.Actor { return &peerActor{node: n, remote: r} }), restart)
	}
	if watcher != nil && !slices.ContainsFunc(r.watchers, watcher.Equal) {
		r.watchers = append(r.watchers, watcher)
	}
	return target{r, n.system.Root, pid}
}

func (n *node) lost(name string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.remotes[name] != nil && n.remotes[name].Err() != nil
}

func (n *node) resolve(pid *actor.PID) (actor.Process, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	r := n.remotes[pid.Address]
	return callProcess{r}, r != nil
}

// peerActor dials one shard, again and again, until it is known to be gone.
type peerActor struct {
	node   *node
	remote *remote
	ctx    context.Context
	cancel context.CancelFunc
	down   time.Duration // since the shard was last heard
}

// attemptEnded is the end of a connection, or of a try at one.
type attemptEnded struct {
	by     *peerActor
	cause  error
	worked bool
	silent time.Duration // how much of the attempt passed without a word from the shard
}

func (p *peerActor) Receive(c actor.Context) {
	switch m := c.Message().(type) {
	case *actor.Started:
		p.ctx, p.cancel = context.WithCancel(p.node.ctx)
		p.attempt(c.Self(), 0)
	case *actor.Restarting:
		p.cancel()
	case *actor.Stopping:
		p.cancel()
		p.remote.Fail(protocol.ErrStopped)
	case *attemptEnded:
		if m.by == p && p.ctx.Err() == nil {
			p.ended(c, m)
		}
	}
}

func (p *peerActor) ended(c actor.Context, m *attemptEnded) {
	n, shard := p.node, p.remote.shard
	if m.worked {
		p.down = 0
	}
	p.down += m.silent
	n.config.Log.Debug("link down", "shard", shard.Name, "cause", m.cause)
	kind, why := protocol.ErrShardLost, m.cause.Error()
	switch {
	case errors.Is(m.cause, link.ErrGoodbye), errors.Is(m.cause, link.ErrReplaced):
	case errors.Is(m.cause, link.ErrRefused):
		kind = protocol.ErrUnreachable
	case errors.Is(m.cause, syscall.ECONNREFUSED) && !n.view.Has(shard.Name):
		// Gossip alone would mistake a pause for a death, and a refusal alone a proxy's restart.
		why = "it has died"
	case p.down >= n.config.Timeout:
		why = "no answer for " + n.config.Timeout.String() + " (" + why + ")"
	default:
		p.tell(linkChanged{shard.Name, false})
		p.attempt(c.Self(), min(p.down/4+time.Millisecond, 250*time.Millisecond))
		return
	}
	cause := protocol.Errorf(kind, "shard %s at %s is lost: %s", shard.Name, shard.Addr, why)
	p.remote.Fail(cause)
	p.tell(nodeLost{shard.Name, cause})
	c.Stop(c.Self())
}

func (p *peerActor) tell(news any) {
	p.node.mu.Lock()
	defer p.node.mu.Unlock()
	for _, watcher := range p.remote.watchers {
		p.node.system.Root.Send(watcher, news)
	}
}

// attempt dials after a pause, and runs the connection, off the actor's goroutine.
func (p *peerActor) attempt(self *actor.PID, pause time.Duration) {
	n := p.node
	// Short tries mean that a pause of this process costs the shard only one.
	limit := max(min(n.config.Timeout/4, n.config.Timeout-p.down), time.Millisecond)
	n.background.Go(func() {
		p.remote.running.Lock()
		defer p.remote.running.Unlock()
		select {
		case <-time.After(pause):
		case <-p.ctx.Done():
			return
		}
		began := time.Now()
		ctx, cancel := context.WithTimeout(p.ctx, limit)
		conn, err := n.dialer.Dial(ctx, p.remote.shard)
		cancel()
		end := &attemptEnded{by: p, cause: err, silent: pause + min(time.Since(began), limit)}
		if err == nil {
			p.tell(linkChanged{conn.Node, true})
			end.cause = p.run(conn)
			if end.worked = conn.Worked(); end.worked {
				end.silent = 0
			}
			end.silent += conn.Silence()
		}
		n.system.Root.Send(self, end)
	})
}

func (p *peerActor) run(conn *link.Conn) error {
	// A restart drops the connection. The node's end says goodbye on it instead.
	defer context.AfterFunc(p.ctx, func() {
		if p.node.ctx.Err() == nil {
			conn.Drop(context.Canceled)
		}
	})()
	return p.remote.Run(p.node.ctx, conn)
}
