package coordinator

import (
	"fmt"
	"slices"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// member is a shard in the cluster.
type member struct {
	*wire.Shard
	restores []string // jobs that nobody may open until it has restored them
	offline  bool
	draining bool // for as long as its request is pending
	// It has the maps up to the version applied, and needs those up to due.
	applied, due uint64
}

// Member is what the leader needs to know of a shard.
type Member struct {
	*wire.Shard
	Offline      bool
	Applied, Due uint64
}

// Members returns the shards in the order of joining.
func (m *Machine) Members() []Member {
	members := make([]Member, len(m.members))
	for i, s := range m.members {
		members[i] = Member{s.Shard, s.offline, s.applied, s.due}
	}
	return members
}

// Formed reports whether the cluster has had the shards that its founder expects.
func (m *Machine) Formed() bool { return m.expect == 0 }

func (m *Machine) member(id uint64) *member {
	for _, s := range m.members {
		if s.Id == id {
			return s
		}
	}
	return nil
}

func (m *Machine) online(id uint64) bool {
	s := m.member(id)
	return s != nil && !s.offline
}

func (m *Machine) shards() []*wire.Shard {
	shards := make([]*wire.Shard, len(m.members))
	for i, s := range m.members {
		shards[i] = s.Shard
	}
	return shards
}

// ofMember reports whether r lasts as long as its shard is in the cluster, whatever becomes of its link.
func (r *request) ofMember() bool { return r.GetStay() != 0 || r.GetDrain() != 0 }

func (m *Machine) enlist(r *request, e *wire.Enlist) {
	switch id := e.Shard.GetId(); {
	case id == 0 || e.Replicas > protocol.MaxReplicas:
		m.refuse(r, protocol.ErrInvalid, "a shard needs an id, and may ask for %d replicas at most", protocol.MaxReplicas)
	case m.member(id) != nil || slices.Contains(m.ended, id): // its next request says which
		m.answer(r, Answer{})
	case len(m.members) == maxMembers:
		m.refuse(r, protocol.ErrInvalid, "the cluster has its limit of %d shards; start another cluster", maxMembers)
	default:
		m.add(e)
		m.answer(r, Answer{})
	}
}

func (m *Machine) add(e *wire.Enlist) {
	for _, old := range slices.Clone(m.members) {
		if old.Addr == e.Shard.Addr {
			m.expel(old, "it was restarted")
		}
	}
	m.members = append(m.members, &member{Shard: e.Shard, restores: slices.Clone(e.Restores)})
	m.replicas, m.replan = max(m.replicas, e.Replicas), true
	if len(m.members) >= int(m.expect) {
		m.expect = 0
	}
	for _, loss := range e.Losses {
		if m.jobs[loss.Job] == nil && len(m.jobs) < maxJobs {
			j := m.newJob(loss.Job)
			j.saved, j.failure = loss.Saved, protocol.Errorf(protocol.ErrShardLost, "job %q was lost with the coordinator of an earlier cluster", loss.Job)
		}
	}
}

// Spare reports whether every partition on a shard has a copy on another that answers.
func (m *Machine) Spare(id uint64) bool {
	for s := range m.allSeats {
		if slices.Contains(s.Holders, id) && !slices.ContainsFunc(s.Holders, func(other uint64) bool { return other != id && m.online(other) }) {
			return false
		}
	}
	return true
}

func (m *Machine) expel(s *member, why string) {
	m.losses++
	m.remove(s)
	cause := protocol.LostShard(s.Shard, why)
	for _, j := range inOrder(m.jobs) {
		for _, seat := range j.seats {
			if !m.evict(j, seat, s.Id) {
				m.fail(j, cause)
				break
			}
		}
	}
}

func (m *Machine) remove(s *member) {
	m.members = slices.DeleteFunc(m.members, func(other *member) bool { return other == s })
	m.remember(s.Id)
	m.forgive(s.Id)
	m.version++
	for _, j := range m.jobs {
		j.rerouted = m.version // so that trainers stop waiting for it
	}
}

// stay answers once a shard is out. Its vote may be needed until another has it, so it must not hear sooner.
func (m *Machine) stay(r *request, id uint64) {
	if m.member(id) == nil && !m.votes(id) {
		m.answer(r, Answer{})
	}
}

func (m *Machine) drain(r *request, id uint64) {
	s := m.member(id)
	if s == nil {
		m.stay(r, id)
		return
	}
	if !s.draining {
		s.draining, m.replan = true, true
	}
	held := 0
	for seat := range m.allSeats {
		if slices.Contains(seat.Holders, id) || seat.Joiner == id {
			held++
		}
	}
	switch {
	case held > 0 && len(m.hosts()) == 0:
		m.refuse(r, protocol.ErrShardLost, "no other shard can take the %d partitions of %s; add one first, or save the jobs", held, s.Name)
	case held > 0:
		r.waits = fmt.Sprint(held, " partitions to move")
	case !slices.ContainsFunc(m.members, func(s *member) bool { return !s.draining }): // the whole cluster is stopping
		m.answer(r, Answer{})
	case m.votes(id):
		r.waits = "another shard to take the vote"
	default:
		m.remove(s)
		m.answer(r, Answer{})
	}
}

// endDrains puts shards back to work whose drain was refused or withdrawn.
func (m *Machine) endDrains() {
	for _, s := range m.members {
		if s.draining && !slices.ContainsFunc(m.pending, func(r *request) bool { return r.GetDrain() == s.Id }) {
			s.draining, m.replan = false, true
		}
	}
}

// Status describes the cluster, but for its leader.
func (m *Machine) Status() *wire.Status {
	status := &wire.Status{Replicas: m.replicas, Losses: m.losses, Seated: m.Seated()}
	byID := map[uint64]*wire.Status_Member{}
	for _, s := range m.members {
		byID[s.Id] = &wire.Status_Member{Shard: s.Shard, Voter: m.votes(s.Id), Draining: s.draining, Silent: s.offline}
		status.Members = append(status.Members, byID[s.Id])
	}
	for _, j := range inOrder(m.jobs) {
		if len(j.variables) > 0 {
			status.Jobs = append(status.Jobs, j.name)
		}
	}
	for s := range m.allSeats {
		byID[s.Holders[0]].Primaries++
		for _, id := range s.Holders[1:] {
			byID[id].Backups++
		}
		if len(s.Holders) < int(m.replicas) {
			status.Exposed++
		}
		if !slices.Equal(s.Holders, s.want) || len(s.avoid) > 0 {
			status.Moving++
		}
	}
	return status
}
