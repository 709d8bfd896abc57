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
	name  string
	row   Lengths
	store *rowstore.Store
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

func newTable(spec *Spec) (*table, error) {
	p := spec.Placements[0]
	row, err := RowLengths(p.Variable)
	if err != nil {
		return nil, err
	}
	store, err := rowstore.New(p.Variable, len(p.Owners))
	return &table{p.Variable.Name, row, store}, err
}

func (t *table) setRates(spec *Spec) { t.store.SetRate(spec.Placements[0].Variable.Rule.Rate) }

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
	return t.refusal(t.store.Push(b.IDs, b.Meta, b.Values, call.Request.Step))
}

func (t *table) load(call *link.Call) error {
	b, ok := Unpack(call.Body.Bytes(), t.row.Rows(call.Request.Rows, call.Request.Full))
	if !ok {
		return malformed(call)
	}
	return t.refusal(t.store.Set(b, call.Request.Step))
}

func (t *table) refusal(err error) error {
	if err == nil {
		return nil
	}
	return protocol.Errorf(protocol.ErrRefused, "table %q: %v", t.name, err)
}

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
	call.Answer = link.NewBuffer(size)
	t.store.Pull(b.IDs, kernel.View[float32](call.Answer.B))
	return nil
}

func (t *table) scan(call *link.Call) error {
	t.store.SetStep(call.Request.Step)
	b, next, done := t.store.Scan(call.Request.Cursor, protocol.RowsPerCall(t.row.Values), call.Request.Full)
	call.Reply.Rows, call.Reply.Cursor, call.Reply.More = uint32(len(b.IDs)), next, !done
	call.Answer = Pack(b)
	return nil
}

func (t *table) close() { t.store.Close() }
