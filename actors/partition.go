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
}

func spawnPartition(c actor.Context, state *partition.Partition) *partitionActor {
	p := &partitionActor{state: state}
	// It runs on the goroutine that read the payload, while that is in the core's cache.
	inline := actor.WithDispatcher(actor.NewSynchronizedDispatcher(300))
	p.pid = c.Spawn(actor.PropsFromProducer(func() actor.Actor { return p }, inline))
	return p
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
