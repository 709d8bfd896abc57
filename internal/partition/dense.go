package partition

import (
	"iter"
	"slices"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/update"
)

// dense holds a span of one large variable, or several small ones side by side.
type dense struct {
	*common
	values  []float32
	pieces  []piece
	version uint64

	trainers int
	mirrors  map[holder]*mirror
	prepaid  int64 // for the next mirror
}

type piece struct {
	name          string
	offset        int
	values, state []float32
	rule          *update.Updater
	rate          float64

	hearsay
	round    *round    // nil unless trainers wait for each other
	sum      []float32 // of the open round
	velocity []float32 // the state of DiLoCo's outer rule
	paid     int64     // for those two
}

func newDense(spec *Spec, c *common) (*dense, error) {
	length := func(i int) int {
		from, to := protocol.Span(protocol.Values(spec.Placements[i].Variable.GetShape()), spec.Index)
		return max(0, to-from)
	}
	rules, total := make([]*update.Updater, len(spec.Placements)), 0
	for i, p := range spec.Placements {
		var err error
		if rules[i], err = update.New(p.Variable.GetRule()); err != nil {
			return nil, err
		}
		if err := c.account.Take(pieceBytes(rules[i], length(i))); err != nil {
			return nil, refusal("variable", p.Variable.Name, err)
		}
		total += length(i)
	}
	d := &dense{common: c, values: make([]float32, total), version: 1, mirrors: map[holder]*mirror{}}
	rest := d.values
	for i, p := range spec.Placements {
		rule, n := rules[i], length(i)
		d.pieces = append(d.pieces, piece{
			name: p.Variable.Name, offset: total - len(rest), values: rest[:n], state: make([]float32, rule.StateLen(n)), rule: rule,
		})
		rest = rest[n:]
	}
	return d, nil
}

func (d *dense) configure(spec *Spec, renew bool) {
	d.trainers = len(spec.Trainers)
	for h, m := range d.mirrors {
		if !slices.Contains(spec.Sessions, h.session) {
			d.account.Adjust(-m.paid)
			delete(d.mirrors, h)
		}
	}
	for i, placement := range spec.Placements {
		p := &d.pieces[i]
		p.rate = placement.Variable.Rule.Rate
		p.rule.SetRate(p.rate)
		p.retain(spec.Sessions)
		var renewed bool
		if p.round, renewed = p.round.follow(placement, spec.Trainers, renew, func(r *round) error { return d.closeRound(p, r) }); renewed {
			d.account.Adjust(-p.paid)
			p.sum, p.velocity, p.paid = nil, nil, 0
		}
	}
}

func (d *dense) changes() uint64 { return d.version }
func (d *dense) step() uint64    { return 0 }
func (d *dense) setStep(uint64)  {}

// length returns how many values some pieces have, or -1 if one does not exist or they repeat too often to fit.
func (d *dense) length(pieces []uint32) (n int) {
	for _, i := range pieces {
		if int(i) >= len(d.pieces) || n+len(d.pieces[i].values) > len(d.values) {
			return -1
		}
		n += len(d.pieces[i].values)
	}
	return n
}

// pushed yields each piece of a push, with its part of the payload.
func (d *dense) pushed(call *link.Call, payload []float32) iter.Seq2[*piece, []float32] {
	return func(yield func(*piece, []float32) bool) {
		rest := payload
		for _, i := range call.Request.Pieces {
			p := &d.pieces[i]
			if !yield(p, rest[:len(p.values)]) {
				return
			}
			rest = rest[len(p.values):]
		}
	}
}

func (d *dense) push(call *link.Call) error {
	body, ok := Unpack(call.Body.Bytes(), Lengths{Values: d.length(call.Request.Pieces)})
	if !ok {
		return malformed(call)
	}
	for p, grad := range d.pushed(call, body.Values) {
		if !Finite(kernel.MaxAbs(grad)) {
			return notFinite(p.name, call)
		}
	}
	for p, grad := range d.pushed(call, body.Values) {
		p.apply(grad, call.Request.Step)
		p.record(call.Request.Session)
	}
	d.version++
	return nil
}

func (p *piece) apply(grad []float32, step uint64) {
	p.rule.SetStep(step)
	p.rule.Apply(p.values, p.state, grad)
}

func (d *dense) pull(call *link.Call) error {
	if call.Request.Version != d.version {
		d.showAll(call)
	}
	return nil
}

func (d *dense) showAll(call *link.Call) {
	if d.replaying {
		return
	}
	if call.Request.Exchange == nil { // so nothing more happens to the values in this call
		if d.shown = call.LendAnswer(kernel.Bytes(d.values)); d.shown != nil {
			call.Answer = d.shown
			return
		}
	}
	call.Answer = call.NewAnswer(4 * len(d.values))
	call.Answer.Store(0, d.values)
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
	if call.Request.Version != d.version {
		call.Answer = Pack(Block{Values: p.values, State: p.state})
	}
	return nil
}

func (d *dense) close() {}
