package partition

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/internal/codec"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/optim"
)

// script draws the maps and calls of a job: mostly as trainers would make them, sometimes not.
type script struct {
	*rapid.T
	spec    *Spec
	combine geo.Rule // 0 unless trainers send movement
	now     time.Time
	step    uint64
	callers map[uint64]*caller
}

// caller is what a trainer remembers.
type caller struct {
	sequence, clock, serial, version, cursor uint64
	last                                     *link.Call
}

func pick[T any](s *script, from ...T) T { return from[s.below(len(from))] }

// below is uniform, unlike rapid's own ranges, and so reaches deep states.
func (s *script) below(n int) int {
	return int(rapid.Uint64().Draw(s.T, "") * 0x9e3779b97f4a7c15 >> 33 % uint64(n))
}

func (s *script) oneIn(n int) bool { return s.below(n) == n-1 }

func (s *script) rule(rules ...optim.Rule) *wire.Rule {
	rule, err := update.Encode(pick(s, rules...))
	if err != nil {
		s.Fatal(err)
	}
	if s.oneIn(2) {
		rule.Schedule = &wire.Schedule{Kind: wire.Schedule_KIND_COSINE, Warmup: 2, Steps: 40, Factor: 0.1}
	}
	return rule
}

func newScript(t *rapid.T) *script {
	s := &script{T: t, now: time.Unix(0, 1), callers: map[uint64]*caller{}, spec: &Spec{}}
	variable := func(name string) *wire.Variable {
		v := &wire.Variable{Name: name, Rule: s.rule(optim.SGD{Rate: 0.5}, optim.Momentum{Rate: 0.1}, optim.Adagrad{Rate: 0.1},
			optim.RowAdagrad{Rate: 0.1}, optim.AdamW{Rate: 0.1, Decay: 0.1}, optim.FTRL{Rate: 0.1, L1: 0.01})}
		s.spec.Placements = append(s.spec.Placements, &wire.Placement{Variable: v, Partitions: 1})
		return v
	}
	if s.oneIn(2) {
		variable("t").Table = &wire.Table{
			Dim: 4, Init: wire.Table_INIT_NORMAL, InitScale: 1,
			Admit: pick[uint32](s, 0, 0, 2), MaxBytes: pick[uint64](s, 0, 3600), MaxAge: pick[uint64](s, 0, 3),
		}
	} else {
		for i := range 1 + s.below(3) {
			variable(fmt.Sprint("d", i)).Shape = []int64{pick[int64](s, 1, 7, 300)}
		}
	}
	s.remap(true)
	return s
}

func (s *script) table() bool { return s.spec.Placements[0].Variable.Table != nil }

func (s *script) mode() *wire.Mode {
	s.combine = 0
	mode := &wire.Mode{Kind: wire.Mode_Kind(s.below(6))}
	switch mode.Kind {
	case wire.Mode_KIND_UNSPECIFIED:
		return nil
	case wire.Mode_KIND_GEO:
		s.combine = pick(s, geo.Overlap, geo.Blend, geo.Paddle, geo.Sum, geo.Leap)
		return nil
	case wire.Mode_KIND_HALF_ASYNC:
		mode.Quorum, mode.Grace = 1, pick[int64](s, 0, 5, 50)
	case wire.Mode_KIND_DILOCO:
		s.combine, mode.Outer = geo.Sum, s.rule(optim.Momentum{Rate: 0.7, Nesterov: true}, optim.Momentum{Rate: 0.7}, optim.SGD{Rate: 1})
	}
	return mode
}

// remap makes the next spec, with another roster and rate, and perhaps another mode.
func (s *script) remap(newMode bool) {
	next, mode := &Spec{}, s.spec.Placements[0].Mode
	if newMode {
		mode = s.mode()
	}
	for session := range uint64(4) {
		if s.oneIn(3) {
			delete(s.callers, session+1)
			continue
		}
		next.Sessions = append(next.Sessions, session+1)
		next.Trainers = append(next.Trainers, &wire.Trainer{Session: session + 1, Node: fmt.Sprint(session), Away: s.oneIn(8)})
	}
	for _, p := range s.spec.Placements {
		p = proto.CloneOf(p)
		p.Mode, p.Variable.Rule.Rate, p.Exempt = mode, pick(s, 0.1, 0.25), pick(s, nil, nil, []uint64{2})
		next.Placements = append(next.Placements, p)
	}
	s.spec = next
}

func (s *script) floats(n int) []float32 {
	x, seed := make([]float32, n), float64(s.below(1000))
	for i := range x {
		x[i] = float32(math.Sin(seed + float64(i*i)))
	}
	if n > 0 && s.oneIn(25) {
		x[0] = float32(math.NaN())
	}
	return x
}

func (s *script) ids() []uint64 {
	set, span := map[uint64]bool{}, pick(s, 8, 200)
	for range 1 + s.below(12) {
		set[uint64(s.below(span))] = true
	}
	return slices.Sorted(maps.Keys(set))
}

func (s *script) codec() codec.Spec {
	spec := codec.Spec{Format: codec.Format(s.below(5)), Pick: codec.Pick(s.below(3))}
	if spec.Pick != codec.All {
		spec.Share = 0.3
	}
	return spec
}

