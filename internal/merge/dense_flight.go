package merge

import (
	"time"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/wire"
)

func (b *DenseBatch) freeze(want Want) {
	for _, d := range b.variables {
		// Writing to a variable without need would take it from the cache of the core that pushes.
		if want&Send != 0 && d.open.pushes > 0 {
			d.open, d.frozen = sum{values: d.frozen.values}, d.open
		} else if d.frozen.pushes > 0 {
			d.frozen.pushes = 0
		}
	}
	b.lender, b.loan, b.out = nil, nil, nil
	for i := range b.views {
		b.views[i].asked = false
	}
	b.fetched.Store(int64(time.Since(epoch)))
}

func (b *DenseBatch) fill(route int, call *link.Call) bool {
	if !b.views[route].ask(call) {
		return false
	}
	l, r, n := &b.lanes[route], &call.Request, 0
	rest := l.want&Rest != 0
	sends := func(d *Dense) bool { return d.frozen.pushes > 0 || rest && d.owes[route] }
	r.Op = wire.Op_OP_PULL
	from, to := b.all.span(route)
	call.Expect = 4 * (to - from)
	for _, d := range b.variables {
		if sends(d) {
			from, to := d.span(route)
			r.Op, r.Pieces = wire.Op_OP_PUSH, append(r.Pieces, d.placement.Piece)
			n += to - from
		}
	}
	if !b.plain() {
		x := b.terms(l, call)
		x.Mirror, x.Serial, x.Again = !b.Compression.Pull.Exact(), b.views[route].serial, l.want&(again|Exact) != 0
	}
	if n == 0 {
		return true
	}
	conn := b.Routes[route].Conn()
	if b.lender != nil && len(r.Pieces) == 1 {
		from, to := b.lender.span(route)
		if call.Body = conn.Lend(kernel.Bytes(b.loan[from:to])); call.Body != nil {
			b.views[route].lent = call.Body
			return true
		}
	}
	call.Body = conn.NewBuffer(4 * n)
	at := 0
	for _, d := range b.variables {
		if sends(d) {
			at += d.store(route, call.Body, at)
		}
	}
	if !b.Compression.Push.Exact() {
		b.compress(route, call, sends)
	}
	return true
}

// store puts the variable's frozen gradient for a route in a payload, and returns its length.
func (d *Dense) store(route int, payload *link.Buffer, at int) int {
	from, to := d.span(route)
	switch values := kernel.View[float32](payload.B)[at:][:to-from]; {
	case d.frozen.pushes == 0:
		clear(values)
	case d == d.batch.lender:
		payload.Store(at, d.batch.loan[from:to])
	case d.mean:
		kernel.Scale(values, 1/float32(d.frozen.pushes), d.frozen.values[from:to])
	default:
		payload.Store(at, d.frozen.values[from:to])
	}
	return to - from
}

// compress replaces a payload with its code, after adding what earlier codes left out.
func (b *DenseBatch) compress(route int, call *link.Call, sends func(*Dense) bool) {
	spec, feedback := b.codec(b.lanes[route].want&Rest != 0)
	each := func(visit func(d *Dense, rest, values []float32)) {
		values := kernel.View[float32](call.Body.B)
		for _, d := range b.variables {
			if from, to := d.span(route); sends(d) {
				if d.rest == nil {
					d.rest = make([]float32, d.snapshot.Len())
				}
				visit(d, d.rest[from:to], values[:to-from])
				values = values[to-from:]
			}
		}
	}
	each(func(d *Dense, rest, values []float32) {
		if x := call.Request.Exchange; d.frozen.pushes == 0 {
			x.Amends = append(x.Amends, d.placement.Piece)
		}
		kernel.Add(values, rest)
		copy(rest, values)
	})
	body := call.Body
	if values := kernel.View[float32](body.B); !spec.Exact() {
		defer body.Release()
		body, call.Request.Exchange.Coded = partition.Squeeze(spec, values, values), true
	}
	each(func(d *Dense, rest, decoded []float32) {
		if d.owes[route] = feedback; feedback {
			kernel.Axpy(rest, -1, decoded)
		} else {
			clear(rest)
		}
	})
	call.Body = body
}

func (b *DenseBatch) install(route int, call *link.Call) error {
	b.views[route].answered()
	answer, room, err := b.views[route].take(call)
	defer room.Release()
	if answer == nil {
		return err
	}
	span, err := b.all.part(route, answer)
	if err != nil {
		return err
	}
	from, _ := b.all.span(route)
	if call.Reply.Coded {
		b.all.snapshot.add(from, span)
		return nil
	}
	if b.all.snapshot.Write(from, span); b.lender != nil {
		if span, err = b.lender.part(route, answer); err == nil {
			store(b.out, from, span)
		}
	}
	return err
}

// refuse forgets what compression held back, which may not be finite either.
func (b *DenseBatch) refuse(route int, _ *link.Call) {
	b.views[route].answered()
	for _, d := range b.variables {
		if from, to := d.span(route); d.owes[route] {
			clear(d.rest[from:to])
		}
	}
}
