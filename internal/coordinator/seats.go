package coordinator

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// maxImages is how many dense partitions a shard copies to others at once. An image takes
// as much memory as its partition, so a table's, which has no bound, counts as all of them.
const maxImages = 32

// seat is where a partition is, and where it belongs.
type seat struct {
	*wire.Seat
	want  []uint64 // the primary first
	avoid []uint64 // shards on which a copy has failed lately
}

func (m *Machine) allSeats(yield func(*seat) bool) {
	for _, j := range inOrder(m.jobs) {
		for _, s := range j.seats {
			if !yield(s) {
				return
			}
		}
	}
}

func (j *job) findSeat(partition uint64) (at int, found bool) {
	return slices.BinarySearchFunc(j.seats, partition, func(s *seat, partition uint64) int { return cmp.Compare(s.Partition, partition) })
}

func (j *job) seatsOf(p *wire.Placement) []*seat {
	at, _ := j.findSeat(p.First)
	return j.seats[at:][:p.Partitions]
}

// reseat changes a seat. A new primary begins an epoch, and none of the last one's moves go on.
func (m *Machine) reseat(j *job, s *seat, edit func(*wire.Seat)) {
	m.touch(j)
	next := proto.CloneOf(s.Seat)
	next.Version = m.version
	if edit(next); len(s.Holders) == 0 || next.Holders[0] != s.Holders[0] {
		next.Epoch, next.Joiner, next.Since, next.Heir = m.version, 0, 0, 0
	}
	if len(s.Holders) > 0 && next.Epoch != s.Epoch {
		j.rerouted = m.version
	}
	s.Seat, j.primaries, m.moving = next, nil, true
}

func dropJoiner(s *wire.Seat) { s.Joiner, s.Since = 0, 0 }

// evict takes a shard's copy out of a seat, and reports false if that was the last.
func (m *Machine) evict(j *job, s *seat, id uint64) bool {
	switch at := slices.Index(s.Holders, id); {
	case id == s.Joiner:
		m.reseat(j, s, dropJoiner)
	case at < 0:
	case len(s.Holders) == 1:
		return false
	case at == 0:
		// Each backup has all that was acknowledged, but they may differ in the rest. So only one stays.
		next := s.Holders[1+max(0, slices.IndexFunc(s.Holders[1:], m.online))]
		m.reseat(j, s, func(s *wire.Seat) { s.Holders = []uint64{next} })
	default:
		m.reseat(j, s, func(s *wire.Seat) {
			if s.Holders = slices.Delete(s.Holders, at, at+1); s.Heir == id {
				s.Heir = 0
			}
		})
	}
	return true
}

// hear takes a copy's report, unless its seat has changed since.
func (m *Machine) hear(r *wire.Report) {
	j := m.jobs[r.Job]
	if j == nil {
		return
	}
	at, found := j.findSeat(r.Partition)
	if !found || j.seats[at].Version != r.Version {
		return
	}
	switch s := j.seats[at]; {
	case r.Kind == wire.Report_KIND_JOINED && r.Shard == s.Joiner && r.Shard != 0:
		m.reseat(j, s, func(s *wire.Seat) {
			s.Holders = append(s.Holders, s.Joiner)
			dropJoiner(s)
		})
	case r.Kind == wire.Report_KIND_SEALED && r.Shard == s.Heir && r.Shard != 0:
		m.reseat(j, s, func(s *wire.Seat) {
			heir := slices.Index(s.Holders, s.Heir)
			s.Holders[0], s.Holders[heir] = s.Heir, s.Holders[0]
		})
	case r.Kind == wire.Report_KIND_BROKEN, r.Kind == wire.Report_KIND_STUCK:
		if s.avoid, m.replan = append(s.avoid, r.Shard), true; !m.evict(j, s, r.Shard) {
			m.lastCopyFailed(j, s, protocol.Errorf(protocol.ErrShardLost, "%w", cmp.Or(protocol.Cause(r.Failure), protocol.ErrInternal)))
		}
	}
}

// lastCopyFailed ends the job or, if the variable has yet to get its first values, only the session that declared it.
func (m *Machine) lastCopyFailed(j *job, s *seat, cause error) {
	for _, v := range j.variables {
		if v.loader != nil && j.restorer == nil && slices.Contains(j.seatsOf(v.Placement), s) {
			m.close(v.loader, cause)
			return
		}
	}
	m.fail(j, cause)
}

// Avoids reports whether any partition keeps off a shard on which its copy failed.
func (m *Machine) Avoids() bool {
	for s := range m.allSeats {
		if len(s.avoid) > 0 {
			return true
		}
	}
	return false
}

// forgive lets partitions use a shard again, or for 0, all shards.
func (m *Machine) forgive(id uint64) {
	for s := range m.allSeats {
		s.avoid = slices.DeleteFunc(s.avoid, func(other uint64) bool { return id == 0 || other == id })
	}
	m.replan = true
}

// rearrange brings each partition a step nearer to where it belongs.
func (m *Machine) rearrange() {
	if !m.replan && !m.moving {
		return
	}
	jobs := inOrder(m.jobs)
	if m.replan {
		p := m.planner()
		for _, j := range jobs {
			p.plan(j)
		}
	}
	type move struct {
		job    *job
		seat   *seat
		images int
	}
	var repairs, others []move
	images := map[uint64]int{}
	for _, j := range jobs {
		for _, v := range j.variables {
			next := move{job: j, images: 1}
			if v.Variable.Table != nil {
				next.images = maxImages
			}
			for _, next.seat = range j.seatsOf(v.Placement) {
				switch s := next.seat; {
				case v.Piece > 0:
				case m.advance(j, s):
					if len(s.Holders) < len(s.want) {
						repairs = append(repairs, next)
					} else {
						others = append(others, next)
					}
				case s.Joiner != 0:
					images[s.Holders[0]] += next.images
				}
			}
		}
	}
	for _, next := range append(repairs, others...) {
		if primary := next.seat.Holders[0]; images[primary] < maxImages {
			images[primary] += next.images
			m.reseat(next.job, next.seat, func(s *wire.Seat) { s.Joiner, s.Since = m.missing(next.seat), s.Version })
		}
	}
	m.replan, m.moving = false, false
}

// missing returns a shard that should have a copy, has none, and answers, or else 0.
func (m *Machine) missing(s *seat) uint64 {
	for _, id := range s.want {
		if !slices.Contains(s.Holders, id) && m.online(id) {
			return id
		}
	}
	return 0
}

// advance takes a seat's next step, or reports true if that is a new copy. Copies are
// added first, then the lead is handed over, and the old copies go last.
func (m *Machine) advance(j *job, s *seat) (needsCopy bool) {
	if s.Joiner != 0 && (!slices.Contains(s.want, s.Joiner) || !m.online(s.Joiner)) {
		m.reseat(j, s, dropJoiner)
	}
	if s.Heir != 0 && (s.Heir != s.want[0] || !m.online(s.Heir)) {
		m.reseat(j, s, func(s *wire.Seat) { s.Heir = 0 })
	}
	switch {
	case s.Joiner != 0 || s.Heir != 0 || slices.Equal(s.Holders, s.want):
	case m.missing(s) != 0:
		return true
	case slices.ContainsFunc(s.want, func(id uint64) bool { return !m.online(id) }):
	case s.Holders[0] != s.want[0]:
		m.reseat(j, s, func(next *wire.Seat) { next.Heir = s.want[0] })
	default:
		m.reseat(j, s, func(next *wire.Seat) { next.Holders = slices.Clone(s.want) })
	}
	return false
}
