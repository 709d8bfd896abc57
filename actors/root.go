package actors

import (
	"log/slog"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/braid-ml/braid/internal/protocol"
)

// policy decides the fate of a child that panicked.
type policy func(supervisor actor.Supervisor, child *actor.PID, cause error)

func restart(supervisor actor.Supervisor, child *actor.PID, _ error) {
	supervisor.RestartChildren(child)
}

func stopAnd(report func(error)) policy {
	return func(supervisor actor.Supervisor, child *actor.PID, cause error) {
		supervisor.StopChildren(child)
		report(cause)
	}
}

// maxRestarts within restartWindow turn a restarting child into a failed node, not a busy loop.
const maxRestarts, restartWindow = 10, 10 * time.Second

// rootActor is the parent of a node's actors.
type rootActor struct {
	node     *node
	policies map[string]policy
}

type spawnChild struct {
	props   *actor.Props
	onPanic policy
	spawned chan *actor.PID
}

func (n *node) startSystem() {
	n.system = actor.NewActorSystem(
		// Proto.Actor would log dead letters whole, tensors included, from a goroutine that lingers.
		actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }),
		actor.WithDeadLetterThrottleInterval(time.Microsecond),
	)
	n.system.ProcessRegistry.Address = n.name
	n.system.ProcessRegistry.RegisterAddressResolver(n.resolve)
	root := &rootActor{n, map[string]policy{}}
	guardian := actor.NewOneForOneStrategy(0, 0, func(reason any) actor.Directive {
		n.fail(n.panicked("node", reason))
		return actor.StopDirective
	})
	n.root = n.system.Root.Spawn(actor.PropsFromProducer(func() actor.Actor { return root }, actor.WithGuardian(guardian)))
}

// spawn starts a child of the root. On a node that is stopping, it returns a PID that leads nowhere.
func (n *node) spawn(props *actor.Props, onPanic policy) *actor.PID {
	select {
	case pid := <-n.spawnLater(props, onPanic):
		return pid
	case <-n.ctx.Done():
		return n.system.NewLocalPID("stopped")
	}
}

func (n *node) spawnLater(props *actor.Props, onPanic policy) <-chan *actor.PID {
	spawned := make(chan *actor.PID, 1)
	n.system.Root.Send(n.root, &spawnChild{props, onPanic, spawned})
	return spawned
}

func (r *rootActor) Receive(c actor.Context) {
	switch m := c.Message().(type) {
	case *spawnChild:
		if r.node.ctx.Err() == nil {
			pid := c.Spawn(m.props)
			r.policies[pid.Id] = m.onPanic
			m.spawned <- pid
		}
	case *actor.Terminated:
		delete(r.policies, m.Who.Id)
	case *actor.Stopped:
		close(r.node.rootDone)
	}
}

func (r *rootActor) HandleFailure(_ *actor.ActorSystem, supervisor actor.Supervisor, child *actor.PID, stats *actor.RestartStatistics, reason, _ any) {
	cause := r.node.panicked("actor "+child.Id, reason)
	onPanic := r.policies[child.Id]
	if stats.Fail(); onPanic == nil || r.node.ctx.Err() != nil || stats.NumberOfFailures(restartWindow) > maxRestarts {
		onPanic = stopAnd(r.node.fail)
	}
	onPanic(supervisor, child, cause)
}

func (n *node) panicked(who string, reason any) error {
	err := protocol.Errorf(protocol.ErrInternal, "%s of %s panicked: %v", who, n.name, reason)
	n.config.Log.Error(err.Error())
	return err
}
