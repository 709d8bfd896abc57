package coordinator

import (
	"cmp"
	"maps"
	"slices"

	"github.com/braid-ml/braid/internal/lease"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// Snapshot returns the whole state. It shares memory with the machine, so it must be encoded before the next event.
func (m *Machine) Snapshot() *wire.State {
	state := &wire.State{
		Voters: m.voters, Offline: slices.Sorted(maps.Keys(m.offline)), Ended: m.ended,
		Replicas: m.replicas, Expect: m.expect, Losses: m.losses, NextPartition: m.nextPartition, Version: m.version,
	}
	for _, s := range m.members {
		state.Members = append(state.Members, &wire.State_Member{
			Shard: s.Shard, Restores: s.restores, Offline: s.offline, Draining: s.draining, Applied: s.applied, Due: s.due,
		})
	}
	for _, j := range inOrder(m.jobs) {
		state.Jobs = append(state.Jobs, j.snapshot())
	}
	for _, r := range m.pending {
		state.Pending = append(state.Pending, &wire.State_Request{
			Asked: &wire.Event_Asked{Node: r.node, Control: r.Control, Blob: r.blob},
			Acted: r.acted, Version: r.version, Dropped: r.dropped, Aligns: r.aligns, Step: r.step, Waits: r.waits, Silent: r.silent,
		})
	}
	return state
}

// Load returns the machine that a snapshot was taken of, and takes over its memory.
func Load(state *wire.State) *Machine {
	m := blank()
	m.voters, m.ended, m.replicas, m.expect = state.Voters, state.Ended, state.Replicas, state.Expect
	m.losses, m.nextPartition, m.version = state.Losses, state.NextPartition, state.Version
	for _, node := range state.Offline {
		m.offline[node] = true
	}
	for _, s := range state.Members {
		m.members = append(m.members, &member{s.Shard, s.Restores, s.Offline, s.Draining, s.Applied, s.Due})
	}
	for _, j := range state.Jobs {
		m.jobs[j.Name] = m.loadJob(j)
	}
	for _, r := range state.Pending {
		m.pending = append(m.pending, &request{
			Control: r.Asked.Control, node: r.Asked.Node, blob: r.Asked.Blob,
			acted: r.Acted, version: r.Version, dropped: r.Dropped, aligns: r.Aligns, step: r.Step, waits: r.Waits, silent: r.Silent,
		})
	}
	return m
}

func (j *job) snapshot() *wire.State_Job {
	state := &wire.State_Job{
		Name: j.name, Blobs: j.blobs, Leases: j.leases.Snapshot(), Step: j.step, Restorer: j.restorer.idOrZero(),
		Failure: protocol.Failure(j.failure), Saved: j.saved, Run: j.run, Resumed: j.resumed, Joined: j.joined, Passed: j.passed,
		Lineage: j.lineage, Version: j.version, Rerouted: j.rerouted,
	}
	for _, v := range j.variables {
		state.Variables = append(state.Variables, &wire.State_Variable{Placement: v.Placement, Loader: v.loader.idOrZero()})
	}
	for _, s := range j.seats {
		state.Seats = append(state.Seats, &wire.State_Post{Seat: s.Seat, Want: s.want, Avoid: s.avoid})
	}
	for _, s := range j.sessions {
		state.Sessions = append(state.Sessions, s.snapshot())
	}
	return state
}

func (m *Machine) loadJob(state *wire.State_Job) *job {
	j := emptyJob(state.Name)
	j.leases, j.step, j.failure, j.saved = lease.Load(state.Leases), state.Step, protocol.Cause(state.Failure), state.Saved
	j.run, j.resumed, j.joined = state.Run, state.Resumed, state.Joined
	j.lineage, j.version, j.rerouted = state.Lineage, state.Version, state.Rerouted
	maps.Copy(j.blobs, state.Blobs)
	maps.Copy(j.passed, state.Passed)
	for _, s := range state.Sessions {
		m.sessions[s.Id] = loadSession(s, j)
		j.sessions = append(j.sessions, m.sessions[s.Id])
	}
	for _, v := range state.Variables {
		j.addVariable(&variable{v.Placement, m.sessions[v.Loader]})
	}
	for _, s := range state.Seats {
		j.seats = append(j.seats, &seat{s.Seat, s.Want, s.Avoid})
	}
	j.restorer, j.servers = m.sessions[state.Restorer], j.findServers()
	return j
}

func (s *session) idOrZero() uint64 {
	if s == nil {
		return 0
	}
	return s.id
}

func (s *session) snapshot() *wire.State_Session {
	state := &wire.State_Session{
		Id: s.id, Node: s.node, Role: s.role, Opened: s.opened, Latest: s.latest, Awaited: s.awaited, Modes: map[string]*wire.Mode{},
		Paced: s.paced, Began: s.began, Step: s.step, Stepping: s.stepping, Leaving: s.leaving, Away: s.away,
	}
	for name, mode := range s.modes {
		state.Modes[name] = cmp.Or(mode, new(wire.Mode))
	}
	for _, a := range inOrder(s.answered) {
		state.Answered = append(state.Answered, &wire.State_Answer{Number: a.Number, Outcome: a.Outcome, Failure: protocol.Failure(a.Err)})
	}
	return state
}

func loadSession(state *wire.State_Session, j *job) *session {
	s := &session{
		id: state.Id, node: state.Node, role: state.Role, job: j, opened: state.Opened,
		latest: state.Latest, awaited: state.Awaited, answered: map[uint64]Answer{},
		attendance: attendance{state.Modes, state.Paced, state.Began, state.Step, state.Stepping, state.Leaving, state.Away},
	}
	for name, mode := range s.modes {
		if !protocol.Waits(mode) {
			s.modes[name] = nil
		}
	}
	for _, a := range state.Answered {
		s.answered[a.Number] = Answer{Key: Key{s.id, a.Number}, Outcome: a.Outcome, Err: protocol.Cause(a.Failure)}
	}
	return s
}
