package actors

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
)

// maxDial bounds one try, since TCP backs off for longer than a split may take to heal.
const maxDial = 5 * time.Second

// peerActor dials one shard, again and again, until its line fails.
type peerActor struct {
	node   *node
	remote *remote
	line   *line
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
		p.line.Fail(protocol.ErrStopped)
	case *attemptEnded:
		if m.by == p && p.ctx.Err() == nil {
			p.ended(c, m)
		}
	}
}

func (p *peerActor) ended(c actor.Context, m *attemptEnded) {
	n, shard := p.node, p.remote.shard.Load()
	if m.worked {
		p.down = 0
	}
	p.down += m.silent
	n.config.Log.Debug("link down", "shard", shard.Name, "cause", m.cause)
	kind, why, retryAt := protocol.ErrGone, m.cause.Error(), n.Clock()+redialAfter
	switch refused := errors.Is(m.cause, syscall.ECONNREFUSED); {
	case p.line.Err() != nil: // it was recalled
		c.Stop(c.Self())
		return
	case errors.Is(m.cause, link.ErrGoodbye):
		retryAt = forGood
	case errors.Is(m.cause, link.ErrReplaced):
	case errors.Is(m.cause, link.ErrRefused):
		kind = protocol.ErrUnreachable
	case refused && !n.view.Has(shard.Name):
		// Gossip alone would mistake a pause for a death, and a refusal alone a proxy's restart.
		why = "it has died"
	case refused:
		kind, why = protocol.ErrClosed, "its port is closed"
	case p.down >= n.config.Timeout:
		kind, why = protocol.ErrShardLost, "no answer for "+n.config.Timeout.String()+" ("+why+")"
	default:
		p.attempt(c.Self(), min(p.down/4+time.Millisecond, 250*time.Millisecond))
		return
	}
	p.line.end(protocol.Errorf(kind, "%v", protocol.LostShard(shard, why)), retryAt)
	c.Stop(c.Self())
}

// attempt dials after a pause, and runs the connection, off the actor's goroutine.
func (p *peerActor) attempt(self *actor.PID, pause time.Duration) {
	n := p.node
	// Short tries mean that a pause of this process costs the shard only one.
	limit := max(min(n.config.Timeout/4, n.config.Timeout-p.down, maxDial), time.Millisecond)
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
		conn, err := n.dialer.Dial(ctx, p.remote.shard.Load())
		cancel()
		end := &attemptEnded{by: p, cause: err, silent: pause + min(time.Since(began), limit)}
		if err == nil {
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
	return p.line.Run(p.node.ctx, conn)
}
