package coordinator

import (
	"slices"

	"github.com/braid-ml/braid/internal/wire"
)

// touch notes a change that the shards must hear of.
func (m *Machine) touch(j *job) {
	m.version++
	j.version, j.changed = m.version, true
}

// act notes that r has changed the job, and must not be answered before the shards know.
func (m *Machine) act(r *request, j *job) {
	m.touch(j)
	r.acted, r.version = true, j.version
}

// known reports whether every primary of the job has the map that r needs.
func (m *Machine) known(r *request, j *job) bool {
	if j.primaries == nil {
		leads := map[uint64]bool{}
		for _, s := range j.seats {
			leads[s.Holders[0]] = true
		}
		j.primaries = slices.DeleteFunc(slices.Clone(m.members), func(s *member) bool { return !leads[s.Id] })
	}
	for _, s := range j.primaries {
		if s.applied < r.version {
			r.waitOn(s.Shard)
			return false
		}
	}
	return true
}

// caughtUp is known, for the map as it was when r first asked.
func (m *Machine) caughtUp(r *request, j *job) bool {
	if !r.acted {
		r.acted, r.version = true, j.version
	}
	return m.known(r, j)
}

// publish makes a job's map due at the shards that serve it, or did until now.
func (m *Machine) publish(j *job) {
	before := j.servers
	j.changed, j.servers = false, j.findServers()
	for _, s := range m.members {
		if before[s.Id] || j.servers[s.Id] {
			s.due = max(s.due, j.version)
		}
	}
}

func (j *job) findServers() map[uint64]bool {
	servers := map[uint64]bool{}
	for _, s := range j.seats {
		for _, id := range s.Holders {
			servers[id] = true
		}
		servers[s.Joiner] = true
	}
	return servers
}

// Tell returns what brings a shard up to date, given that it has the maps up to a version.
func (m *Machine) Tell(id, has uint64) *wire.Tell {
	tell := &wire.Tell{Version: m.version}
	for _, s := range m.members {
		tell.Members = append(tell.Members, s.Id)
	}
	for _, j := range inOrder(m.jobs) {
		if !j.servers[id] {
			continue
		}
		if tell.Jobs = append(tell.Jobs, j.name); j.version > has {
			tell.Maps = append(tell.Maps, m.mapFor(j, id))
		}
	}
	return tell
}

func (m *Machine) mapFor(j *job, id uint64) *wire.JobMap {
	jobMap := &wire.JobMap{Job: j.name, Version: j.version, Saved: j.saved}
	for _, s := range m.members {
		if j.servers[s.Id] {
			jobMap.Shards = append(jobMap.Shards, s.Shard)
		}
	}
	for _, s := range j.seats {
		if s.Joiner == id || slices.Contains(s.Holders, id) {
			jobMap.Seats = append(jobMap.Seats, s.Seat)
		}
	}
	for _, v := range j.variables {
		jobMap.Placements = append(jobMap.Placements, j.placed(v))
	}
	for _, s := range j.sessions {
		if s.role == wire.Open_ROLE_TRAINER {
			jobMap.Trainers = append(jobMap.Trainers, &wire.Trainer{Session: s.id, Node: s.node, Away: s.away})
		}
		if s.role != wire.Open_ROLE_READER {
			jobMap.Sessions = append(jobMap.Sessions, s.id)
		}
	}
	return jobMap
}

// routes returns an outcome with what a trainer needs to reach some seats.
func (m *Machine) routes(j *job, seats []*seat) *wire.Outcome {
	outcome := &wire.Outcome{Version: m.version, Shards: m.shards(), Saved: j.saved}
	for _, s := range seats {
		outcome.Seats = append(outcome.Seats, s.Seat)
	}
	return outcome
}

func (m *Machine) follow(r *request, j *job, since uint64) {
	if j.rerouted > since {
		moved := slices.DeleteFunc(slices.Clone(j.seats), func(s *seat) bool { return s.Epoch <= since })
		m.answer(r, Answer{Outcome: m.routes(j, moved)})
	}
}
