package merge

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
)

// LocalBatch is DenseBatch for the modes in which the rule runs on the trainer.
type LocalBatch struct {
	Batch
	variables []*LocalDense
	rule      geo.Rule
	views     []view
	flying    []flyingSpans
	arrived   atomic.Bool // whether any span has

	visiting sync.Mutex // held while attached values are read or written
	adopted  atomic.Bool
}

// flyingSpans is one route's movement, from fill until its answer.
type flyingSpans struct {
	variables []*LocalDense
	room      *link.Buffer
	sent      []float32 // as the shard will decode it
}

// LocalDense is one variable of a LocalBatch. Its snapshot is the working copy, whose lock guards the rest.
type LocalDense struct {
	batch *LocalBatch
	piece
	anchor, base []float32
	rule         *update.Updater
	spans        []span
	outside      Outside // under the batch's visiting
}

type span struct {
	state []float32    // of the rule
	taken *link.Buffer // movement that was cut off, and has yet to leave
	// Whether it was pushed since it last left; compression left some out; it awaits an answer; its base has moved.
	moved, owed, flying, arrived bool
}

// NewLocalBatch returns a batch without variables.
func NewLocalBatch(config Config) *LocalBatch {
	b := &LocalBatch{
		rule:  cmp.Or(geo.Rule(config.Mode.Combine), geo.Leap),
		views: make([]view, len(config.Routes)), flying: make([]flyingSpans, len(config.Routes)),
	}
	if config.Mode.Kind == wire.Mode_KIND_DILOCO {
		b.rule = geo.Sum // rounds take plain movement
	}
	b.init(config, b, 0)
	return b
}

// Add adds a variable, before the batch is first used.
func (b *LocalBatch) Add(p *wire.Placement, snapshot *Snapshot) (*LocalDense, error) {
	rule, err := update.New(p.Variable.Rule)
	if err != nil {
		return nil, err
	}
	n := snapshot.Len()
	d := &LocalDense{batch: b, piece: piece{p, snapshot}, rule: rule, anchor: make([]float32, n), base: make([]float32, n), spans: make([]span, len(b.Routes))}
	snapshot.Read(0, d.anchor)
	b.variables, b.held = append(b.variables, d), append(b.held, p.Piece)
	return d, nil
}

// visit runs op on a route's span, under the lock.
func (d *LocalDense) visit(route int, op func(geo.Copy, *span)) {
	from, to := d.span(route)
	d.snapshot.mu.Lock()
	defer d.snapshot.mu.Unlock()
	op(geo.Copy{Values: d.snapshot.values[from:to], Anchor: d.anchor[from:to], Base: d.base[from:to]}, &d.spans[route])
}

// Pull reads the working copy.
func (d *LocalDense) Pull(values []float32) { d.snapshot.Read(0, values) }

// Push runs the rule on the working copy.
func (d *LocalDense) Push(ctx context.Context, grad []float32, _ float32) error {
	b, rule := d.batch, d.placement.Variable.Rule
	scale := update.ClipScale(rule, grad)
	if err := b.enter(ctx, func() bool { return false }); err != nil {
		return err
	}
	eachClipped(rule, scale, grad, func(from int, grad []float32) {
		d.visit(from/protocol.PartitionValues, func(c geo.Copy, s *span) {
			if s.state == nil {
				s.state = make([]float32, d.rule.StateLen(len(grad)))
				d.rule.InitState(c.Values, s.state)
			}
			d.rule.SetStep(b.Step.Load())
			d.rule.Apply(c.Values, s.state, grad)
			s.moved = true
		})
	})
	b.accept()
	return nil
}

// PushPull is Push and Pull, and waits for nothing. It reports whether the push was accepted.
func (d *LocalDense) PushPull(ctx context.Context, grad []float32, bound float32, values []float32) (accepted bool, err error) {
	if err = d.Push(ctx, grad, bound); err == nil {
		d.Pull(values)
	}
	return err == nil, err
}

// SetRate changes the local rule's rate.
func (d *LocalDense) SetRate(rate float64) {
	d.snapshot.mu.Lock()
	defer d.snapshot.mu.Unlock()
	d.rule.SetRate(rate)
}

func (b *LocalBatch) freeze(Want) {
	for i := range b.views {
		b.views[i].asked = false
	}
}

func (b *LocalBatch) fill(route int, call *link.Call) bool {
	if !b.views[route].ask(call) {
		return false
	}
	l := &b.lanes[route]
	x := b.terms(l, call)
	x.Combine, x.Quiet, x.Again = uint32(b.rule), l.want&Fetch == 0, l.want&Exact != 0
	x.Mirror, x.Serial = b.Compression != Compression{}, b.views[route].serial
	for _, d := range b.variables {
		from, to := d.span(route)
		call.Expect += 4 * (to - from)
	}
	if l.want&Send != 0 {
		b.pack(route, call)
	}
	if call.Body == nil && x.Quiet {
		call.Reset()
		return false
	}
	return true
}

