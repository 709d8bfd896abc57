package council

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/internal/world"
)

// Client is a link.Target that leads to one cluster's coordinator, whichever shard runs it.
// It sends a request again to each new leader, until the coordinator answers or is lost.
type Client struct {
	node    world.Node
	cluster string
	down    func(id uint64)

	mu       sync.Mutex
	council  *wire.Council
	ballot   Ballot
	requests []*request
	polls    map[string]*poll // by the shard's name
	uneasy   int              // ticks left of troubleTicks
	troubled int              // for how many ticks
	lost     error
	probing  bool
	closed   bool
}

type request struct {
	*link.Call
	attempt *attempt // nil while it waits for a leader
}

// poll is the question to one shard of who leads.
type poll struct {
	shard   *wire.Shard
	waiting bool
	failure error
}

// NewClient finds a cluster through gossip. down, which may be nil, hears of each voter whose port is closed.
func NewClient(node world.Node, cluster string, down func(id uint64)) *Client {
	c := &Client{node: node, cluster: cluster, down: down, polls: map[string]*poll{}}
	c.change(func() []func() { return c.ask(nil) })
	node.After(world.Tick, c.tick)
	return c
}

// change runs edit under the lock, and what that returns without it, since a call may finish as it is sent.
func (c *Client) change(edit func() []func()) {
	c.mu.Lock()
	effects := edit()
	c.mu.Unlock()
	for _, effect := range effects {
		effect()
	}
}

// Send implements link.Target.
func (c *Client) Send(call *link.Call) {
	c.change(func() []func() {
		c.requests = append(c.requests, &request{Call: call})
		return c.dispatch(nil)
	})
}

// Conn implements link.Target.
func (*Client) Conn() *link.Conn { return nil }

// Probe has done hear whether the coordinator answers.
func (c *Client) Probe(done func(error)) {
	c.Send(&link.Call{Request: wire.Request{Control: c.report()}, Done: func(call *link.Call) { done(call.Err()) }})
}

func (c *Client) report() *wire.Control {
	return &wire.Control{Session: c.node.Random() | 1, Command: &wire.Control_Plain{Plain: wire.Plain_PLAIN_REPORT}}
}

// Council returns the newest that the client has heard of, or nil.
func (c *Client) Council() *wire.Council {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.council
}

// Lost returns why calls fail, or nil. It is nil again if the coordinator comes back.
func (c *Client) Lost() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lost
}

// Close fails the calls, now and later.
func (c *Client) Close() {
	c.change(func() []func() {
		c.closed, c.lost = true, protocol.ErrStopped
		return c.dispatch(nil)
	})
}

// Learn takes a council, if it is newer.
func (c *Client) Learn(council *wire.Council) { c.change(func() []func() { return c.learn(council) }) }

// Newer reports whether a council, which may be nil, has replaced another.
func Newer(a, b *wire.Council) bool {
	return cmp.Or(cmp.Compare(a.GetTerm(), b.GetTerm()), cmp.Compare(a.GetIndex(), b.GetIndex())) > 0
}

func (c *Client) learn(council *wire.Council) []func() {
	if c.closed || !Newer(council, c.council) {
		return nil
	}
	if council.Term != c.council.GetTerm() {
		for _, r := range c.requests {
			r.attempt = nil
		}
	}
	c.council, c.uneasy, c.troubled, c.lost = council, 0, 0, nil
	return c.dispatch(c.pollVoters())
}

func (c *Client) leader() *wire.Shard {
	if at := slices.IndexFunc(c.council.GetVoters(), hasID(c.council.GetLeader())); at >= 0 {
		return c.council.Voters[at]
	}
	return nil
}

// dispatch adds the sending, or the failing, of the requests that wait.
func (c *Client) dispatch(effects []func()) []func() {
	if lost := c.lost; lost != nil {
		for _, r := range c.requests {
			effects = append(effects, func() { r.Finish(lost) })
		}
		c.requests = nil
	}
	leader := c.leader()
	for _, r := range c.requests {
		if r.attempt != nil || leader == nil {
			continue
		}
		r.attempt = c.attempt(leader, r.Request.Control, r.Body, func(call *link.Call) []func() { return c.answered(r, call) })
		effects = append(effects, r.attempt.send)
	}
	return effects
}

// attempt is one try of a request at one leader.
type attempt struct {
	link.Call
	send func()
}

func (c *Client) attempt(leader *wire.Shard, control *wire.Control, body *link.Buffer, done func(*link.Call) []func()) *attempt {
	a := &attempt{Call: link.Call{
		Request: wire.Request{Op: wire.Op_OP_CONTROL, Cluster: c.cluster, Control: control},
		Body:    body, Priority: link.Control, From: c.node.Name(),
		Done: func(call *link.Call) { c.change(func() []func() { return done(call) }) },
	}}
	a.send = func() { c.node.Shard(leader).Send(&a.Call) }
	return a
}

func (c *Client) answered(r *request, attempt *link.Call) []func() {
	at := slices.Index(c.requests, r)
	switch {
	case at < 0:
	case attempt.Reply.Outcome != nil: // from any leader, since it was committed
		c.requests, c.uneasy = slices.Delete(c.requests, at, at+1), 0
		r.Reply.Outcome, r.Answer = attempt.Reply.Outcome, attempt.Answer
		return []func(){func() { r.Finish(attempt.Err()) }}
	case r.attempt != nil && &r.attempt.Call == attempt:
		r.attempt, c.uneasy = nil, troubleTicks
	}
	return nil
}

func (c *Client) pollVoters() (effects []func()) {
	for _, side := range c.sides() {
		for _, voter := range side {
			effects = c.poll(effects, voter)
		}
	}
	return effects
}

func (c *Client) poll(effects []func(), shard *wire.Shard) []func() {
	p := c.polls[shard.Name]
	if p == nil {
		p = new(poll)
		c.polls[shard.Name] = p
	}
	if p.shard = shard; p.waiting {
		return effects
	}
	p.waiting = true
	call := &link.Call{
		Request: wire.Request{Op: wire.Op_OP_COUNCIL, Cluster: c.cluster}, Priority: link.Control,
		Done: func(call *link.Call) { c.change(func() []func() { return c.polled(p, call) }) },
	}
	if c.council != nil {
		call.Request.Council = &wire.Council{Term: c.council.Term, Index: c.council.Index}
	}
	return append(effects, func() { c.node.Shard(shard).Send(call) })
}

func (c *Client) polled(p *poll, call *link.Call) []func() {
	if p.waiting, p.failure = false, call.Err(); p.failure == nil {
		return c.learn(call.Reply.Council)
	}
	if id := p.shard.Id; c.down != nil && id != 0 && (errors.Is(p.failure, protocol.ErrClosed) || errors.Is(p.failure, protocol.ErrGone)) {
		return []func(){func() { c.down(id) }}
	}
	return nil
}
