package coordinator

import (
	"fmt"
	"strings"

	"github.com/braid-ml/braid/internal/lease"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// maxNamed is how many trainers a wait names.
const maxNamed = 8

// aboutData reports whether r is for the job's leases, or for a blob that stands for them in checkpoints.
func (r *request) aboutData() bool {
	return r.GetLease() != nil || lease.Reserved(r.GetPublish()) || lease.Reserved(r.GetAwait())
}

// idles reports whether r waits for a chunk, for a trainer that has nothing else to do.
func (r *request) idles() bool { return r.GetLease().GetIdle() }

func (m *Machine) tryData(r *request, s *session) {
	book := &s.job.leases
	switch {
	case r.GetAwait() != "":
		blob, err := book.Blob(r.GetAwait())
		m.answer(r, Answer{Blob: blob, Err: err})
	case r.GetPublish() != "" && s.job.restorer == s:
		m.answer(r, Answer{Err: book.Install(r.GetPublish(), r.blob)})
	case r.GetPublish() != "":
		m.refuse(r, protocol.ErrInvalid, "names that begin with %q are braid's own; choose another", lease.Prefix)
	case s.role != wire.Open_ROLE_TRAINER:
		m.refuse(r, protocol.ErrInvalid, "only trainers lease data")
	default:
		if d, err := book.Data(r.GetLease().Data, r.GetLease().Chunks); err != nil {
			m.answer(r, Answer{Err: err})
		} else {
			m.lease(r, s, d)
		}
	}
}

func (m *Machine) lease(r *request, s *session, d lease.Data) {
	switch c := r.GetLease(); c.Op {
	case wire.Lease_OP_TAKE:
		m.take(r, s, d)
		return
	case wire.Lease_OP_WAIT:
		if !d.Free() && d.Progress().Done < c.Chunks {
			r.wait("%s of data %q", m.holders(s, d), c.Data)
			return
		}
	case wire.Lease_OP_DONE:
		for _, chunk := range c.Ended {
			d.Done(s.id, chunk)
		}
	case wire.Lease_OP_RELEASE:
		for _, chunk := range c.Ended {
			d.Release(s.id, chunk)
		}
	}
	m.answer(r, Answer{Outcome: &wire.Outcome{Leased: d.Progress()}})
}

// take grants a chunk once the shards count on the trainer again, lest a round close without it.
func (m *Machine) take(r *request, s *session, d lease.Data) {
	if s.job.paced() {
		for _, other := range m.pending {
			if other.Session == s.id && other.idles() && !other.done && d.Free() {
				m.answer(other, Answer{})
			}
		}
		if m.takeAttendance(s.job); !m.caughtUp(r, s.job) {
			return
		}
	}
	chunk, ok, err := d.Take(s.id)
	leased := d.Progress()
	leased.Chunk, leased.Granted = chunk, ok
	m.answer(r, Answer{Outcome: &wire.Outcome{Leased: leased}, Err: err})
}

// holders says whom a trainer waits for. Those at a barrier come first, since they may be waiting for it in turn.
func (m *Machine) holders(waiter *session, d lease.Data) string {
	barriers := map[uint64]string{}
	for _, r := range m.pending {
		if at := r.GetBarrier(); at != "" && !r.done {
			barriers[r.Session] = at
		}
	}
	var stuck, working []string
	for _, s := range waiter.job.sessions {
		chunk, holds := d.Lowest(s.id)
		switch at := barriers[s.id]; {
		case !holds:
		case s == waiter:
			working = append(working, fmt.Sprintf("this trainer to call Done or Release for chunk %d", chunk))
		case at != "":
			stuck = append(stuck, fmt.Sprintf("%s (which is at barrier %q) to finish chunk %d", s.node, at, chunk))
		default:
			working = append(working, fmt.Sprintf("%s to finish chunk %d", s.node, chunk))
		}
	}
	if stuck = append(stuck, working...); len(stuck) > maxNamed {
		stuck = append(stuck[:maxNamed], fmt.Sprintf("%d more to finish chunks", len(stuck)-maxNamed))
	}
	return strings.Join(stuck, ", ")
}
