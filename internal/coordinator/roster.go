package coordinator

import (
	"slices"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// session is one node's time in one generation of a job.
type session struct {
	id       uint64
	node     string
	role     wire.Open_Role
	job      *job
	opened   uint64            // at this version of the machine
	latest   uint64            // the number of its newest request,
	awaited  []uint64          // and the earlier ones that it awaited then
	answered map[uint64]Answer // kept for repeats while the node awaits them
	attendance
}

func (j *job) trainers() []*session {
	return slices.DeleteFunc(slices.Clone(j.sessions), func(s *session) bool { return s.role != wire.Open_ROLE_TRAINER })
}

// connected counts the trainers that are known to be there.
func (m *Machine) connected(j *job) (n int) {
	for _, s := range j.trainers() {
		if !m.offline[s.node] {
			n++
		}
	}
	return n
}

// certain holds r back while it is unknown whether the job's run is over: it has trainers, and none is connected.
func (m *Machine) certain(r *request, j *job) bool {
	if trainers := j.trainers(); len(trainers) > 0 && m.connected(j) == 0 {
		r.wait("%s to come back, or to be given up", trainers[0].node)
		return false
	}
	return true
}

func (m *Machine) open(r *request, s *session) {
	if s == nil {
		j := m.admit(r, r.GetOpen())
		if j == nil {
			return
		}
		s = &session{id: r.Session, node: r.node, role: r.GetOpen().Role, job: j, latest: r.Number, answered: map[uint64]Answer{}}
		if s.role == wire.Open_ROLE_TRAINER && len(j.trainers()) == 0 {
			j.run, j.resumed, j.joined = s.id, !j.empty(), 0
			clear(j.passed)
		}
		m.sessions[s.id], j.sessions = s, append(j.sessions, s)
		j.joined = max(j.joined, uint32(m.connected(j)))
		if s.role >= wire.Open_ROLE_RESTORER {
			j.restorer = s
		}
		m.act(r, j)
		s.opened = m.version
	}
	if j := s.job; m.known(r, j) {
		s.began = j.step
		m.answer(r, Answer{Outcome: &wire.Outcome{Step: j.step, Resumed: j.resumed, Lineage: j.lineage, Dropped: r.dropped, Version: m.version, Saved: j.saved}})
	}
}

// admit returns the job that r may join, or nil if r must wait or has its answer.
func (m *Machine) admit(r *request, open *wire.Open) *job {
	j := m.jobs[open.Job]
	switch {
	case open.Role < wire.Open_ROLE_TRAINER || open.Role > wire.Open_ROLE_RECOVERER:
		m.refuse(r, protocol.ErrInvalid, "the coordinator does not know role %d; upgrade the shards", open.Role)
		return nil
	case slices.Contains(m.ended, r.Session):
		m.refuse(r, protocol.ErrFenced, "the session has ended")
		return nil
	case open.Lineage != 0 && (j == nil || j.lineage != open.Lineage):
		m.refuse(r, protocol.ErrDropped, "the job was dropped or started afresh meanwhile; start a new communicator to join what is there now")
		return nil
	case len(m.sessions) >= maxSessions:
		m.refuse(r, protocol.ErrInvalid, "the cluster has its limit of %d trainers and readers; stop some, or start another cluster", maxSessions)
		return nil
	case j == nil && !m.roomForJob():
		m.refuse(r, protocol.ErrInvalid, "the cluster has its limit of %d jobs; drop some", maxJobs)
		return nil
	case j == nil:
		j = m.newJob(open.Job)
	}
	if j.restorer != nil {
		r.wait("%s to restore job %q", j.restorer.node, j.name)
		return nil
	}
	if open.Role == wire.Open_ROLE_RECOVERER && !m.recover(r, j) {
		return nil
	}
	if open.Role >= wire.Open_ROLE_RESTORER {
		return m.renew(j, protocol.Errorf(protocol.ErrFenced, "the job was restored from a checkpoint"))
	}
	for _, s := range m.members {
		if slices.Contains(s.restores, j.name) {
			r.wait("shard %s to restore job %q", s.Name, j.name)
			return nil
		}
	}
	if !m.certain(r, j) {
		return nil
	}
	stale := !j.empty() || j.failure != nil || j.step > 0
	if open.Fresh && stale && len(j.trainers()) == 0 {
		m.drop(j, protocol.Errorf(protocol.ErrDropped, "the job was started afresh"))
		r.dropped = true
		return m.newJob(j.name)
	}
	if j.failure != nil {
		m.answer(r, Answer{Err: protocol.Lost(j.failure, j.saved)})
		return nil
	}
	return j
}

// recover reports whether the shard behind r should restore j now.
func (m *Machine) recover(r *request, j *job) bool {
	i := slices.IndexFunc(m.members, func(s *member) bool { return s.Name == r.node })
	if i < 0 {
		return false
	}
	for _, s := range m.members {
		if s.offline && j.servers[s.Id] { // it may or may not be dead
			r.waitOn(s.Shard)
			return false
		}
	}
	m.members[i].restores = slices.DeleteFunc(m.members[i].restores, func(name string) bool { return name == j.name })
	if !j.empty() {
		m.answer(r, Answer{Outcome: &wire.Outcome{Intact: true}})
	}
	return j.empty()
}

// close ends a session, and fails its pending requests with the cause.
func (m *Machine) close(s *session, cause error) {
	j := s.job
	delete(m.sessions, s.id)
	m.remember(s.id)
	j.sessions = slices.DeleteFunc(j.sessions, func(other *session) bool { return other == s })
	m.withdraw(cause, func(r *request) bool { return r.Session == s.id })
	m.abandon(j, s)
	j.leases.Expel(s.id)
	m.touch(j)
	if j.restorer == s {
		m.fail(j, protocol.Errorf(protocol.ErrCheckpoint, "%s stopped while it restored job %q", s.node, j.name))
	}
}
