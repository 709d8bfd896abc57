package routing

import (
	"slices"
	"sync/atomic"

	"github.com/braid-ml/braid/internal/link"
)

// Route leads to one partition, wherever its primary is.
type Route struct {
	Partition uint64
	hop       atomic.Pointer[hop]
	detour    func(*link.Call) bool
}

type hop struct {
	link.Target
	epoch, shard uint64
}

// For returns the target to send a call to, and sees that the call follows the partition if it has moved.
func (r *Route) For(call *link.Call) link.Target {
	call.Detour, call.Attempt = r.detour, 0
	return r.hop.Load().Target
}

// Conn returns the connection to the primary, or nil.
func (r *Route) Conn() *link.Conn { return r.hop.Load().Conn() }

// Group is the routes of one variable.
type Group struct {
	Routes []*Route
	router *Router
	cached atomic.Pointer[targets]
}

type targets struct {
	moves uint64
	list  []link.Target
}

// Shards returns the targets of the routes, each once. Nobody may change the list.
func (g *Group) Shards() []link.Target {
	now := g.router.moves.Load()
	if t := g.cached.Load(); t != nil && t.moves == now {
		return t.list
	}
	t := &targets{moves: now}
	var seen []uint64
	for _, r := range g.Routes {
		if h := r.hop.Load(); !slices.Contains(seen, h.shard) {
			seen, t.list = append(seen, h.shard), append(t.list, h.Target)
		}
	}
	g.cached.Store(t)
	return t.list
}
