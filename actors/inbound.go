package actors

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/braid-ml/braid/internal/host"
	"github.com/braid-ml/braid/internal/link"
)

// inbound is the connections that other nodes have opened to a shard, one for each.
type inbound struct {
	mu    sync.Mutex
	conns map[string]*inboundConn
}

type inboundConn struct {
	*link.Conn
	ended chan struct{}
}

func (h *hostActor) acceptor() link.Acceptor {
	<-h.ready
	return link.Acceptor{Node: h.node.name, Cluster: h.Cluster, Serve: h.Send, Pipes: h.pipe, Keys: h.node.dialer.Keys}
}

// pipe serves one who asks for a report, or else a rank of a collective group.
func (h *hostActor) pipe(pipe *link.Pipe) {
	if h.node.config.Reporter.Serve(h.node.ctx, pipe) {
		return
	}
	err := h.summer.Serve(h.node.ctx, pipe)
	h.node.config.Log.Debug("stopped summing for a rank", "rank", pipe.Node, "cause", err)
}

func (h *hostActor) acceptTCP(c net.Conn, read []byte) {
	h.serve(h.acceptor().TCP(h.node.ctx, c, read))
}

func (h *hostActor) listenShared() {
	n := h.node
	if n.dialer.TCPOnly {
		return
	}
	listener, err := link.ListenShared(n.name)
	if err != nil {
		n.config.Log.Debug("no shared-memory link; trainers on this host will use TCP", "cause", err)
		return
	}
	context.AfterFunc(n.ctx, func() { listener.Close() })
	n.background.Go(func() {
		link.Accept(listener, &n.background, func(c net.Conn) { h.serve(h.acceptor().Shared(n.ctx, c)) })
	})
}

// serve runs a connection once its node's previous one has ended, so that no
// stale copy of a call can arrive after its repeat.
func (h *hostActor) serve(conn *link.Conn, err error) {
	n := h.node
	if err != nil {
		n.config.Log.Debug("refused a link", "cause", err)
	}
	if conn == nil {
		return
	}
	current := &inboundConn{conn, make(chan struct{})}
	defer close(current.ended)
	if previous := h.inbound.swap(current); previous != nil {
		previous.Drop(errors.New("the node dialled again"))
		<-previous.ended
	}
	h.post(host.Caller{Node: conn.Node, Up: true})
	cause := conn.Run(n.ctx)
	h.post(host.Caller{Node: conn.Node, Goodbye: errors.Is(cause, link.ErrGoodbye)})
	h.inbound.forget(current)
}

func (in *inbound) swap(c *inboundConn) *inboundConn {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.conns == nil {
		in.conns = map[string]*inboundConn{}
	}
	previous := in.conns[c.Node]
	in.conns[c.Node] = c
	return previous
}

func (in *inbound) forget(c *inboundConn) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.conns[c.Node] == c {
		delete(in.conns, c.Node)
	}
}
