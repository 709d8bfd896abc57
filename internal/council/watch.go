package council

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/braid-ml/braid/internal/coordinator"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/internal/world"
)

// In ticks.
const (
	// A shard holds a ping this long, so that there is always a call to fail when it dies.
	pingTicks = 5
	// After so long a silence, nothing new goes to a shard; and then it is replaced, if it can be.
	offlineTicks, expelTicks = 20, 40
)

// watch is what the leader has seen of one shard.
type watch struct {
	shard   *wire.Shard
	silent  int   // ticks since it answered
	failure error // of the last ping
	resting bool  // until the next tick, after a failure

	pings   int
	council *wire.Council // in the last
	telling bool
	told    uint64
}

func (l *leader) watch(m coordinator.Member) *watch {
	w := l.watches[m.Id]
	if w == nil {
		if w = (&watch{shard: m.Shard, told: m.Applied}); m.Offline {
			w.silent = offlineTicks
		}
		l.watches[m.Id] = w
	}
	return w
}

func (l *leader) forgetWatches(members []coordinator.Member) {
	for _, id := range slices.Sorted(maps.Keys(l.watches)) {
		if !slices.ContainsFunc(members, func(m coordinator.Member) bool { return m.Id == id }) {
			delete(l.watches, id)
		}
	}
}

// contact keeps a ping under way to a shard, and the maps that it lacks.
func (l *leader) contact(m coordinator.Member, w *watch) {
	if w.resting {
		return
	}
	send := func(call *link.Call, done func(error)) {
		call.Request.Member, call.Priority = m.Id, link.Control
		call.Done = l.later(func(call *link.Call) {
			w.resting = w.resting || call.Err() != nil
			done(call.Err())
		})
		l.Node.Shard(m.Shard).Send(call)
	}
	if w.pings == 0 || w.council != l.council {
		w.pings, w.council = w.pings+1, l.council
		hold := min(pingTicks, max(1, l.Node.Timeout()/world.Tick/4))
		send(&link.Call{Request: wire.Request{Op: wire.Op_OP_PING, Council: l.council, Cursor: uint64(hold)}}, func(err error) {
			if w.pings, w.failure = w.pings-1, err; err == nil {
				w.silent = 0
			}
		})
	}
	if !w.telling && w.told < m.Due {
		tell := l.machine.Tell(m.Id, w.told)
		w.telling = true
		send(&link.Call{Request: wire.Request{Op: wire.Op_OP_TELL, Tell: tell}}, func(err error) {
			if w.telling = false; err == nil {
				w.told = tell.Version
			}
		})
	}
}

// judge proposes what the machine does not know of a shard.
func (l *leader) judge(m coordinator.Member, w *watch) {
	silence, closed := time.Duration(w.silent)*world.Tick, errors.Is(w.failure, protocol.ErrClosed)
	removal := &wire.Event_Removal{Member: m.Id}
	switch offline := closed || w.silent >= offlineTicks; {
	case errors.Is(w.failure, protocol.ErrGone), errors.Is(w.failure, protocol.ErrUnreachable):
		removal.Cause, removal.Certain = why(w.failure, m.Shard), true
	case silence > max(l.Node.Timeout(), pingTicks*world.Tick):
		removal.Cause, removal.Certain = "no answer for "+l.Node.Timeout().String(), true
	case offline != m.Offline:
		l.propose(&wire.Event{What: &wire.Event_Presence_{Presence: &wire.Event_Presence{Member: m.Id, Up: !offline}}})
	case closed && l.machine.Spare(m.Id):
		removal.Cause = why(w.failure, m.Shard)
	case w.silent >= expelTicks && l.machine.Spare(m.Id):
		removal.Cause = fmt.Sprint("no answer for ", silence)
	}
	if removal.Cause != "" {
		if l.propose(&wire.Event{What: &wire.Event_Removal_{Removal: removal}}) {
			l.Node.Log().Warn("a shard is lost", "shard", m.Name, "addr", m.Addr, "cause", removal.Cause)
		}
	} else if w.told > m.Applied {
		l.propose(&wire.Event{What: &wire.Event_Applied_{Applied: &wire.Event_Applied{Member: m.Id, Version: w.told}}})
	}
}

// why returns the reason in a link's error, which names the shard first.
func why(err error, shard *wire.Shard) string {
	return strings.TrimPrefix(err.Error(), protocol.LostShard(shard, "").Error())
}
