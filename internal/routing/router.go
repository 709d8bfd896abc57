package routing

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/internal/world"
)

// A call that was turned away is tried again after a quarter of the time that it has waited, within these bounds.
const minRetry, maxRetry = 5 * time.Millisecond, 250 * time.Millisecond

// recallAgain is far longer than a goroutine takes from reading a route to sending on it.
const recallAgain = time.Second

// Router holds the routes of one session. It is safe for concurrent use.
type Router struct {
	node  world.Node
	moves atomic.Uint64 // counts changes to routes, so that a group can tell cheaply that it has had none

	mu      sync.Mutex
	version uint64
	routes  map[uint64]*Route
	shards  map[uint64]*wire.Shard // that routes have led to, and that are still in the cluster
	parked  []parked
	armed   bool
	clock   time.Duration // runs only while calls are parked
	closed  error
}

type parked struct {
	route *Route
	call  *link.Call
}

// New returns a router without routes.
func New(node world.Node) *Router {
	return &Router{node: node, routes: map[uint64]*Route{}, shards: map[uint64]*wire.Shard{}, clock: 1}
}

// Follow takes the seats in an answer of the coordinator. Answers may come in any order.
func (r *Router) Follow(outcome *wire.Outcome) {
	members := map[uint64]*wire.Shard{}
	for _, shard := range outcome.GetShards() {
		members[shard.Id] = shard
	}
	var left []*wire.Shard
	r.mu.Lock()
	for _, seat := range outcome.GetSeats() {
		if len(seat.Holders) > 0 && members[seat.Holders[0]] != nil {
			r.lead(seat, members[seat.Holders[0]])
		}
	}
	if outcome.GetVersion() >= r.version {
		r.version = outcome.GetVersion()
		for _, id := range slices.Sorted(maps.Keys(r.shards)) {
			if members[id] == nil {
				left = append(left, r.shards[id])
				delete(r.shards, id)
			}
		}
	}
	r.mu.Unlock()
	for _, shard := range left { // one that fell silent would keep its calls for ever
		r.node.Recall(shard)
		r.node.After(recallAgain, func() { r.recallStragglers(shard) })
	}
	r.retry(0)
}

// recallStragglers is for calls that had read their route, and were not yet sent, when a shard left.
func (r *Router) recallStragglers(shard *wire.Shard) {
	r.mu.Lock()
	back := slices.ContainsFunc(slices.Collect(maps.Values(r.shards)), func(s *wire.Shard) bool { return s.Name == shard.Name })
	r.mu.Unlock()
	if !back {
		r.node.Recall(shard)
	}
}

func (r *Router) lead(seat *wire.Seat, primary *wire.Shard) {
	route := r.routes[seat.Partition]
	if route == nil {
		route = &Route{Partition: seat.Partition}
		route.detour = func(call *link.Call) bool { return r.park(route, call) }
		r.routes[seat.Partition] = route
	}
	if old := route.hop.Load(); old == nil || old.epoch < seat.Epoch {
		route.hop.Store(&hop{r.node.Shard(primary), seat.Epoch, primary.Id})
		r.shards[primary.Id] = primary
		r.moves.Add(1)
	}
}

// Routes returns those of a variable whose seats were given to Follow, or an error.
func (r *Router) Routes(p *wire.Placement) (*Group, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	g := &Group{Routes: make([]*Route, p.Partitions), router: r}
	for i := range g.Routes {
		if g.Routes[i] = r.routes[p.First+uint64(i)]; g.Routes[i] == nil {
			return nil, protocol.Errorf(protocol.ErrInternal, "the coordinator named no shard for a part of %q", p.Variable.GetName())
		}
	}
	return g, nil
}

// park keeps a call that may yet succeed, and reports whether it did.
func (r *Router) park(route *Route, call *link.Call) bool {
	err := call.Err()
	if !protocol.Passing(err) {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if call.Attempt == 0 {
		call.Attempt = uint64(r.clock)
	}
	waited := r.clock - time.Duration(call.Attempt)
	switch {
	case r.closed != nil:
		call.Reply.Failure = protocol.Failure(r.closed)
		return false
	case waited >= r.node.Timeout():
		call.Reply.Failure = protocol.Failure(protocol.Errorf(protocol.ErrShardLost, "%v, and no other has taken its place in %v", err, r.node.Timeout()))
		return false
	}
	if r.parked = append(r.parked, parked{route, call}); !r.armed {
		r.armed = true
		pause := min(max(waited/4, minRetry), maxRetry)
		r.node.After(pause, func() { r.retry(pause) })
	}
	return true
}

// retry sends the parked calls again. The timer says how long it has paused.
func (r *Router) retry(paused time.Duration) {
	r.mu.Lock()
	calls, closed := r.parked, r.closed
	r.parked, r.clock, r.armed = nil, r.clock+paused, r.armed && paused == 0
	r.mu.Unlock()
	for _, p := range calls {
		if p.call.Again(); closed != nil {
			p.call.Finish(closed)
			continue
		}
		p.call.Resent++
		p.route.hop.Load().Send(p.call)
	}
}

// Close fails the calls that wait for a new primary, now and later.
func (r *Router) Close(cause error) {
	r.mu.Lock()
	r.closed = cause
	r.mu.Unlock()
	r.retry(0)
}
