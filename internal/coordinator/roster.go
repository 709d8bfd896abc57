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
	answered map[uint64]Answer // kept for repeats while the node awaits them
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
		s = &session{id: r.Session, node: r.node, role: r.GetOpen().Role, job: j, answered: map[uint64]Answer{}}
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
	if j := s.job; j.known(r) {
		m.answer(r, Answer{Outcome: &wire.Outcome{Step: j.step, Resumed: j.resumed, Lineage: j.lineage, Dropped: r.dropped}})
	}
}

// admit returns the job that r may join, or nil if r must wait or has its answer.
func (m *Machine) admit(r *request, open *wire.Open) *job {
	j := m.jobs[open.Job]
	if open.Lineage != 0 && (j == nil || j.lineage != open.Lineage) {
		m.refuse(r, protocol.ErrDropped, "the job was dropped or started afresh meanwhile; start a new communicator to join what is there now")
		return nil
	}
	if j == nil {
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
	for _, s := range m.shards {
		if s.restores == j.name {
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
		m.refuse(r, j.failure, `%v; restore a checkpoint with "braid shard --restore", or start again with --fresh (Config.Fresh)`, j.failure)
		return nil
	}
	return j
}

// recover reports whether the shard behind r should restore j now.
func (m *Machine) recover(r *request, j *job) bool {
	i := slices.IndexFunc(m.shards, func(s *shard) bool { return s.Name == r.node })
	if i < 0 || !m.reachable(r, j.shards) {
		return false
	}
	m.shards[i].restores = ""
	if !j.empty() {
		m.answer(r, Answer{Outcome: &wire.Outcome{Intact: true}})
	}
	return j.empty()
}

// reachable holds r back while a shard may or may not be dead.
func (m *Machine) reachable(r *request, shards []*wire.Shard) bool {
	for _, s := range shards {
		if m.offline[s.Name] {
			r.waitOn(s)
			return false
		}
	}
	return true
}

// close ends a session, and fails its pending requests with the cause.
func (m *Machine) close(s *session, cause error) {
	j := s.job
	delete(m.sessions, s.id)
	j.sessions = slices.DeleteFunc(j.sessions, func(other *session) bool { return other == s })
	m.withdraw(cause, func(r *request) bool { return r.Session == s.id })
	j.abandon(s)
	m.touch(j)
	if j.restorer == s {
		m.fail(j, protocol.Errorf(protocol.ErrCheckpoint, "%s stopped while it restored job %q", s.node, j.name))
	}
}
