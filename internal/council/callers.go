package council

import (
	"maps"
	"slices"
	"time"

	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/internal/world"
)

// callerTicks is the time between reviews of the callers.
const callerTicks = 2

// caller acts on a link's news at once, so that a request which follows it finds the roster true.
func (l *leader) caller(node string, goodbye bool) {
	switch _, known := l.machine.Callers()[node]; {
	case !known:
	case goodbye:
		l.expire(node, node+" has stopped")
	default:
		l.present(node, l.Connected(node))
	}
}

// reviewCallers gives up on those whose link is down, once gossip misses them too or time is up.
func (l *leader) reviewCallers() {
	callers, settled := l.machine.Callers(), l.proposed == 0
	maps.DeleteFunc(l.absent, func(node string, _ time.Duration) bool {
		_, known := callers[node]
		return !known
	})
	for _, node := range slices.Sorted(maps.Keys(callers)) {
		up := node == l.Self.Name || l.Connected(node)
		if l.absent[node] += callerTicks * world.Tick; up {
			delete(l.absent, node)
		}
		switch absent := l.absent[node]; {
		case !settled:
		case absent > l.Node.Timeout(), absent > time.Second && !l.Node.View().Has(node):
			l.Node.Log().Warn("a node has gone silent, and is out of its job", "node", node)
			l.expire(node, "the coordinator lost touch with "+node)
		case up != callers[node]:
			l.present(node, up)
		}
	}
}

func (l *leader) present(node string, up bool) {
	l.propose(&wire.Event{What: &wire.Event_Presence_{Presence: &wire.Event_Presence{Node: node, Up: up}}})
}

func (l *leader) expire(node, cause string) {
	l.propose(&wire.Event{What: &wire.Event_Removal_{Removal: &wire.Event_Removal{Node: node, Cause: cause}}})
}
