package world

import (
	"log/slog"
	"time"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/wire"
)

// Tick is how often a node's owner calls the Tick methods. Waits are counted in
// ticks and not read off a clock, so that a process that was frozen blames nobody.
const Tick = 100 * time.Millisecond

// Node is one process's view of the others. It is safe for concurrent use.
type Node interface {
	Name() string
	Log() *slog.Logger
	// Timeout bounds a wait on a node that does not answer.
	Timeout() time.Duration
	// View is what gossip shows.
	View() *membership.View

	// Shard returns the way to a shard, this node included. Calls of one priority arrive in order, and
	// again after a reconnection. They fail with ErrGone or ErrClosed, or after the timeout with ErrShardLost.
	Shard(*wire.Shard) link.Target
	// Reachable reports whether a shard that calls were sent to has been heard in the last seconds.
	Reachable(*wire.Shard) bool
	// Recall fails the unanswered calls to a shard with ErrElsewhere.
	Recall(*wire.Shard)

	// After runs f on any goroutine, after d, unless the node has stopped.
	After(d time.Duration, f func())
	// Clock never goes back.
	Clock() time.Duration
	// Random returns 64 random bits.
	Random() uint64
}

// Post hands a message to a state machine's Receive, which runs for one message at a time. It never blocks.
type Post func(message any)
