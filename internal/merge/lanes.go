package merge

import (
	"math"

	"github.com/braid-ml/braid/internal/codec"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// Want says what a flight is to do with a partition.
type Want uint8

const (
	// Send sends the pushes so far.
	Send Want = 1 << iota
	// Rest also sends what compression has held back.
	Rest
	// Fetch brings the partition's values.
	Fetch
	// Exact is for a caller that waits for the fetch: dense values come uncompressed, and no older row is read afterwards.
	Exact
	// Lazy leaves a table's changed rows until they are needed.
	Lazy

	again // bring what a compressed fetch left out, even if nothing has changed
	turn  // what is sent joins the round at the lane's clock
)

// lane is a batch's business with one partition.
type lane struct {
	// Under the batch's lock.
	next      Want
	nextClock uint64 // how far this trainer has come
	covered   uint64 // how many of the batch's pushes have left for this partition
	need      uint64 // the floor that this trainer's values must be from
	floor     uint64 // as last heard
	fresh     uint64 // the floor that they are from
	told      uint64 // the version in the last answer to a wait
	cut, sent uint64 // the marks of the changes that its fragment's turn takes, and of those that have left
	round     uint64 // the clock of the last flight that was settled

	// The flight's.
	want        Want
	clock, seen uint64 // as nextClock and floor
	version     uint64 // of the partition, as last heard
}

// ask adds to the next flight, on every lane.
func (b *Batch) ask(want Want) {
	for i := range b.lanes {
		b.askLane(&b.lanes[i], want)
	}
}

func (b *Batch) askLane(l *lane, want Want) {
	l.next |= want
	b.wanted = b.wanted || want != 0
}

// board gives each lane its part in a flight. It returns what any is to do, and how many pushes will then have left in full.
func (b *Batch) board() (all Want, pushes uint64) {
	covered := uint64(math.MaxUint64)
	for i := range b.lanes {
		l := &b.lanes[i]
		l.want, l.next, l.clock, l.version = l.next|b.always, 0, l.nextClock, max(l.version, l.told)
		if l.want&Send != 0 {
			l.covered = b.carried + b.open.pushes
		}
		all, covered = all|l.want, min(covered, l.covered)
	}
	pushes, b.carried = covered-b.carried, covered
	return all, pushes
}

// hear notes what every answer says.
func (b *Batch) hear(l *lane, call *link.Call) {
	b.updates.hear(call)
	if found := call.Reply.Found; Writes(call) && call.Resent == 0 && l.version != 0 && found >= l.version {
		b.missed.add(found - l.version)
	}
	if call.Request.Op != wire.Op_OP_FETCH {
		l.version, l.seen = call.Reply.Version, max(l.seen, call.Reply.Floor)
	}
}

// plain reports whether the batch needs nothing beyond plain pushes and pulls.
func (b *Batch) plain() bool { return b.Mode == nil && b.Compression == Compression{} }

// terms makes call an exchange, as the lane wants it.
func (b *Batch) terms(l *lane, call *link.Call) *wire.Exchange {
	x := &wire.Exchange{Held: b.held, Clock: l.clock, Alone: protocol.Rounds(b.Mode) && l.want&turn == 0}
	if l.want&Exact == 0 {
		x.Answer = partition.CodecOf(b.Compression.Pull)
	}
	call.Request.Op, call.Request.Exchange = wire.Op_OP_EXCHANGE, x
	return x
}

// codec returns how a payload is written, and whether what that leaves out is sent later.
func (b *Batch) codec(rest bool) (spec codec.Spec, feedback bool) {
	if rest {
		return b.Compression.Flush, false
	}
	return b.Compression.Push, !b.Compression.Push.Exact()
}

// Staleness sums up how many updates by others each payload found that its trainer had not heard of.
type Staleness struct {
	Payloads, Sum, Max uint64
	// Lead is the most steps that Step has left the trainer ahead of the slowest.
	Lead uint64
}

func (s *Staleness) add(missed uint64) {
	s.Payloads, s.Sum, s.Max = s.Payloads+1, s.Sum+missed, max(s.Max, missed)
}

// Merge adds other's payloads.
func (s *Staleness) Merge(other Staleness) {
	*s = Staleness{s.Payloads + other.Payloads, s.Sum + other.Sum, max(s.Max, other.Max), max(s.Lead, other.Lead)}
}

// Staleness returns the batch's so far.
func (b *Batch) Staleness() Staleness {
	b.flightMu.Lock() // not under the other lock, where waiting for it would hold up pushes
	s := b.missed
	b.flightMu.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	s.Lead = b.lead
	return s
}
