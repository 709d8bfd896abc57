package mesh

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/braid-ml/braid/internal/protocol"
)

// Op is an operation on one rank.
type Op struct {
	Request
	// These are the outcome, to be read once it has ended.
	Err error
	// Out has a new tensor for each one passed, where the kind does not work in place.
	Out [][]byte
	// Rows has, for each of those, how many rows came from each member of the set.
	Rows [][]int
	// Last is the member that made most calls before a Join.
	Last int

	done  chan struct{}
	ended atomic.Bool

	mesh     *Mesh
	set      *Set
	data     tensors
	id       uint64
	number   int // among the unnamed
	cost     int // its part of the backlog
	line     *line
	turn     int // in the line
	tick     int
	residual *residual

	issuedAt, startedAt time.Time // only for a timeline

	started  bool
	order    uint64   // among those that have started
	active   []int    // the ranks that have called, and not joined
	ids      []uint64 // each rank's id for it
	onShards bool
	plan     plan // nil if it expects no data
	open     int  // the frames to be written, and whatever else the plan counts
}

// plan receives an operation's data.
type plan interface {
	// place gives p somewhere to put the frame whose head it has read, unless that is not expected.
	place(p *peer) bool
	// arrived acts on the whole frame.
	arrived(p *peer) error
}

func (o *Op) String() string {
	switch {
	case o.Name != "":
		return fmt.Sprintf("%s %q", o.Kind, o.Name)
	case o.number > 0:
		return fmt.Sprintf("%s (unnamed call %d)", o.Kind, o.number)
	}
	return string(o.Kind)
}

// Done is closed once the operation has ended.
func (o *Op) Done() <-chan struct{} {
	if !o.ended.Load() {
		o.mesh.lock()
		o.mesh.rouse()
		o.mesh.mu.Unlock()
	}
	return o.done
}

// Wait reports whether the operation ended before ctx did.
func (o *Op) Wait(ctx context.Context) bool {
	if o.ended.Load() {
		return true
	}
	o.mesh.drive(ctx, o)
	select {
	case <-o.done:
	case <-ctx.Done():
	}
	return o.ended.Load()
}

// Unfinished explains a wait that was cut short.
func (o *Op) Unfinished(cause error) error {
	o.mesh.lock()
	defer o.mesh.mu.Unlock()
	return fmt.Errorf("%s: %w; %s", o, cause, o.laggards())
}

func (o *Op) abandon(cause error) {
	o.mesh.lock()
	defer o.mesh.mu.Unlock()
	if !o.ended.Load() {
		o.giveUp(cause)
	}
}

func (o *Op) giveUp(cause error) {
	m := o.mesh
	why := fmt.Errorf("%w; %s", cause, o.laggards())
	broken := protocol.Errorf(protocol.ErrRankLost, "rank %d gave up on %s: %v", m.config.Rank, o, why)
	m.forgetData()
	o.end(why)
	m.fail(broken, broken)
	m.rouse()
}

// start runs the operation, now that every rank has called it or has joined. The intents are lent for this call.
func (o *Op) start(intents []*intent) {
	m := o.mesh
	if err := disagreement(intents, intents[m.config.Rank].Terms); err != nil {
		o.end(err)
		return
	}
	m.starts++
	m.carried += uint64(o.data.size())
	m.running++
	o.started, o.order, o.open = true, m.starts, 1
	o.active, o.ids = o.set.ranks, make([]uint64, len(intents))
	for _, rank := range o.set.ranks {
		if in := intents[rank]; in != nil {
			o.ids[rank] = in.Id
		} else {
			o.active = slices.DeleteFunc(slices.Clone(o.active), func(r int) bool { return r == rank })
		}
	}
	if !o.issuedAt.IsZero() {
		o.startedAt = time.Now()
	}
	if o.Average {
		o.Rule.Divisor = len(o.set.ranks)
	}
	if err := o.begin(intents); err != nil {
		o.end(err)
		return
	}
	o.advance()
}

// begin sets the plan going. It fails only before any data has moved, and then on every rank alike.
func (o *Op) begin(intents []*intent) error {
	if len(o.active) < len(o.set.ranks) && (o.Kind == Alltoall || o.Kind == Reducescatter) {
		joined := slices.DeleteFunc(slices.Clone(o.set.ranks), func(rank int) bool { return intents[rank] != nil })
		return protocol.Errorf(protocol.ErrMismatch, "it has a share for every rank, but %s called Join", nameRanks(joined))
	}
	switch o.Kind {
	case Allreduce, PushPull:
		o.allreduce(intents)
	case Reducescatter:
		o.reducescatter()
	case Allgather:
		o.allgather(intents)
	case Broadcast, BroadcastBytes:
		return o.broadcast(intents)
	case Alltoall:
		o.alltoall(intents)
	case Join:
		for i, rank := range o.set.ranks {
			if intents[rank].Sizes[0] >= intents[o.set.ranks[o.Last]].Sizes[0] {
				o.Last = i
			}
		}
	}
	return nil
}

// advance counts one thing as done, and ends the operation with the last.
func (o *Op) advance() {
	if o.open--; o.open == 0 {
		o.end(nil)
	}
}

func (o *Op) end(err error) {
	m := o.mesh
	if m.ops[o.id] != o {
		return
	}
	delete(m.ops, o.id)
	if m.backlog -= o.cost; o.started {
		m.running--
	}
	if o.residual != nil {
		o.residual.busy = false
	}
	if err == nil {
		o.record("")
	} else {
		o.record(", failed")
	}
	o.plan = nil
	o.conclude(err)
}

// record puts the operation so far on the timeline.
func (o *Op) record(remark string) {
	r := o.mesh.recorder.Load()
	if r == nil || o.issuedAt.IsZero() {
		return
	}
	name, now := o.String()+remark, time.Now()
	if !o.started {
		r.Span("waiting for ranks", name, o.issuedAt, now, 0)
		return
	}
	r.Span("waiting for ranks", name, o.issuedAt, o.startedAt, 0)
	r.Span("collectives", name, o.startedAt, now, o.data.size())
}

func (o *Op) conclude(err error) {
	if err != nil {
		o.Err, o.Out, o.Rows = fmt.Errorf("%s: %w", o, err), nil, nil
	}
	o.ended.Store(true)
	close(o.done)
}
