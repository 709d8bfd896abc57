package partition

import (
	"math"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/rowstore"
)

// A cursor is a row's number and, in a scan that tracks, the high half of its mark. That tells the scans of savers apart.
const markBits = math.MaxUint64 &^ math.MaxUint32

func (t *table) scan(call *link.Call) error {
	r, reply := &call.Request, &call.Reply
	t.store.SetStep(r.Step)
	if r.Track {
		reply.Mark = t.markOf(r.Cursor, r.Since)
	}
	since := t.store.FindMark(r.Since, math.MaxUint64)
	if reply.Partial = t.store.Tells(since); !reply.Partial {
		since = nil
	}
	b, next, done := t.store.ScanSince(since, r.Cursor&^markBits, protocol.RowsPerCall(t.row.Values), r.Full)
	reply.Rows, reply.Cursor, reply.More = uint32(len(b.IDs)), reply.Mark&markBits|next, !done
	call.Answer = Pack(b)
	return nil
}

// markOf returns the mark of the scan at a cursor. If this copy did not begin that scan,
// or has forgotten it, the mark is one that the caller has not seen.
func (t *table) markOf(cursor, since uint64) uint64 {
	if cursor == 0 {
		return t.store.Mark(since).ID
	}
	if m := t.store.FindMark(cursor, markBits); m != nil {
		return m.ID
	}
	return rowstore.NewMarkID()
}
