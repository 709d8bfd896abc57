package actors

import (
	"context"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/braid-ml/braid/internal/host"
)

const (
	joinTick = 200 * time.Millisecond
	// A node in a cluster still asks its seeds now and then: gossip never heals a long split by itself.
	rejoinEvery = 30 * time.Second
	// A shard sooner asks a seed that may have been started again, and any node a voter that only gossip misses.
	mendEvery = 2 * time.Second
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
	age      time.Duration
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
			a.join(c.Self(), n.config.Seeds)
		}
	case *actor.Restarting, *actor.Stopping:
		a.cancel()
	case membersChanged:
		if n.host != nil {
			n.host.post(host.Members{})
		}
	case *seedAnswered:
		delete(a.joining, m.seed)
		n.seeds.record(m.seed, m.err)
		if final, cause := n.seeds.denial(n); final {
			n.fail(cause)
		}
	case tick:
		a.tick(c.Self())
	}
}

func (a *membershipActor) tick(self *actor.PID) {
	n := a.node
	a.idle += joinTick
	due := rejoinEvery
	if len(n.clusters()) == 1 {
		a.homeless = 0
		if n.seeds.found(); n.host != nil && n.missesSeed() {
			due = mendEvery
		}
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
		a.idle = 0
		a.join(self, n.config.Seeds)
	}
	if a.age += joinTick; a.age%mendEvery == 0 {
		a.join(self, n.missedVoters())
	}
}

// join asks each seed apart, since memberlist would let a frozen one hold up the rest.
func (a *membershipActor) join(self *actor.PID, seeds []string) {
	n := a.node
	for _, seed := range seeds {
		if !a.joining[seed] {
			a.joining[seed] = true
			n.background.Go(func() { n.system.Root.Send(self, &seedAnswered{seed, n.gossip.Join(seed)}) })
		}
	}
}
