package council

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/internal/world"
)

// In ticks.
const (
	// A client is troubled for so long after it was turned away.
	troubleTicks = 10
	// While troubled, it asks another shard at every askTicks, and says so after logFirst and at every logEvery.
	askTicks, logFirst, logEvery = 2, 50, 150
)

// Client is a link.Target that leads to one cluster's coordinator, whichever shard runs it.
// It sends a request again to each new leader, until the coordinator answers or is lost.
type Client struct {
	node    world.Node
	cluster string
	down    func(id uint64)

	mu       sync.Mutex
	council  *wire.Council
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
	for _, voter := range c.council.GetVoters() {
		effects = c.poll(effects, voter)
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

// others returns the shards that gossip shows in the cluster, and that are not known to be gone.
func (c *Client) others() []membership.Member {
	return c.node.View().Select(func(m membership.Member) bool {
		return m.Cluster == c.cluster && !c.gone(m.Name) && !slices.ContainsFunc(c.council.GetVoters(), func(s *wire.Shard) bool { return s.Name == m.Name })
	})
}

// ask adds a poll of any other shard, since all the voters that the client knows may have been replaced.
func (c *Client) ask(effects []func()) []func() {
	if others := c.others(); len(others) > 0 {
		return c.poll(effects, others[c.node.Random()%uint64(len(others))].Endpoint())
	}
	return effects
}

// gone reports whether the last word of a shard, which no live connection has outdated, is that it cannot be used.
func (c *Client) gone(name string) bool {
	p := c.polls[name]
	return p != nil && (errors.Is(p.failure, protocol.ErrGone) || errors.Is(p.failure, protocol.ErrUnreachable)) && (!p.waiting || !c.node.Reachable(p.shard))
}

func (c *Client) tick() {
	c.change(func() []func() {
		if c.closed {
			return nil
		}
		effects := c.check([]func(){func() { c.node.After(world.Tick, c.tick) }})
		return c.dispatch(append(effects, c.pollVoters()...))
	})
}

// check keeps count of how long the coordinator has not been there.
func (c *Client) check(effects []func()) []func() {
	leader := c.leader()
	if c.uneasy = max(0, c.uneasy-1); c.lost == nil && leader != nil && c.uneasy == 0 && c.node.Reachable(leader) && !c.gone(leader.Name) {
		c.troubled = 0
		return effects
	}
	if c.troubled++; c.lost == nil {
		c.lost = c.verdict()
	}
	if c.troubled%logEvery == logFirst && leader != nil {
		c.node.Log().Warn(`waiting for a majority of the coordinator's voters; if they are gone for good, start a cluster with "braid shard --restore"`, "voters", c.voters())
	}
	if c.troubled%askTicks != 0 {
		return effects
	}
	if c.lost != nil && leader != nil && !c.probing { // only an answer shows that the same leader is back
		c.probing = true
		effects = append(effects, c.attempt(leader, c.report(), nil, func(attempt *link.Call) []func() {
			if c.probing = false; attempt.Reply.Outcome != nil && !c.closed {
				c.lost, c.troubled = nil, 0
			}
			return nil
		}).send)
	}
	return c.ask(effects)
}

// verdict returns why the coordinator is lost, or nil while it may yet answer.
func (c *Client) verdict() error {
	var gone []error
	for _, voter := range c.council.GetVoters() {
		if c.gone(voter.Name) {
			gone = append(gone, c.polls[voter.Name].failure)
		}
	}
	if c.council == nil {
		for _, m := range c.node.View().Select(func(m membership.Member) bool { return c.gone(m.Name) }) {
			gone = append(gone, c.polls[m.Name].failure)
		}
	}
	// Any shard that is left gets a moment to say that there are new voters.
	voters := len(c.council.GetVoters())
	if len(gone) > 0 && (2*len(gone) >= voters && c.troubled > 2*troubleTicks || len(gone) >= voters && len(c.others()) == 0) {
		if errors.Is(gone[0], protocol.ErrUnreachable) {
			return gone[0]
		}
		return protocol.Errorf(protocol.ErrShardLost, "%v, and the coordinator with it", gone[0])
	}
	if time.Duration(c.troubled)*world.Tick < c.node.Timeout() {
		return nil
	}
	if leader := c.leader(); leader != nil && len(c.council.Voters) == 1 {
		return protocol.LostShard(leader, "no answer for "+c.node.Timeout().String())
	}
	return protocol.Errorf(protocol.ErrShardLost, "no majority of the coordinator's voters has answered for %v: %s", c.node.Timeout(), c.voters())
}

func (c *Client) voters() (list string) {
	for i, voter := range c.council.GetVoters() {
		if i > 0 {
			list += ", "
		}
		list += fmt.Sprintf("shard %s at %s", voter.Name, voter.Addr)
	}
	return cmp.Or(list, "none is known")
}
