package merge

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
)

// Route leads to one partition.
type Route struct {
	Shard     link.Target
	Partition uint64
}

// Config is what every batch needs.
type Config struct {
	Routes []Route
	// Shards are those of the routes, each once.
	Shards   []link.Target
	Priority int32
	// Session and Stream name the batch's stream to each partition.
	Session uint64
	Stream  uint32
	// MaxMerge and MaxBytes bound the open buffer: pushes of one variable, and a table's bytes.
	MaxMerge, MaxBytes int
	Ledger             *protocol.Ledger
	// Step is the trainer's step.
	Step *atomic.Uint64
}

// cargo is the pair of buffers of a dense batch or of a table.
type cargo interface {
	// freeze makes the open buffer the frozen one, and opens an empty one.
	freeze()
	// fill puts a route's next payload in call, or returns false if it has no more.
	fill(route int, call *link.Call) bool
	// install takes the answer to such a call.
	install(route int, call *link.Call) error
}

// Batch joins the goroutines that push with the one sender that sends.
type Batch struct {
	Config
	// Wake has the sender call Freeze, on the calling goroutine if it is idle. It is set before the first push.
	Wake  func()
	cargo cargo

	mu      sync.Mutex // guards the open buffer and the fields below
	changed signal
	open    flight
	frozen  flight
	fetch   bool          // whether a flight is wanted even without pushes
	awake   bool          // whether a flight, or a Wake, is under way
	settled atomic.Uint64 // flights that have ended
	flying  bool
	closed  error // why no more pushes are accepted

	flightMu sync.Mutex // guards the frozen buffer; taken after mu
	failure  error      // written under both locks
}

type flight struct {
	pushes uint64
	step   uint64 // of the last push
}

// due reports, under the lock, whether another flight is wanted.
func (b *Batch) due() bool { return b.open.pushes > 0 || b.fetch }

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

// Mark returns the flight after which all pushes so far are settled. With fetch,
// that flight starts after this call, so the snapshots that it brings are current.
func (b *Batch) Mark(fetch bool) uint64 {
	b.mu.Lock()
	b.fetch = b.fetch || fetch
	return b.leave()
}

// Await waits until a flight has settled.
func (b *Batch) Await(ctx context.Context, flight uint64) error {
	link.Poll(b.Shards, func() bool { return b.settled.Load() >= flight || ctx.Err() != nil })
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.settled.Load() < flight {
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
	b.cargo.freeze()
	b.frozen, b.open = b.open, flight{}
	b.flightMu.Unlock()
	b.flying, b.fetch = true, false
	b.changed.broadcast()
}

// Fill puts the flight's next payload for a route in call, or returns false if there is none.
func (b *Batch) Fill(route int, call *link.Call) bool {
	b.flightMu.Lock()
	defer b.flightMu.Unlock()
	call.Request.Step = b.frozen.step
	return b.failure == nil && b.cargo.fill(route, call)
}

// Install takes the answer to a call from Fill.
func (b *Batch) Install(route int, call *link.Call) error {
	b.flightMu.Lock()
	defer b.flightMu.Unlock()
	if b.failure != nil {
		return b.failure
	}
	return b.cargo.install(route, call)
}

// Settle ends the flight. Its pushes count as refused if refusal is not nil.
// If it reports more work, the sender must wake itself.
func (b *Batch) Settle(refusal error) (more bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failure == nil {
		b.Ledger.Settle(b.frozen.pushes, refusal)
		b.frozen.pushes, b.flying = 0, false
		b.settled.Add(1)
		b.changed.broadcast()
	}
	b.awake = b.failure == nil && b.due()
	return b.awake
}
