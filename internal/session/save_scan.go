package session

import (
	"context"

	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
)

// saveDense gives w the blocks whose versions differ from old, which may be nil, and fills in now.
func (b *Binding) saveDense(ctx context.Context, w *checkpoint.Writer, old, now []partitionMark) error {
	rule, err := update.New(b.Variable.Rule)
	if err != nil {
		return err
	}
	lengths := func(i int) partition.Lengths {
		from, to := protocol.Span(protocol.Values(b.Variable.Shape), i)
		return partition.Lengths{Values: to - from, State: rule.StateLen(to - from)}
	}
	p := b.pipeline(ctx, func(call *link.Call) error {
		if now[call.Tag].Version = call.Reply.Version; old != nil && old[call.Tag] == now[call.Tag] {
			return w.KeepBlock()
		}
		block, ok := partition.Unpack(call.Answer.Bytes(), lengths(call.Tag))
		if !ok {
			return b.malformed(call)
		}
		return w.Append(checkpoint.Block(block))
	})
	for i, route := range b.routes {
		err := p.send(route, func(call *link.Call) {
			call.Request.Op, call.Request.Pieces = wire.Op_OP_SCAN, append(call.Request.Pieces, b.Piece)
			call.Expect, call.Tag = 4*(lengths(i).Values+lengths(i).State), i
			if old != nil {
				call.Request.Version = old[i].Version
			}
		})
		if err != nil {
			return err
		}
	}
	return p.finish()
}

// rowScan follows the pages of one partition of a table.
type rowScan struct {
	old, now partitionMark
	since    uint64 // 0 asks for every row
	cursor   uint64
	begun    bool
	partial  bool // whether the rows of the earlier checkpoint still count
}

// page takes the header of the next page, and reports whether its rows are wanted and whether to ask for more.
func (s *rowScan) page(reply *wire.Reply) (wanted, more bool) {
	switch {
	case !s.begun:
		s.begun, s.partial, s.now = true, reply.Partial, partitionMark{reply.Version, reply.Mark}
		if reply.Version == s.old.Version { // even a partition that has lost track has nothing new
			s.partial = true
			return false, false
		}
		if !s.partial {
			s.since = 0
		}
	case s.partial && (!reply.Partial || reply.Mark != s.now.Mark):
		// It has lost track of the changes. The rows that were written come again, and the last wins.
		*s = rowScan{}
		return false, true
	case reply.Mark != s.now.Mark:
		s.now.Mark = 0 // the cursor of a whole scan holds on any copy, but the next scan must be whole too
	}
	s.cursor = reply.Cursor
	return true, reply.More
}

// saveTable gives w the rows that have changed since old, which may be nil, and fills in now.
func (b *Binding) saveTable(ctx context.Context, w *checkpoint.Writer, old, now []partitionMark, track bool) error {
	row, err := partition.RowLengths(b.Variable)
	if err != nil {
		return err
	}
	scans, due := make([]rowScan, len(now)), make([]int, len(now))
	for i := range scans {
		if due[i] = i; old != nil {
			scans[i] = rowScan{old: old[i], since: old[i].Mark}
		}
	}
	amends := false
	p := b.pipeline(ctx, func(call *link.Call) error {
		block, ok := partition.Unpack(call.Answer.Bytes(), row.Rows(call.Reply.Rows, true))
		if !ok {
			return b.malformed(call)
		}
		wanted, more := scans[call.Tag].page(&call.Reply)
		if amends = amends || scans[call.Tag].partial; more {
			due = append(due, call.Tag)
		}
		if !wanted {
			return nil
		}
		return w.Append(checkpoint.Block(block))
	})
	for len(due) > 0 || len(p.pending) > 0 {
		if len(due) == 0 {
			err = p.next()
		} else {
			i := due[0]
			due = due[1:]
			err = p.send(b.routes[i], func(call *link.Call) {
				r := &call.Request
				r.Op, r.Cursor, r.Since, r.Full, r.Track = wire.Op_OP_SCAN, scans[i].cursor, scans[i].since, true, track
				if call.Expect, call.Tag = 4*protocol.PartitionValues, i; track {
					r.Step = 0 // a periodic save must not move a schedule, or expire a row
				}
			})
		}
		if err != nil {
			return err
		}
	}
	var replaced []int
	for i, scan := range scans {
		if now[i] = scan.now; !scan.partial {
			replaced = append(replaced, i)
		}
	}
	if amends {
		return w.KeepRows(len(scans), replaced)
	}
	return nil
}
