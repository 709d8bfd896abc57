package merge

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/braid-ml/braid/internal/codec"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/routing"
	"github.com/braid-ml/braid/internal/wire"
)

// Config is what every batch needs.
type Config struct {
	*routing.Group
	Priority int32
	// Session and Stream name the batch's stream to each partition.
	Session uint64
	Stream  uint32
	// MaxMerge and MaxBytes bound the open buffer: pushes of one variable, and a table's bytes.
	MaxMerge, MaxBytes int
	Ledger             *protocol.Ledger
	// Step is the trainer's step.
	Step *atomic.Uint64
	// Mode is nil for Async.
	Mode        *wire.Mode
	Compression Compression
}

// Compression is how pushes, pulls, and what a flush finds held back are written.
type Compression struct{ Push, Pull, Flush codec.Spec }

// cargo is the pair of buffers of a dense batch or of a table.
type cargo interface {
	// freeze begins a flight. With Send, the open buffer becomes the frozen one.
	freeze(Want)
	// fill puts a route's next payload in call, or returns false if it has no more.
	fill(route int, call *link.Call) bool
	// install takes the answer to such a call.
	install(route int, call *link.Call) error
	// refuse takes the news that the partition would not apply such a call.
	refuse(route int, call *link.Call)
}

// Batch joins the goroutines that push with the one sender that sends.
type Batch struct {
	Config
	// Wake has the sender call Freeze, on the calling goroutine if it is idle. It is set before the first push.
	Wake func()
	// Abort ends the session, and is set with Wake.
	Abort  func(error)
	cargo  cargo
	local  local    // the cargo again, if the rule runs here
	always Want     // in every flight
	held   []uint32 // the pieces of a dense batch
	lanes  []lane   // one for each route

	mu      sync.Mutex // guards the open buffer and the fields below
	changed signal
	open    flight
	frozen  flight
	carried uint64        // pushes that have left in full
	wanted  bool          // whether a lane has work for the next flight
	awake   bool          // whether a flight, or a Wake, is under way
	settled atomic.Uint64 // flights that have ended
	flying  bool
	spoiled error // a refusal of pushes that have not left in full
	closed  error // why no more pushes are accepted
	pacing
	marks

	flightMu sync.Mutex // guards the frozen buffer; taken after mu
	failure  error      // written under both locks
	missed   Staleness
	updates  updates
}

func (b *Batch) init(config Config, c cargo, always Want) {
	b.Config, b.cargo, b.lanes = config, c, make([]lane, len(config.Routes))
	if b.local, _ = c.(local); protocol.Eager(config.Mode) {
		b.always = always
	}
}

type flight struct {
	pushes uint64
	step   uint64 // of the last push
}

// due reports, under the lock, whether another flight is wanted.
func (b *Batch) due() bool { return b.wanted || b.open.pushes > 0 && b.always != 0 }

// enter locks the open buffer once full, which runs under the lock, reports room in it.
func (b *Batch) enter(ctx context.Context, full func() bool) error {
	b.mu.Lock()
	for b.closed == nil && full() {
		if err := b.changed.wait(ctx, &b.mu); err != nil {
			b.mu.Unlock()
			return fmt.Errorf("waiting for earlier pushes to be sent: %w", err)
		}
	}
	if err := b.closed; err != nil {
		b.mu.Unlock()
		return err
	}
	return nil
}

// accept counts the push that was just merged, unlocks, and returns the flight that will carry it.
func (b *Batch) accept() uint64 {
	b.Ledger.Accept()
	b.open.pushes++
	b.open.step = b.Step.Load()
	return b.leave()
}

// leave unlocks, wakes an idle sender if there is work, and returns the last flight that any work needs.
func (b *Batch) leave() (last uint64) {
	last = b.settled.Load()
	if b.flying {
		last++
	}
	wake := false
	if b.due() {
		last++
		wake, b.awake = !b.awake, true
	}
	b.mu.Unlock()
	if wake {
		go b.Wake()
	}
	return last
}

// Mark asks for a flight that starts after this call, unless want is empty,
// and returns the flight after which that and all earlier work is settled.
func (b *Batch) Mark(want Want) uint64 {
	b.mu.Lock()
	b.ask(want)
	return b.leave()
}

