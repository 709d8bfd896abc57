package sim

import (
	"slices"
	"time"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/routing"
	"github.com/braid-ml/braid/internal/rowstore"
	"github.com/braid-ml/braid/internal/wire"
)

// lane is a session's stream to one partition: all of a dense variable, or one row of the table.
type lane struct {
	*routing.Route
	row      []uint64
	sequence uint64
	busy     bool
	answered time.Duration // when the last call was sent that has had its answer
}

func newLane(route *routing.Route, table bool, index, partitions int) *lane {
	l := &lane{Route: route}
	for id := uint64(0); table && l.row == nil; id++ {
		if rowstore.PartitionOf(id, partitions) == index {
			l.row = []uint64{id}
		}
	}
	return l
}

func (t *trainer) work() {
	if !t.resting {
		t.call(pick(t.sim, t.lanes), !t.oneIn(3))
	}
	t.later(t.between(0, t.pace), t.work)
}

// call pushes a one or pulls, unless the lane is busy.
func (t *trainer) call(l *lane, push bool) {
	if l.busy {
		return
	}
	s, book, sent := t.session, t.book(l.Partition), t.now
	before, block := slices.Clone(book.floor), partition.Block{IDs: l.row}
	call := &link.Call{Request: wire.Request{Op: wire.Op_OP_PULL, Partition: l.Partition, Rows: uint32(len(l.row))}}
	if r := &call.Request; push {
		l.sequence++
		r.Op, r.Session, r.Sequence = wire.Op_OP_PUSH, s.id, l.sequence
		block.Values = make([]float32, t.slots)
		block.Values[s.slot], book.sent[s.slot], before[s.slot] = -1, float32(l.sequence), float32(l.sequence)
		if l.row == nil {
			r.Pieces = []uint32{0}
		}
	}
	if l.row != nil || push {
		call.Body = partition.Pack(block)
	}
	call.Done = func(*link.Call) {
		if t.session != s || !t.check(call.Err()) {
			return
		}
		l.busy, l.answered = false, sent
		t.answers++
		if book.floor[s.slot] = float32(l.sequence); l.row == nil || !push {
			t.checkValues(l.Partition, before, kernel.View[float32](call.Answer.Bytes()))
		}
	}
	l.busy = true
	l.For(call).Send(call)
}

// sweep has every living trainer make a call to every partition, and returns how long it took until all were answered.
func (s *sim) sweep(push bool) time.Duration {
	began := s.now
	return s.until("every partition answers every trainer", 100*time.Second, func() bool {
		done := true
		for _, t := range s.trainers {
			if t.session == nil || !t.ready {
				done = false
				continue
			}
			for _, l := range t.lanes {
				if l.answered < began {
					done = false
					t.call(l, push)
				}
			}
		}
		return done || s.lost
	})
}
