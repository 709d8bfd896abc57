package partition

import (
	"iter"
	"slices"

	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/wire"
)

func (d *dense) rounds(call *link.Call) iter.Seq[*round] {
	return func(yield func(*round) bool) {
		visit := func(i int) bool { return i >= len(d.pieces) || d.pieces[i].round == nil || yield(d.pieces[i].round) }
		if call == nil {
			for i := 0; i < len(d.pieces) && visit(i); i++ { //nolint:revive // the work is in visit
			}
			return
		}
		for _, i := range call.Request.Exchange.Held {
			if !visit(int(i)) {
				return
			}
		}
	}
}

func (d *dense) prepare(call *link.Call) error {
	r, x := &call.Request, call.Request.Exchange
	if _, err := SpecOf(x.Answer); err != nil || d.length(x.Held) < 0 || r.Op != wire.Op_OP_EXCHANGE {
		return malformed(call)
	}
	if x.Mirror {
		return refusal("variable", d.pieces[0].name, d.payMirror(call))
	}
	return nil
}

func (d *dense) take(call *link.Call) (shares []float32, err error) {
	r, x := &call.Request, call.Request.Exchange
	n, mirror := d.length(r.Pieces), d.mirrors[holder{r.Session, r.Stream}]
	if n < 0 || x.Combine != 0 && (len(x.Dots) != len(r.Pieces) || x.Mirror && mirror == nil) {
		return nil, malformed(call)
	}
	room, payload := Floats(n)
	defer room.Release()
	if x.Coded {
		if Expand(call.Body.Bytes(), payload) != nil {
			return nil, malformed(call)
		}
	} else if payload = kernel.View[float32](call.Body.Bytes()); len(call.Body.Bytes()) != 4*n {
		return nil, malformed(call)
	}
	bounds := make([]float32, 0, 8)
	for p, values := range d.pushed(call, payload) {
		if bounds = append(bounds, kernel.MaxAbs(values)); !p.round.fits(bounds[len(bounds)-1]) {
			return nil, notFinite(p.name, call)
		}
		if p.round.takes(x) {
			if err := d.payRound(p); err != nil {
				return nil, refusal("variable", p.name, err)
			}
		}
	}
	i, changed := 0, false
	for p, values := range d.pushed(call, payload) {
		amends := slices.Contains(x.Amends, r.Pieces[i])
		share, gathered := float32(1), p.round.takes(x) && !amends
		switch weight := p.round.weight(x); {
		case gathered:
			p.gather(values)
			p.round.add(r.Session, r.Step, bounds[i])
		case x.Combine == 0:
			p.applyAlone(values, weight, r.Step, amends)
		case p.round.gathers(x):
			kernel.Axpy(p.values, weight, values)
		default:
			share = d.combine(call, p, mirror, geo.Arrival{Values: values, Dot: x.Dots[i]})
		}
		if x.Combine != 0 {
			shares = append(shares, share)
		}
		if x.Combine != 0 && x.Mirror { // it moves as the caller's base does
			kernel.Axpy(mirror.values[p.offset:][:len(values)], share, values)
			mirror.exact = false
		}
		if i++; !gathered {
			p.record(r.Session)
			changed = true
		}
	}
	if changed {
		d.version++
	}
	return shares, nil
}

// combine applies a trainer's movement by its rule.
func (d *dense) combine(call *link.Call, p *piece, m *mirror, a geo.Arrival) (share float32) {
	x := call.Request.Exchange
	a.Missed, a.Trainers = p.missed(call.Request.Session), d.trainers
	call.Reply.Company = call.Reply.Company || a.Missed > 0
	if x.Mirror && geo.Rule(x.Combine).Blends() {
		room, target := Floats(len(a.Values))
		defer room.Release()
		m.aim(p.offset, a.Values, target)
		a.Values = target
	}
	return geo.Rule(x.Combine).Combine(p.values, a)
}

func (p *piece) gather(values []float32) {
	if len(p.round.sessions) == 0 {
		p.sum = append(p.sum[:0], values...)
	} else {
		kernel.Add(p.sum, values)
	}
}

// applyAlone leaves grad as it is: it may lie in memory that its sender shares, and will send again.
func (p *piece) applyAlone(grad []float32, weight float32, step uint64, amends bool) {
	if weight != 1 {
		room, scaled := Floats(len(grad))
		defer room.Release()
		kernel.Scale(scaled, weight, grad)
		grad = scaled
	}
	if amends {
		p.rule.Amend(p.values, p.state, grad)
	} else {
		p.apply(grad, step)
	}
}

func (d *dense) closeRound(p *piece, r *round) error {
	mean := 1 / float32(len(r.sessions))
	if r.outer == nil {
		kernel.Scale(p.sum, mean, p.sum)
		p.apply(p.sum, r.step)
	} else {
		if len(p.velocity) == 0 {
			p.velocity = make([]float32, r.outer.StateLen(len(p.values)))
		}
		kernel.Scale(p.sum, -mean, p.sum) // a gradient points against the movement
		r.outer.SetStep(r.step)
		r.outer.Apply(p.values, p.velocity, p.sum)
	}
	p.record(0)
	d.version++
	return nil
}

func (d *dense) show(call *link.Call, closed bool) error {
	r, x := &call.Request, call.Request.Exchange
	if r.Op != wire.Op_OP_EXCHANGE {
		return malformed(call)
	}
	shown := closed && !x.Quiet
	if x.Mirror {
		spec, _ := SpecOf(x.Answer) // prepare has checked it
		shown = d.showMirrored(call, spec, shown)
	} else if shown {
		_ = d.pull(call) // never fails
	}
	if x.Combine == 0 {
		return nil
	}
	for _, i := range x.Held {
		if call.Reply.Rates = append(call.Reply.Rates, d.pieces[i].rate); shown {
			d.pieces[i].tell(r.Session)
		}
	}
	return nil
}