// pack makes a payload of the spans that have moved.
func (b *LocalBatch) pack(route int, call *link.Call) {
	x, f, rest := call.Request.Exchange, &b.flying[route], b.lanes[route].want&Rest != 0
	room, payload := partition.Floats(call.Expect / 4)
	f.room, f.sent = partition.Floats(len(payload))
	n, stride := 0, float32(1)
	if b.views[route].company && !rest {
		stride = b.rule.Stride()
	}
	for _, d := range b.variables {
		d.visit(route, func(c geo.Copy, s *span) {
			delta := f.sent[n:][:len(c.Values)]
			if s.flying = s.take(c, delta, rest); !s.flying {
				return
			}
			if stride != 1 {
				kernel.Scale(delta, stride, delta)
			}
			out := payload[n:][:len(delta)]
			// A blend starts from the base, since the values lack what has yet to land.
			if n += copy(out, delta); b.rule.Blends() && !x.Mirror {
				kernel.Add(out, c.Base)
			}
			f.variables, call.Request.Pieces = append(f.variables, d), append(call.Request.Pieces, d.placement.Piece)
		})
	}
	room.B, payload, f.sent = room.B[:4*n], payload[:n], f.sent[:n]
	spec, feedback := b.codec(rest)
	switch {
	case n == 0:
		room.Release()
		f.release()
		return
	case spec.Exact():
		call.Body = room
	default:
		defer room.Release()
		call.Body, x.Coded = partition.Squeeze(spec, payload, f.sent), true
		kernel.Axpy(payload, -1, f.sent)
		kernel.Scale(payload, 1/stride, payload) // or what is left out would grow at every exchange
	}
	f.each(route, func(c geo.Copy, s *span, at int) {
		if x.Dots, s.owed = append(x.Dots, c.Dot(f.sent[at:][:len(c.Values)])), feedback; feedback {
			c.Return(payload[at:][:len(c.Values)])
		}
	})
}

// take puts the movement to send in delta, and reports whether there is any.
// Values that have not moved are no news, and would pull a blend back to where they are.
func (s *span) take(c geo.Copy, delta []float32, rest bool) bool {
	switch {
	case s.moved && s.taken == nil || rest && (s.moved || s.owed):
		c.Take(delta)
		s.moved, s.owed = false, false
	case s.taken == nil:
		return false
	default:
		clear(delta)
	}
	if s.taken != nil {
		kernel.Add(delta, kernel.View[float32](s.taken.B))
		s.taken.Release()
		s.taken = nil
	}
	return kernel.MaxAbs(delta) != 0
}

func (b *LocalBatch) cut(routes func(int) bool) {
	for route := range b.views {
		for i := 0; i < len(b.variables) && routes(route); i++ {
			b.variables[i].visit(route, func(c geo.Copy, s *span) {
				if !s.flying && s.taken == nil {
					room, delta := partition.Floats(len(c.Values))
					if clear(delta); s.moved {
						s.take(c, delta, false)
					}
					s.taken = room
				}
			})
		}
	}
}

// each visits the flying spans, with where each lies in the payload.
func (f *flyingSpans) each(route int, visit func(c geo.Copy, s *span, at int)) {
	at := 0
	for _, d := range f.variables {
		d.visit(route, func(c geo.Copy, s *span) {
			visit(c, s, at)
			at += len(c.Values)
		})
	}
}

func (f *flyingSpans) release() {
	f.room.Release()
	*f = flyingSpans{variables: f.variables[:0]}
}

func (b *LocalBatch) install(route int, call *link.Call) error {
	f, reply := &b.flying[route], &call.Reply
	defer f.release()
	if len(reply.Shares) != len(f.variables) || len(reply.Rates) != len(b.variables) {
		return protocol.Errorf(protocol.ErrInternal, "a shard sent %d verdicts for %d variables", len(reply.Shares), len(f.variables))
	}
	answer, room, err := b.views[route].take(call)
	defer room.Release()
	if err != nil {
		return err
	}
	if len(f.variables) > 0 {
		b.views[route].company = reply.Company
	}
	shares, sent := reply.Shares, f.sent
	for i, d := range b.variables {
		var news []float32
		if answer != nil {
			if news, err = d.part(route, answer); err != nil {
				return err
			}
		}
		d.visit(route, func(c geo.Copy, s *span) {
			if d.rule.SetRate(reply.Rates[i]); s.flying {
				c.Settle(b.rule, sent[:len(c.Values)], shares[0])
				s.flying, s.arrived, shares, sent = false, true, shares[1:], sent[len(c.Values):]
			}
			if s.arrived = s.arrived || news != nil; reply.Coded {
				kernel.Add(c.Base, news)
			} else {
				copy(c.Base, news)
			}
		})
	}
	b.arrived.Store(true)
	return nil
}

// refuse puts the spans back to their base, since they may hold NaN.
func (b *LocalBatch) refuse(route int, _ *link.Call) {
	f := &b.flying[route]
	f.each(route, func(c geo.Copy, s *span, _ int) {
		copy(c.Values, c.Base)
		copy(c.Anchor, c.Base)
		*s = span{}
	})
	f.release()
}

func (b *LocalBatch) land() (refusal error) {
	if !b.arrived.Swap(false) {
		return nil
	}
	b.visiting.Lock()
	defer b.visiting.Unlock()
	for _, d := range b.variables {
		for route := range d.spans {
			d.visit(route, func(c geo.Copy, s *span) {
				if !s.arrived || s.flying || s.taken != nil {
					return
				}
				refusal = cmp.Or(refusal, d.read(route, c, s))
				c.Land()
				s.arrived = false
				d.write(route, c)
			})
		}
	}
	return refusal
}