// Await waits until a flight has settled.
func (b *Batch) Await(ctx context.Context, flight uint64) error {
	b.mu.Lock()
	waking := b.awake && !b.flying && b.settled.Load() < flight
	b.mu.Unlock()
	if waking { // its goroutine may have to wait for a thread, and this one has nothing else to do
		b.Wake()
	}
	return b.until(ctx, func() bool { return b.settled.Load() >= flight })
}

// until waits for done, which needs no lock and changes only under it.
func (b *Batch) until(ctx context.Context, done func() bool) error {
	link.Poll(b.Shards(), func() bool { return done() || ctx.Err() != nil })
	b.mu.Lock()
	defer b.mu.Unlock()
	for !done() {
		if b.failure != nil {
			return b.failure
		}
		if err := b.changed.wait(ctx, &b.mu); err != nil {
			return err
		}
	}
	return nil
}

// Close makes later pushes fail with err. Earlier ones are still sent.
func (b *Batch) Close(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = cmp.Or(b.closed, err)
	b.changed.broadcast()
}

// Fail ends the batch, and counts its unsettled pushes as unconfirmed.
func (b *Batch) Fail(cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.flightMu.Lock()
	defer b.flightMu.Unlock()
	if b.failure == nil {
		b.failure, b.closed = cause, cause
		b.Ledger.Lose(b.open.pushes+b.frozen.pushes, cause)
		b.changed.broadcast()
	}
}

// Freeze begins the next flight. If it returns false, the sender is idle until Wake.
func (b *Batch) Freeze() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.flying { // a push began it, to lend its gradient
		return true
	}
	b.awake = b.failure == nil && b.due()
	if b.awake {
		b.launch()
	}
	return b.awake
}

func (b *Batch) launch() {
	b.flightMu.Lock()
	all, pushes := b.board()
	b.cargo.freeze(all)
	b.frozen = flight{pushes, b.open.step}
	b.open.pushes -= pushes
	b.updates.flights += min(pushes, 1)
	b.boardMarks()
	b.flightMu.Unlock()
	b.flying, b.wanted = true, false
	b.changed.broadcast()
}

// Fill puts the flight's next payload for a route in call, or returns false if there is none.
func (b *Batch) Fill(route int, call *link.Call) bool {
	b.flightMu.Lock()
	defer b.flightMu.Unlock()
	call.Request.Step = b.frozen.step
	return b.failure == nil && b.lanes[route].want != 0 && b.cargo.fill(route, call)
}

// Install takes the answer to a call from Fill.
func (b *Batch) Install(route int, call *link.Call) error {
	b.flightMu.Lock()
	defer b.flightMu.Unlock()
	if b.failure != nil {
		return b.failure
	}
	b.hear(&b.lanes[route], call)
	return b.cargo.install(route, call)
}

// Refuse takes an answer that refuses a call from Fill.
func (b *Batch) Refuse(route int, call *link.Call) {
	b.flightMu.Lock()
	defer b.flightMu.Unlock()
	if b.failure == nil {
		b.cargo.refuse(route, call)
	}
}

// Writes reports whether a call from Fill changes the partition, and so needs a number.
func Writes(call *link.Call) bool { return call.Body != nil && call.Request.Op != wire.Op_OP_FETCH }

// Settle ends the flight. Its pushes count as refused if refusal is not nil.
// If it reports more work, the sender must wake itself.
func (b *Batch) Settle(refusal error) (more bool) {
	var lagging []*link.Call
	b.mu.Lock()
	if b.failure == nil {
		// A fragment's pushes are settled only with the last of the others.
		if b.spoiled = cmp.Or(b.spoiled, refusal); b.frozen.pushes > 0 || b.open.pushes == 0 || b.local == nil {
			b.Ledger.Settle(b.frozen.pushes, b.spoiled)
			b.spoiled = nil
		}
		b.frozen.pushes, b.flying = 0, false
		b.settleMarks(refusal)
		if protocol.Waits(b.Mode) {
			b.disembark()
			lagging = b.pursue()
		}
		b.settled.Add(1)
		b.changed.broadcast()
	}
	more = b.failure == nil && b.due()
	b.awake = more
	b.mu.Unlock()
	b.sendWaits(lagging)
	return more
}
