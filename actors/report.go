package actors

import (
	"context"
	"maps"
	"net"
	"slices"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/session"
	"github.com/braid-ml/braid/internal/status"
	"github.com/braid-ml/braid/internal/wire"
)

// settle tells the node's reporter, if it has one, where it is.
func (n *node) settle() {
	if n.config.Reporter == nil {
		return
	}
	place := status.Place{Name: n.name, Job: n.config.Job, View: &n.view, Dialer: n.dialer, Cluster: func(ctx context.Context) (*wire.Status, error) {
		coordinator, err := n.Coordinator(ctx)
		if err != nil {
			return nil, err
		}
		return session.Survey(ctx, session.Config{Node: n, Coordinator: coordinator})
	}}
	if n.host != nil {
		place.Holdings = n.host.holdings
	}
	n.config.Reporter.Settle(place)
}

// acceptReports takes the links to a node that is no shard, which has nothing else to give.
func (n *node) acceptReports(c net.Conn, read []byte) {
	acceptor := link.Acceptor{Node: n.name, Keys: n.dialer.Keys, Pipes: func(pipe *link.Pipe) {
		defer pipe.Close()
		n.config.Reporter.Serve(n.ctx, pipe)
	}}
	if _, err := acceptor.TCP(n.ctx, c, read); err != nil {
		n.config.Log.Debug("refused a link", "cause", err)
	}
}

// await receives from c, unless ctx or the node ends first.
func await[T any](ctx context.Context, n *node, c <-chan T) (v T, err error) {
	select {
	case v = <-c:
		return v, nil
	case <-ctx.Done():
		return v, ctx.Err()
	case <-n.ctx.Done():
		return v, context.Cause(n.ctx)
	}
}

func (h *hostActor) isReady(ctx context.Context) bool {
	answer := make(chan bool, 1)
	h.post(func() { answer <- h.Ready() })
	ready, _ := await(ctx, h.node, answer)
	return ready
}

func (h *hostActor) holdings(ctx context.Context) (*status.Holdings, error) {
	var parts <-chan status.Fill
	answer := make(chan *status.Holdings, 1)
	h.post(func() {
		var held *status.Holdings
		held, parts = h.Holdings()
		answer <- held
	})
	held, err := await(ctx, h.node, answer)
	if err != nil {
		return nil, err
	}
	tables := map[[2]string]status.Fill{}
	for range cap(parts) {
		f, err := await(ctx, h.node, parts)
		if err != nil {
			return nil, err
		}
		key := [2]string{f.Job, f.Table}
		sum := tables[key]
		f.Rows, f.Room, f.Bytes = f.Rows+sum.Rows, f.Room+sum.Room, f.Bytes+sum.Bytes
		tables[key] = f
	}
	held.Tables = slices.Collect(maps.Values(tables))
	return held, nil
}
