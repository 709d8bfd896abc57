package partition

import (
	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/update"
)

// dense holds a span of one large variable, or several small ones side by side.
type dense struct {
	values  []float32
	pieces  []piece
	version uint64 // counts changes, from 1
}

type piece struct {
	name          string
	values, state []float32
	rule          *update.Updater
}

func newDense(spec *Spec) (*dense, error) {
	length := func(i int) int {
		from, to := protocol.Span(protocol.Values(spec.Placements[i].Variable.GetShape()), spec.Index)
		return max(0, to-from)
	}
	total := 0
	for i := range spec.Placements {
		total += length(i)
	}
	d := &dense{values: make([]float32, total), version: 1}
	rest := d.values
	for i, p := range spec.Placements {
		rule, err := update.New(p.Variable.GetRule())
		if err != nil {
			return nil, err
		}
		n := length(i)
		d.pieces = append(d.pieces, piece{p.Variable.Name, rest[:n], make([]float32, rule.StateLen(n)), rule})
		rest = rest[n:]
	}
	return d, nil
}

func (d *dense) setRates(spec *Spec) {
	for i, p := range spec.Placements {
		d.pieces[i].rule.SetRate(p.Variable.Rule.Rate)
	}
}

func (d *dense) push(call *link.Call) error {
	n := 0
	for _, i := range call.Request.Pieces {
		if int(i) >= len(d.pieces) {
			return malformed(call)
		}
		n += len(d.pieces[i].values)
	}
	body, ok := Unpack(call.Body.Bytes(), Lengths{Values: n})
	if !ok {
		return malformed(call)
	}
	grads := body.Values
	for _, i := range call.Request.Pieces {
		p := &d.pieces[i]
		if !Finite(kernel.MaxAbs(grads[:len(p.values)])) {
			return notFinite(p.name, call)
		}
		grads = grads[len(p.values):]
	}
	grads = body.Values
	for _, i := range call.Request.Pieces {
		p := &d.pieces[i]
		p.rule.SetStep(call.Request.Step)
		p.rule.Apply(p.values, p.state, grads[:len(p.values)])
		grads = grads[len(p.values):]
	}
	d.version++
	return nil
}

func (d *dense) pull(call *link.Call) error {
	call.Reply.Version = d.version
	if call.Request.Version != d.version {
		call.Answer = call.NewAnswer(4 * len(d.values))
		call.Answer.Store(0, d.values)
	}
	return nil
}

// named returns the one piece that a load or a scan names, or nil.
func (d *dense) named(call *link.Call) *piece {
	if pieces := call.Request.Pieces; len(pieces) == 1 && int(pieces[0]) < len(d.pieces) {
		return &d.pieces[pieces[0]]
	}
	return nil
}

func (d *dense) load(call *link.Call) error {
	p := d.named(call)
	if p == nil {
		return malformed(call)
	}
	n := Lengths{Values: len(p.values)}
	if call.Request.Full {
		n.State = len(p.state)
	}
	b, ok := Unpack(call.Body.Bytes(), n)
	if !ok {
		return malformed(call)
	}
	copy(p.values, b.Values)
	if call.Request.Full {
		copy(p.state, b.State)
	} else {
		p.rule.InitState(p.values, p.state)
	}
	d.version++
	return nil
}

func (d *dense) scan(call *link.Call) error {
	p := d.named(call)
	if p == nil {
		return malformed(call)
	}
	call.Answer = Pack(Block{Values: p.values, State: p.state})
	return nil
}

func (d *dense) close() {}
