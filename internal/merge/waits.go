package merge

import (
	"context"
	"math"
	"sync/atomic"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// maxWaits is how many partitions a batch waits on at once. They close in about the order of sending, so it takes the last.
const maxWaits = 16

// pacing is a batch's state in the modes that count steps. It is under the batch's lock.
//
// A flight never waits for other trainers, so it holds no credit while they compute, and a trainer can
// always stop. A partition whose floor is too low gets a small call of its own, and a fetch follows.
type pacing struct {
	behind  atomic.Bool   // whether some lane's values are older than it needs
	blocked atomic.Int32  // callers in Reach
	fresh   atomic.Uint64 // the floor that all values are from
	waits   int           // unanswered
	waited  bool          // whether the last try was waits, so that the next is a fetch
	remote  bool          // whether values are read from the shards, and need no fetch

	steps    uint64        // DiLoCo's fragments that have had their turn; Geo's steps since its last exchange
	exchange atomic.Uint64 // the flight of that exchange
	stepped  bool
	lead     uint64
}

// disembark takes the floors that a flight has heard.
func (b *Batch) disembark() {
	for i := range b.lanes {
		l := &b.lanes[i]
		if b.raise(l, l.seen); l.want&Fetch != 0 {
			l.fresh = max(l.fresh, l.seen)
		}
	}
}

// raise takes a floor. A trainer that it has passed is late or new, and skips to the job's step.
func (b *Batch) raise(l *lane, floor uint64) {
	if l.floor = max(l.floor, floor); b.remote {
		l.fresh = l.floor
	}
	for step := b.Step.Load(); step < protocol.Step(floor) && !b.Step.CompareAndSwap(step, protocol.Step(floor)); {
		step = b.Step.Load()
	}
}

// review works out whether the batch is behind.
func (b *Batch) review() (behind bool) {
	fresh := uint64(math.MaxUint64)
	for i := range b.lanes {
		behind, fresh = behind || b.lanes[i].fresh < b.lanes[i].need, min(fresh, b.lanes[i].fresh)
	}
	b.fresh.Store(fresh)
	b.behind.Store(behind)
	return behind
}

// pursue takes the next step towards the values that the batch needs: it asks for a fetch, or returns waits to send.
func (b *Batch) pursue() (waits []*link.Call) {
	if !b.review() {
		b.waited = false
	}
	if !b.behind.Load() || b.flying || b.due() || b.waits > 0 || b.closed != nil {
		return nil
	}
	if b.remote || !b.waited {
		for i := len(b.lanes) - 1; i >= 0 && len(waits) < maxWaits; i-- {
			if l := &b.lanes[i]; l.floor < l.need {
				waits = append(waits, b.question(wire.Op_OP_WAIT, i, b.waitOver))
			}
		}
	}
	if b.waits, b.waited = len(waits), len(waits) > 0; !b.waited {
		for i := range b.lanes {
			if l := &b.lanes[i]; l.fresh < l.need {
				b.askLane(l, Fetch)
			}
		}
	}
	return waits
}

func (b *Batch) question(op wire.Op, route int, done func(*link.Call)) *link.Call {
	return &link.Call{
		Request: wire.Request{
			Op: op, Partition: b.Routes[route].Partition, Session: b.Session,
			Exchange: &wire.Exchange{Held: b.held, Clock: b.lanes[route].need},
		},
		Priority: link.Control, Tag: route, Done: done,
	}
}

func (b *Batch) sendWaits(waits []*link.Call) {
	var cork link.Cork
	for _, call := range waits {
		cork.Send(b.Routes[call.Tag].For(call), call)
	}
	cork.Flush()
}

func (b *Batch) waitOver(call *link.Call) {
	if err := call.Err(); err != nil {
		b.Abort(err)
		return
	}
	b.mu.Lock()
	l := &b.lanes[call.Tag]
	b.raise(l, call.Reply.Floor)
	if b.waits--; b.remote {
		l.told = call.Reply.Version
	}
	waits := b.pursue()
	b.changed.broadcast()
	wake := b.due() && !b.awake
	b.awake = b.awake || wake
	b.mu.Unlock()
	if b.sendWaits(waits); wake {
		b.Wake()
	}
}

// Reach waits until the other trainers have come as far as this one needs, and their work is here.
func (b *Batch) Reach(ctx context.Context) error {
	if !b.behind.Load() {
		return nil
	}
	b.blocked.Add(1)
	defer b.blocked.Add(-1)
	return b.until(ctx, func() bool { return !b.behind.Load() })
}

// Floor returns a floor that the values read from now on are from.
func (b *Batch) Floor() uint64 { return b.fresh.Load() }

// Suffices reports whether values from a floor may still be read.
func (b *Batch) Suffices(floor uint64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return floor >= b.lanes[0].need
}

// Probe asks a partition whom the batch waits for, and reports false if it does not wait.
func (b *Batch) Probe(answered func(nodes []string)) bool {
	var call *link.Call
	b.mu.Lock()
	for i := range b.lanes {
		if l := &b.lanes[i]; call == nil && l.floor < l.need {
			call = b.question(wire.Op_OP_PROBE, i, func(call *link.Call) { answered(call.Reply.Missing) })
		}
	}
	b.mu.Unlock()
	if call != nil {
		b.Routes[call.Tag].For(call).Send(call)
	}
	return call != nil
}
