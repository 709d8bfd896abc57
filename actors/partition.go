package actors

import (
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/partition"
)

// partitionActor applies updates one at a time.
type partitionActor struct {
	pid   *actor.PID
	state *partition.Partition
	// broken is set by the supervisor. An update may be half applied, so the state is never served again.
	broken atomic.Pointer[error]
	// holders counts the host's route and the calls being sent. The last one out stops
	// the actor, since mail that followed its poison pill would be dropped unanswered.
	holders atomic.Int32
}

func spawnPartition(c actor.Context, state *partition.Partition) *partitionActor {
	p := &partitionActor{state: state}
	p.holders.Store(1)
	p.pid = c.Spawn(actor.PropsFromProducer(func() actor.Actor { return p }, inline(1)))
	return p
}

func (p *partitionActor) release(root *actor.RootContext) {
	if p.holders.Add(-1) == 0 {
		root.Poison(p.pid)
	}
}

func (p *partitionActor) Receive(c actor.Context) {
	switch m := c.Message().(type) {
	case *link.Call:
		if cause := p.broken.Load(); cause != nil {
			m.Finish(*cause)
			return
		}
		m.Finish(p.state.Handle(m))
	case *partition.Spec:
		p.state.Configure(m)
	case *actor.Stopped:
		p.state.Close()
	}
}
