package actors

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/braid-ml/braid/internal/coordinator"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

const expiryTick = 250 * time.Millisecond

// coordinatorActor feeds the coordinator's state machine, and sends its effects.
type coordinatorActor struct {
	node    *node
	machine *coordinator.Machine
	formed  bool
	shards  map[string]*recruit // enlisted, or asked to be
	calls   map[coordinator.Key]*link.Call
	absent  map[string]time.Duration // how long each caller's link has been down
}

// recruit is one enlistment of a shard. News of an earlier one is ignored.
type recruit struct {
	*wire.Shard
	link.Target
	announced bool // whether gossip has shown it in this cluster
	refused   bool
}

// What shards answer.
type (
	enlisted struct {
		shard *recruit
		call  *link.Call
	}
	mapped struct {
		shard *recruit
		sent  coordinator.Map
		err   error
	}
)

func spawnCoordinator(c actor.Context, n *node) *actor.PID {
	a := &coordinatorActor{
		node: n, machine: coordinator.New(rand.Uint64() >> 16),
		shards: map[string]*recruit{}, calls: map[coordinator.Key]*link.Call{}, absent: map[string]time.Duration{},
	}
	return c.Spawn(actor.PropsFromProducer(func() actor.Actor { return a }))
}

func (a *coordinatorActor) Receive(c actor.Context) {
	switch m := c.Message().(type) {
	case *actor.Started:
		if a.node.gossip != nil {
			a.node.every(a.node.ctx, expiryTick, c.Self(), tick{})
		}
	case membersChanged:
		a.recruit(c)
	case tick:
		a.recruit(c)
		a.expire(c)
	case *link.Call:
		a.request(c, m)
	case *enlisted:
		a.admit(c, m)
	case *mapped:
		if errors.Is(m.err, protocol.ErrShardLost) {
			a.dismiss(c, m.shard, m.err)
		} else if a.shards[m.shard.Name] == m.shard {
			a.send(c, a.machine.Acknowledge(m.sent, m.err))
		}
	case linkChanged:
		a.send(c, a.machine.Link(m.node, m.up))
	case nodeLost:
		if shard := a.shards[m.node]; shard != nil && a.node.lost(m.node) {
			a.dismiss(c, shard, m.cause)
		}
	case callerChanged:
		a.caller(c, m)
	}
}

// recruit asks the shards that gossip shows, and that have no other cluster, to enlist.
func (a *coordinatorActor) recruit(c actor.Context) {
	n, self := a.node, c.Self()
	for _, m := range n.view.Select(func(m membership.Member) bool { return m.Shard && (m.Cluster == "" || m.Cluster == n.name) }) {
		if known := a.shards[m.Name]; known != nil {
			if known.announced && m.Cluster == "" {
				a.dismiss(c, known, emptied(known.Shard))
			}
			known.announced = m.Cluster != ""
			continue
		}
		shard := &recruit{Shard: &wire.Shard{Name: m.Name, Addr: m.Addr, Cluster: n.name}}
		shard.Target, a.shards[m.Name] = n.watch(shard.Shard, self), shard
		shard.Send(&link.Call{
			Request:  wire.Request{Op: wire.Op_OP_ENLIST, Enlist: &wire.Enlist{Cluster: n.name, Coordinator: n.endpoint(n.name)}},
			Priority: link.Control, Done: func(call *link.Call) { n.system.Root.Send(self, &enlisted{shard, call}) },
		})
	}
}

func (a *coordinatorActor) admit(c actor.Context, m *enlisted) {
	n := a.node
	if err := m.call.Err(); err != nil || a.shards[m.shard.Name] != m.shard {
		a.dismiss(c, m.shard, err)
		return
	}
	a.send(c, a.machine.AddShard(m.shard.Shard, m.call.Reply.Restores))
	n.config.Log.Debug("a shard enlisted", "shard", m.shard.Name, "shards", a.machine.Shards())
	if !a.formed && a.machine.Shards() >= n.config.Expect {
		a.formed = true
		c.Send(c.Parent(), formed{})
	}
}

// dismiss ends a shard's jobs. If it is alive it is recruited again, empty, unless it refuses our greeting.
func (a *coordinatorActor) dismiss(c actor.Context, shard *recruit, cause error) {
	if a.shards[shard.Name] != shard || shard.refused {
		return
	}
	if shard.refused = errors.Is(cause, protocol.ErrUnreachable); shard.refused {
		a.node.config.Log.Warn("a shard cannot be used", "cause", cause)
	} else {
		delete(a.shards, shard.Name)
	}
	a.send(c, a.machine.Remove(shard.Name, cause))
}

func (a *coordinatorActor) request(c actor.Context, call *link.Call) {
	control := call.Request.Control
	if control == nil {
		call.Finish(protocol.Errorf(protocol.ErrInvalid, "the request is empty"))
		return
	}
	// A repeat takes the place of the call whose connection dropped.
	a.calls[coordinator.Key{Session: control.Session, Number: control.Number}] = call
	a.send(c, a.machine.Handle(call.From, control, bytes.Clone(call.Body.Bytes())))
}

// caller follows the trainers' links. The shards' are their peers' business.
func (a *coordinatorActor) caller(c actor.Context, m callerChanged) {
	if a.shards[m.node] != nil {
		return
	}
	delete(a.absent, m.node)
	if m.goodbye {
		a.send(c, a.machine.Remove(m.node, fmt.Errorf("%s has stopped", m.node)))
		return
	}
	if !m.up {
		a.absent[m.node] = 0
	}
	a.send(c, a.machine.Link(m.node, m.up))
}

// expire removes the trainers whose link is down, once gossip misses them too or time is up.
func (a *coordinatorActor) expire(c actor.Context) {
	n := a.node
	for name := range a.absent {
		a.absent[name] += expiryTick
		switch {
		case a.shards[name] != nil:
			delete(a.absent, name)
		case a.absent[name] > n.config.Timeout, a.absent[name] > time.Second && !n.view.Has(name):
			n.config.Log.Warn("a node has gone silent, and is out of its job", "node", name)
			delete(a.absent, name)
			a.send(c, a.machine.Remove(name, fmt.Errorf("the coordinator lost touch with %s", name)))
		}
	}
}

func (a *coordinatorActor) send(c actor.Context, effects coordinator.Effects) {
	root, self := a.node.system.Root, c.Self()
	for _, m := range effects.Maps {
		if shard := a.shards[m.Shard]; shard != nil {
			shard.Send(&link.Call{
				Request:  wire.Request{Op: wire.Op_OP_MAP, Map: m.JobMap},
				Priority: link.Control, Done: func(call *link.Call) { root.Send(self, &mapped{shard, m, call.Err()}) },
			})
		}
	}
	for _, answer := range effects.Answers {
		if call := a.calls[answer.Key]; call != nil {
			delete(a.calls, answer.Key)
			call.Reply.Outcome, call.Answer = answer.Outcome, link.Wrap(answer.Blob)
			call.Finish(answer.Err)
		}
	}
}
