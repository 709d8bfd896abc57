package merge

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/link"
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
	versions  []uint64 // of each partition's snapshot
	sent      []bool
	fetched   atomic.Int64 // when the last flight began, since epoch
}

// Dense is one variable of a DenseBatch.
type Dense struct {
	batch     *DenseBatch
	placement *wire.Placement
	snapshot  *Snapshot
	mean      bool

	open, frozen sum
	// While a PushPull waits, its flight reads the gradient from loan and writes the values to out.
	loan, out []float32
}

type sum struct {
	values []float32 // made at the first push
	pushes int
	bound  float64 // on the size of any value
}

// NewDenseBatch returns a batch without variables.
func NewDenseBatch(config Config) *DenseBatch {
	b := &DenseBatch{versions: make([]uint64, len(config.Routes)), sent: make([]bool, len(config.Routes))}
	b.Config, b.cargo = config, b
	return b
}

// Add adds a variable, before the batch is first used. With mean, merged pushes are averaged.
func (b *DenseBatch) Add(p *wire.Placement, snapshot *Snapshot, mean bool) *Dense {
	d := &Dense{batch: b, placement: p, snapshot: snapshot, mean: mean}
	b.variables = append(b.variables, d)
	return d
}

// Pull reads the snapshot. Pushes keep that fresh; without them, reading does.
func (d *Dense) Pull(values []float32) {
	b := d.batch
	if now, last := time.Since(epoch), b.fetched.Load(); now-time.Duration(last) > staleAfter && b.fetched.CompareAndSwap(last, int64(now)) {
		b.Mark(true)
	}
	d.snapshot.Read(0, values)
}

// Push merges a gradient, of which no value is larger than bound, and returns its flight.
func (d *Dense) Push(ctx context.Context, grad []float32, bound float32) (uint64, error) {
	b, rule := d.batch, d.placement.Variable.Rule
	scale := update.ClipScale(rule, grad)
	// A sum that could overflow waits for the next flight, so that no push spoils another.
	err := b.enter(ctx, func() bool {
		return d.open.pushes >= b.MaxMerge || d.open.pushes > 0 && d.open.bound+float64(bound) > math.MaxFloat32/2
	})
	if err != nil {
		return 0, err
	}
	if d.open.values == nil {
		d.open.values = make([]float32, len(grad))
	}
	var scratch *link.Buffer
	if update.Clips(rule) {
		scratch = link.NewBuffer(4 * min(len(grad), protocol.PartitionValues))
		defer scratch.Release()
	}
	for from, to := range spans(len(grad)) {
		span := grad[from:to]
		if scratch != nil {
			span = kernel.View[float32](scratch.B)[:to-from]
			update.Clip(rule, span, scale, grad[from:to])
		}
		if d.open.pushes == 0 {
			store(d.open.values, from, span)
		} else {
			kernel.Add(d.open.values[from:to], span)
		}
	}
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
		d.reclaim(flight, grad)
		return true, err
	}
	flight, err := d.Push(ctx, grad, bound)
	if err != nil {
		return false, err
	}
	if err = b.Await(ctx, flight); err == nil {
		d.snapshot.Read(0, values)
	}
	return true, err
}

// lend starts a flight straight from the caller's slices if the batch is idle,
// which saves two passes over memory.
func (d *Dense) lend(grad, out []float32) (flight uint64, ok bool) {
	b := d.batch
	b.mu.Lock()
	if b.flying || b.open.pushes > 0 || b.closed != nil || update.Clips(d.placement.Variable.Rule) {
		b.mu.Unlock()
		return 0, false
	}
	b.Ledger.Accept()
	d.open.pushes, b.open.pushes, b.open.step = 1, 1, b.Step.Load()
	b.launch()
	d.loan, d.out = grad, out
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
	d.loan, d.out = nil, nil
}

func (b *DenseBatch) freeze() {
	for _, d := range b.variables {
		d.open, d.frozen = sum{values: d.frozen.values}, d.open
		d.loan, d.out = nil, nil
	}
	clear(b.sent)
	b.fetched.Store(int64(time.Since(epoch)))
}

func (b *DenseBatch) fill(route int, call *link.Call) bool {
	if b.sent[route] {
		return false
	}
	b.sent[route] = true
	r, n := &call.Request, 0
	r.Op, r.Version = wire.Op_OP_PULL, b.versions[route]
	for _, d := range b.variables {
		from, to := protocol.Span(d.snapshot.Len(), route)
		call.Expect += 4 * (to - from)
		if d.frozen.pushes > 0 {
			r.Op, r.Pieces = wire.Op_OP_PUSH, append(r.Pieces, d.placement.Piece)
			n += to - from
		}
	}
	if n == 0 {
		return true
	}
	// The payload is a copy, small enough to stay in cache, so a link never holds a caller's memory.
	call.Body = b.Routes[route].Shard.Conn().NewBuffer(4 * n)
	at := 0
	for _, d := range b.variables {
		if d.frozen.pushes == 0 {
			continue
		}
		from, to := protocol.Span(d.snapshot.Len(), route)
		switch {
		case d.loan != nil:
			call.Body.Store(at, d.loan[from:to])
		case d.mean:
			kernel.Scale(kernel.View[float32](call.Body.B)[at:][:to-from], 1/float32(d.frozen.pushes), d.frozen.values[from:to])
		default:
			call.Body.Store(at, d.frozen.values[from:to])
		}
		at += to - from
	}
	return true
}

func (b *DenseBatch) install(route int, call *link.Call) error {
	if call.Reply.Version == b.versions[route] {
		return nil
	}
	b.versions[route] = call.Reply.Version
	answer := call.Answer.Bytes()
	for _, d := range b.variables {
		from, to := protocol.Span(d.snapshot.Len(), route)
		start, end := 4*int(d.placement.Offset), 4*(int(d.placement.Offset)+to-from)
		if end > len(answer) {
			return protocol.Errorf(protocol.ErrInternal, "a shard sent %d bytes for %q, want %d", len(answer), d.placement.Variable.Name, end)
		}
		span := kernel.View[float32](answer[start:end])
		d.snapshot.write(from, span)
		if d.out != nil {
			store(d.out, from, span)
		}
	}
	return nil
}
