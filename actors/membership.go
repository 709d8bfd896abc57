package actors

import (
	"context"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

const (
	joinTick = 200 * time.Millisecond
	// A node in a cluster still asks its seeds now and then: gossip never heals a long split by itself.
	rejoinEvery = 30 * time.Second
	// A wait for a cluster is logged after logFirst, and then every logEvery.
	logFirst, logEvery = time.Second, 15 * time.Second
)

type (
	membersChanged struct{}
	tick           struct{}
	seedAnswered   struct {
		seed string
		err  error
	}
)

// membershipActor joins through the seeds, and tells the host of gossip's news.
type membershipActor struct {
	node     *node
	cancel   context.CancelFunc
	joining  map[string]bool
	idle     time.Duration // since the last round of joins
	homeless time.Duration // since gossip last showed a cluster
}

func (a *membershipActor) Receive(c actor.Context) {
	n := a.node
	switch m := c.Message().(type) {
	case *actor.Started:
		a.joining = map[string]bool{}
		var ctx context.Context
		ctx, a.cancel = context.WithCancel(n.ctx)
		if n.gossip != nil {
			n.every(ctx, joinTick, c.Self(), tick{})
			a.join(c.Self())
		}
	case *actor.Restarting, *actor.Stopping:
		a.cancel()
	case membersChanged:
		if n.host != nil {
			c.Send(n.host.pid, m)
		}
	case *seedAnswered:
		delete(a.joining, m.seed)
		n.seeds.record(m.seed, m.err)
	case tick:
		a.tick(c.Self())
	}
}

func (a *membershipActor) tick(self *actor.PID) {
	n := a.node
	a.idle += joinTick
	due := rejoinEvery
	if len(n.coordinators()) == 1 {
		a.homeless = 0
		n.seeds.found()
	} else {
		a.homeless += joinTick
		due = min(a.homeless/10, time.Second)
		if a.homeless%logEvery == logFirst {
			n.config.Log.Info("waiting for a cluster: " + n.obstacle(a.homeless))
		}
		if n.config.Job == "" && a.homeless >= n.config.Timeout && n.seeds.hopeless(n) {
			n.fail(n.unreachable())
		}
	}
	if a.idle >= due {
		a.join(self)
	}
}

// join asks each seed apart, since memberlist would let a frozen one hold up the rest.
func (a *membershipActor) join(self *actor.PID) {
	n := a.node
	a.idle = 0
	for _, seed := range n.config.Seeds {
		if !a.joining[seed] {
			a.joining[seed] = true
			n.background.Go(func() { n.system.Root.Send(self, &seedAnswered{seed, n.gossip.Join(seed)}) })
		}
	}
}
