package merge

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
)

// staleAfter is the age at which reading a snapshot starts a fetch in the background.
const staleAfter = 100 * time.Millisecond

var epoch = time.Now()

// DenseBatch is one large dense variable, or the small ones of one fused partition.
type DenseBatch struct {
	Batch
	variables []*Dense
	views     []view       // one for each route
	fetched   atomic.Int64 // when the last flight began, since epoch
	// all has the snapshots of all variables, placed as on the shard, so that an answer lands in one copy.
	all piece

	// While a PushPull waits, its flight reads the gradient from loan and writes the values to out.
	lender    *Dense
	loan, out []float32
}

// Dense is one variable of a DenseBatch.
type Dense struct {
	batch *DenseBatch
	piece
	mean bool

	open, frozen sum
	rest         []float32 // what compression has left out; made at the first push
	owes         []bool    // by route, whether that is anything
}

type sum struct {
	values []float32 // made at the first push
	pushes int
	bound  float64 // on the size of any value
}

// NewDenseBatch returns a batch without variables.
func NewDenseBatch(config Config) *DenseBatch {
	b := &DenseBatch{views: make([]view, len(config.Routes))}
	b.init(config, b, Send|Fetch)
	return b
}

// Add adds a variable, before Seal. With mean, merged pushes are averaged.
func (b *DenseBatch) Add(p *wire.Placement, snapshot *Snapshot, mean bool) *Dense {
	d := &Dense{batch: b, piece: piece{p, snapshot}, mean: mean, owes: make([]bool, len(b.Routes))}
	b.variables, b.held = append(b.variables, d), append(b.held, p.Piece)
	return d
}

// Seal makes the batch ready for use. Fused variables get new snapshots, with the same values.
func (b *DenseBatch) Seal() {
	first := slices.MinFunc(b.variables, func(x, y *Dense) int { return cmp.Compare(x.placement.Offset, y.placement.Offset) })
	if b.all = first.piece; len(b.variables) == 1 {
		return
	}
	start := func(d *Dense) int { return int(d.placement.Offset - first.placement.Offset) }
	n := 0
	for _, d := range b.variables {
		n = max(n, start(d)+d.snapshot.Len())
	}
	b.all.snapshot = EmptySnapshot(n)
	for _, d := range b.variables {
		values := b.all.snapshot.values[start(d):][:d.snapshot.Len()]
		d.snapshot.Read(0, values)
		d.snapshot = &Snapshot{b.all.snapshot.mu, values}
	}
}

// Snapshot returns where the variable's values are, once its batch is sealed.
func (d *Dense) Snapshot() *Snapshot { return d.snapshot }

// Pull reads the snapshot. Pushes keep that fresh; without them, reading does.
// Under rounds, it changes only when the trainer has waited for one.
func (d *Dense) Pull(values []float32) {
	b := d.batch
	now, last := time.Since(epoch), b.fetched.Load()
	if now-time.Duration(last) > staleAfter && protocol.Eager(b.Mode) && b.fetched.CompareAndSwap(last, int64(now)) {
		b.Mark(Fetch | again)
	}
	d.snapshot.Read(0, values)
}

// Push merges a gradient, of which no value is larger than bound.
func (d *Dense) Push(ctx context.Context, grad []float32, bound float32) error {
	_, err := d.push(ctx, grad, bound)
	return err
}

func (d *Dense) push(ctx context.Context, grad []float32, bound float32) (flight uint64, _ error) {
	b, rule := d.batch, d.placement.Variable.Rule
	scale := update.ClipScale(rule, grad)
	// A sum that could overflow waits for the next flight, so that no push spoils another.
	err := b.enter(ctx, func() bool {
		return protocol.Eager(b.Mode) && (d.open.pushes >= b.MaxMerge || d.open.pushes > 0 && d.open.bound+float64(bound) > math.MaxFloat32/2)
	})
	if err != nil {
		return 0, err
	}
	if d.open.values == nil {
		d.open.values = make([]float32, len(grad))
	}
	eachClipped(rule, scale, grad, func(from int, span []float32) {
		if d.open.pushes == 0 {
			store(d.open.values, from, span)
		} else {
			kernel.Add(d.open.values[from:][:len(span)], span)
		}
	})
	d.open.pushes++
	d.open.bound += float64(bound)
	return b.accept(), nil
}

// PushPull pushes, waits for the flight, and reads the values that it brought.
// It reports whether the push was accepted. The two slices may be the same.
func (d *Dense) PushPull(ctx context.Context, grad []float32, bound float32, values []float32) (accepted bool, err error) {
	b := d.batch
	if flight, lent := d.lend(grad, values); lent {
		err = b.Await(ctx, flight)
		if d.reclaim(flight, grad); err != nil {
			d.pause(ctx, flight, values)
		}
		return true, err
	}
	flight, err := d.push(ctx, grad, bound)
	if err != nil {
		return false, err
	}
	if !protocol.Eager(b.Mode) {
		b.mu.Lock()
		b.askRound(0)
		flight = b.leave()
	}
	return true, d.collect(ctx, flight, values)
}

// collect waits for the values that include a flight.
func (d *Dense) collect(ctx context.Context, flight uint64, values []float32) error {
	b := d.batch
	err := b.Await(ctx, flight)
	if err == nil && !protocol.Eager(b.Mode) {
		err = b.Reach(ctx)
	}
	if err != nil {
		d.pause(ctx, flight, values)
		return err
	}
	d.snapshot.Read(0, values)
	return nil
}

// pause names no owner, since the push stands in any later session too.
func (d *Dense) pause(ctx context.Context, flight uint64, values []float32) {
	protocol.Pause(ctx, nil, func(ctx context.Context) error { return d.collect(ctx, flight, values) })
}

// lend starts a flight straight from the caller's slices if the batch is idle,
// which saves two passes over memory.
func (d *Dense) lend(grad, out []float32) (flight uint64, ok bool) {
	b := d.batch
	b.mu.Lock()
	if b.flying || b.open.pushes > 0 || b.closed != nil || update.Clips(d.placement.Variable.Rule) ||
		!protocol.Eager(b.Mode) || b.Compression != (Compression{}) {
		b.mu.Unlock()
		return 0, false
	}
	b.Ledger.Accept()
	d.open.pushes, b.open.pushes, b.open.step = 1, 1, b.Step.Load()
	b.launch()
	b.lender, b.loan, b.out = d, grad, out
	wake := !b.awake
	b.awake, flight = true, b.settled.Load()+1
	b.mu.Unlock()
	if wake {
		b.Wake()
	}
	return flight, true
}

// reclaim ends a loan. If the caller stopped waiting, the flight goes on from a copy.
func (d *Dense) reclaim(flight uint64, grad []float32) {
	b := d.batch
	b.mu.Lock()
	defer b.mu.Unlock()
	settled := b.settled.Load()
	if settled > flight || settled == flight && b.flying {
		return // a later flight has ended it
	}
	b.flightMu.Lock()
	defer b.flightMu.Unlock()
	if settled < flight && b.failure == nil {
		d.frozen.values = copyInto(d.frozen.values, grad)
	}
	for i := range b.views {
		b.views[i].lent.Recall()
		b.views[i].lent = nil
	}
	b.lender, b.loan, b.out = nil, nil, nil
}