// call draws a session's next call, or its last again.
func (s *script) call() *link.Call {
	session := uint64(1 + s.below(4))
	if len(s.spec.Sessions) > 0 && !s.oneIn(20) {
		session = pick(s, s.spec.Sessions...)
	}
	if s.callers[session] == nil {
		s.callers[session] = &caller{}
	}
	c := s.callers[session]
	if c.last != nil && s.oneIn(10) {
		return c.last
	}
	s.step += uint64(s.below(5) / 4)
	call := &link.Call{From: "trainer"}
	r := &call.Request
	r.Session, r.Step, r.Version, r.Full, r.Exchange = session, s.step, c.version, s.oneIn(2), &wire.Exchange{}
	r.Op = pick(s, wire.Op_OP_EXCHANGE, pick(s, wire.Op_OP_EXCHANGE, wire.Op_OP_PUSH, wire.Op_OP_CHANGES), wire.Op(4+s.below(10)))
	x := r.Exchange
	if s.spec.Placements[0].Mode != nil && !s.oneIn(10) {
		x.Clock, x.More, x.Alone, x.Pushed = c.clock+1, s.oneIn(5), s.oneIn(10), s.oneIn(2)
	}
	x.Combine, x.Coded, x.Quiet, x.Again, x.Answer = uint32(s.combine), s.oneIn(2), s.oneIn(8), s.oneIn(2), CodecOf(s.codec())
	if s.table() {
		s.fillTable(call, c)
	} else {
		s.fillDense(call, c)
	}
	if s.oneIn(40) {
		x.Answer = &wire.Codec{Format: 99}
	}
	if r.Op == wire.Op_OP_EXCHANGE && s.oneIn(8) {
		call.Body = nil
	}
	if Mutates(r) && call.Body != nil {
		if r.Sequence = c.sequence + 2; !s.oneIn(40) {
			c.sequence++
			r.Sequence = c.sequence
		}
	}
	c.last = call
	return call
}

func (s *script) fillDense(call *link.Call, c *caller) {
	r, x, n := &call.Request, call.Request.Exchange, 0
	for i, p := range s.spec.Placements {
		x.Held = append(x.Held, uint32(i))
		if one := r.Op == wire.Op_OP_LOAD || r.Op == wire.Op_OP_SCAN; !s.oneIn(4) && (!one || n == 0) {
			r.Pieces, x.Dots, n = append(r.Pieces, uint32(i)), append(x.Dots, s.floats(1)...), n+int(p.Variable.Shape[0])
		}
	}
	x.Mirror, x.Serial, x.Amends = !s.oneIn(4), c.serial, pick(s, nil, nil, nil, r.Pieces)
	if values := s.floats(n); n > 0 && x.Coded && r.Op == wire.Op_OP_EXCHANGE {
		call.Body = squeeze(s.codec(), values, values, 1)
	} else if n > 0 {
		call.Body = Pack(Block{Values: values})
	}
}

func (s *script) fillTable(call *link.Call, c *caller) {
	r, x := &call.Request, call.Request.Exchange
	row, _ := RowLengths(s.spec.Placements[0].Variable)
	b := Block{IDs: s.ids()}
	n := len(b.IDs)
	r.Rows, b.Values, x.Dots, r.Version, r.Cursor = uint32(n), s.floats(n*row.Values), s.floats(n), c.cursor, c.cursor
	counts := func(n int) (counts []uint32) {
		for range n {
			counts = append(counts, uint32(s.below(4)))
		}
		return counts
	}
	switch r.Op {
	case wire.Op_OP_SCAN, wire.Op_OP_CHANGES, wire.Op_OP_WAIT, wire.Op_OP_PROBE:
		return
	case wire.Op_OP_PULL, wire.Op_OP_LOOKUP:
		b.Values = nil
	case wire.Op_OP_FETCH:
		call.Body = PackIDs(b.IDs)
		return
	case wire.Op_OP_PUSH:
		if r.Full {
			b.Meta = counts(n)
		}
	case wire.Op_OP_LOAD:
		if r.Full {
			b.State, b.Meta = slices.Repeat([]float32{1}, n*row.State), counts(n*row.Meta)
		}
	case wire.Op_OP_EXCHANGE:
		if x.Counts, x.Amends = pick(s, nil, counts(n)), pick(s, nil, nil, nil, []uint32{0}); x.Coded {
			call.Body = SqueezeRows(s.codec().Format, b.IDs, b.Values, nil, row.Values)
			return
		}
	}
	call.Body = Pack(b)
}

// heard lets the caller learn from its answer.
func (s *script) heard(call *link.Call) {
	r, reply, c := &call.Request, &call.Reply, s.callers[call.Request.Session]
	c.version, c.serial = reply.Version, max(c.serial, reply.Serial)
	if r.Op == wire.Op_OP_CHANGES {
		c.cursor = reply.Cursor
	}
	if reply.Floor > 0 || !r.Exchange.More && s.oneIn(4) {
		c.clock = max(reply.Floor, min(c.clock+1, r.Exchange.Clock))
	}
}

// again returns an unanswered call with the same request and body.
func again(call *link.Call) *link.Call {
	c := &link.Call{Body: call.Body, From: call.From}
	proto.Merge(&c.Request, &call.Request)
	return c
}
