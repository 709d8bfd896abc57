package actors

import (
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/braid-ml/braid/internal/replica"
	"github.com/braid-ml/braid/internal/world"
)

// partitionActor runs one copy of a partition, a message at a time.
type partitionActor struct {
	root *actor.RootContext
	pid  *actor.PID
	copy *replica.Copy
	// holders counts the host's route and the messages being sent. The last one out stops
	// the actor, since mail that followed its poison pill would be dropped unanswered.
	holders atomic.Int32
}

func spawnPartition(c actor.Context, create func(world.Post) *replica.Copy) (post world.Post, stop func()) {
	p := &partitionActor{root: c.ActorSystem().Root}
	p.holders.Store(1)
	p.copy = create(p.post)
	p.pid = c.Spawn(actor.PropsFromProducer(func() actor.Actor { return p }, inline(1)))
	return p.post, p.release
}

func (p *partitionActor) post(message any) {
	for {
		n := p.holders.Load()
		if n == 0 {
			replica.Discard(message)
			return
		}
		if p.holders.CompareAndSwap(n, n+1) {
			break
		}
	}
	p.root.Send(p.pid, message)
	p.release()
}

func (p *partitionActor) release() {
	if p.holders.Add(-1) == 0 {
		p.root.Poison(p.pid)
	}
}

func (p *partitionActor) Receive(c actor.Context) {
	if _, stopped := c.Message().(*actor.Stopped); stopped {
		p.copy.Close()
	} else {
		p.copy.Receive(c.Message())
	}
}
