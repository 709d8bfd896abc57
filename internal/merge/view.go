package merge

import (
	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// piece is what gradient and local dense variables share.
type piece struct {
	placement *wire.Placement
	snapshot  *Snapshot
}

func (p piece) span(route int) (from, to int) { return protocol.Span(p.snapshot.Len(), route) }

// part returns the variable's share of a partition's values.
func (p piece) part(route int, answer []float32) ([]float32, error) {
	from, to := p.span(route)
	start := int(p.placement.Offset)
	if start+to-from > len(answer) {
		return nil, protocol.Errorf(protocol.ErrInternal, "a shard sent %d values for %q, want %d", len(answer), p.placement.Variable.Name, start+to-from)
	}
	return answer[start:][:to-from], nil
}

// view is how much of a dense partition a trainer has heard.
type view struct {
	version uint64
	serial  uint64 // of the partition's mirror
	length  int    // of the partition, which may have pieces of other batches
	company bool   // whether the last local movement found that others had pushed
	asked   bool   // in this flight
	// lent is the caller's gradient, while a PushPull's payload for the partition is unanswered.
	lent *link.Buffer
}

// ask reports whether the flight has yet to call the partition.
func (v *view) ask(call *link.Call) bool {
	first := !v.asked
	v.asked, call.Request.Version = true, v.version
	return first
}

// answered ends the loan, if there is one.
func (v *view) answered() {
	v.lent.Settle()
	v.lent = nil
}

// take returns the partition's values from an answer or, if that is coded, their change. It returns nil
// if the answer has none. The values are valid while the call and room are.
func (v *view) take(call *link.Call) (values []float32, room *link.Buffer, err error) {
	if call.Answer == nil {
		return nil, nil, nil
	}
	v.version, v.serial = call.Reply.Version, call.Reply.Serial
	if !call.Reply.Coded {
		values = kernel.View[float32](call.Answer.B)
		v.length = len(values)
		return values, nil, nil
	}
	room, values = partition.Floats(v.length)
	if err := partition.Expand(call.Answer.B, values); err != nil {
		return nil, room, protocol.Errorf(protocol.ErrInternal, "a shard sent values that cannot be read: %v", err)
	}
	return values, room, nil
}
