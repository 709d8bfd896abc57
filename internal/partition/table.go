package partition

import (
	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/rowstore"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
)

// table holds the rows of one table whose ids hash to this partition.
type table struct {
	*common
	name    string
	row     Lengths
	store   *rowstore.Store
	version uint64

	placement *wire.Placement
	trainers  int
	log       changeLog
	logPaid   int64
	hearsay
	round    *round // nil unless trainers wait for each other
	sums     rowSums
	velocity *rowstore.Store // the state of DiLoCo's outer rule
}

// RowLengths returns the lengths of one row of a table, with its state and metadata.
func RowLengths(v *wire.Variable) (Lengths, error) {
	rule, err := update.New(v.Rule)
	if err != nil {
		return Lengths{}, err
	}
	dim := int(v.Table.Dim)
	return Lengths{IDs: 1, Values: dim, State: rule.StateLen(dim), Meta: rowstore.MetaLen(v)}, nil
}

// Rows returns the lengths of so many rows; unless full, without state and metadata.
func (row Lengths) Rows(rows uint32, full bool) Lengths {
	n := int(rows)
	if !full {
		return Lengths{IDs: n, Values: n * row.Values}
	}
	return Lengths{n, n * row.Values, n * row.State, n * row.Meta}
}

func newTable(spec *Spec, c *common) (*table, error) {
	p := spec.Placements[0]
	row, err := RowLengths(p.Variable)
	if err != nil {
		return nil, err
	}
	store, err := rowstore.New(p.Variable, int(p.Partitions))
	if err != nil {
		return nil, err
	}
	t := &table{common: c, name: p.Variable.Name, row: row, store: store, version: 1}
	return t, t.refusal(store.Charge(&c.account))
}

func (t *table) configure(spec *Spec, renew bool) {
	t.placement, t.trainers = spec.Placements[0], len(spec.Trainers)
	t.store.SetRate(t.placement.Variable.Rule.Rate)
	t.log.retain(spec.Sessions)
	t.retain(spec.Sessions)
	var renewed bool
	if t.round, renewed = t.round.follow(t.placement, spec.Trainers, renew, t.closeRound); renewed {
		t.dropVelocity()
		t.account.Adjust(-t.sums.paid)
		t.sums = rowSums{}
	}
	t.payLog()
}

func (t *table) changes() uint64     { return t.version }
func (t *table) step() uint64        { return t.store.Step() }
func (t *table) setStep(step uint64) { t.store.SetStep(step) }

// changed notes rows that no trainer's cache can have right, unless err kept them from changing.
func (t *table) changed(ids []uint64, err error) error {
	if err != nil {
		return t.refusal(err)
	}
	t.version++
	t.log.recordAll(ids)
	t.payLog()
	return nil
}

func (t *table) push(call *link.Call) error {
	n := t.row.Rows(call.Request.Rows, false)
	if call.Request.Full {
		n.Meta = n.IDs // how often each id was pushed
	}
	b, ok := Unpack(call.Body.Bytes(), n)
	if !ok {
		return malformed(call)
	}
	if !Finite(kernel.MaxAbs(b.Values)) {
		return notFinite(t.name, call)
	}
	return t.changed(b.IDs, t.store.Push(b.IDs, b.Meta, b.Values, call.Request.Step))
}

func (t *table) load(call *link.Call) error {
	b, ok := Unpack(call.Body.Bytes(), t.row.Rows(call.Request.Rows, call.Request.Full))
	if !ok {
		return malformed(call)
	}
	return t.changed(b.IDs, t.store.Set(b, call.Request.Step))
}

func (t *table) refusal(err error) error { return refusal("table", t.name, err) }

func (t *table) pull(call *link.Call) error {
	rows := int(call.Request.Rows)
	b, ok := Unpack(call.Body.Bytes(), Lengths{IDs: rows})
	if !ok || rows > protocol.RowsPerCall(t.row.Values) {
		return malformed(call)
	}
	t.store.SetStep(call.Request.Step)
	size := 4 * rows * t.row.Values
	if call.Request.Op == wire.Op_OP_LOOKUP {
		call.Answer = link.NewBuffer(size + rows)
		t.store.Lookup(b.IDs, kernel.View[float32](call.Answer.B[:size]), call.Answer.B[size:])
		return nil
	}
	call.Answer = call.NewAnswer(size)
	t.store.Pull(b.IDs, kernel.View[float32](call.Answer.B))
	return nil
}

func (t *table) close() {
	t.store.Close()
	t.dropVelocity()
}
