package council

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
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
	for _, side := range c.sides() {
		if err := c.outvoted(side); err != nil {
			return err
		}
	}
	if time.Duration(c.troubled)*world.Tick < c.node.Timeout() {
		return nil
	}
	if leader := c.leader(); leader != nil && len(c.council.Voters) == 1 {
		return protocol.LostShard(leader, "no answer for "+c.node.Timeout().String())
	}
	return protocol.Errorf(protocol.ErrShardLost, "no majority of the coordinator's voters has answered for %v: %s", c.node.Timeout(), c.voters())
}

// outvoted returns why these voters will have no majority again, or nil.
func (c *Client) outvoted(voters []*wire.Shard) error {
	var gone []error
	for _, voter := range voters {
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
	switch lost := 2*len(gone) >= len(voters) && c.troubled > 2*troubleTicks || len(gone) >= len(voters) && len(c.others()) == 0; {
	case len(gone) == 0 || !lost:
		return nil
	case errors.Is(gone[0], protocol.ErrUnreachable):
		return gone[0]
	}
	return protocol.Errorf(protocol.ErrShardLost, "%v, and the coordinator with it", gone[0])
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
