package coordinator

import (
	"maps"
	"slices"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// job is one generation of a job. Dropping or restoring it makes another.
type job struct {
	name      string
	variables []*variable // in the order of declaring
	byName    map[string]*variable
	blobs     map[string][]byte
	step      uint64
	sessions  []*session
	restorer  *session // while set, nobody else opens the job
	failure   error

	// A run lasts from one time that the job has no trainer to the next.
	run     uint64 // the id of its first session
	resumed bool
	joined  uint32            // the most trainers that this run has had at once
	passed  map[string]uint64 // the machine's version when it last passed each barrier

	shards        []*wire.Shard // fixed by the first variable
	nextShard     int
	lineage       uint64 // the version at which its first generation was born
	born, version uint64
	changed       bool              // since the last map was sent
	applied       map[string]uint64 // the version that each shard has
}

func (m *Machine) newJob(name string) *job {
	m.version++
	j := &job{
		name: name, byName: map[string]*variable{}, blobs: map[string][]byte{},
		lineage: m.version, born: m.version, version: m.version, applied: map[string]uint64{}, passed: map[string]uint64{},
	}
	m.jobs[name] = j
	return j
}

func (j *job) empty() bool { return len(j.variables) == 0 && len(j.blobs) == 0 }

func (j *job) servedBy(node string) bool {
	return slices.ContainsFunc(j.shards, func(s *wire.Shard) bool { return s.Name == node })
}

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

// known reports whether every shard of the job has the map that r needs.
func (j *job) known(r *request) bool {
	for _, s := range j.shards {
		if j.applied[s.Name] < r.version {
			r.waitOn(s)
			return false
		}
	}
	return true
}

func (m *Machine) publish(j *job) {
	j.changed = false
	jobMap := &wire.JobMap{Job: j.name, Version: j.version, Shards: j.shards}
	for _, v := range j.variables {
		jobMap.Placements = append(jobMap.Placements, v.Placement)
	}
	for _, s := range j.sessions {
		if s.role != wire.Open_ROLE_READER {
			jobMap.Sessions = append(jobMap.Sessions, s.id)
		}
	}
	for _, s := range m.shards {
		if j.servedBy(s.Name) {
			m.maps = append(m.maps, Map{s.Name, jobMap})
		}
	}
}

// drop ends a job's sessions with the cause, and frees its partitions.
func (m *Machine) drop(j *job, cause error) {
	j.restorer, j.variables = nil, nil
	for _, s := range slices.Clone(j.sessions) {
		m.close(s, cause)
	}
	m.touch(j)
	m.publish(j)
	delete(m.jobs, j.name)
}

// fail drops a job but keeps the cause, so that nobody trains on from nothing unawares.
func (m *Machine) fail(j *job, cause error) {
	m.renew(j, cause).failure = cause
}

// renew drops a job, and returns its next generation, empty.
func (m *Machine) renew(j *job, cause error) *job {
	m.drop(j, cause)
	next := m.newJob(j.name)
	next.lineage = j.lineage
	return next
}

func (m *Machine) dropOnRequest(r *request) {
	if j := m.jobs[r.GetDrop()]; j != nil {
		if !m.certain(r, j) {
			return
		}
		if n := len(j.trainers()); n > 0 {
			m.refuse(r, protocol.ErrInvalid, "%d trainers are still in the job; stop them first", n)
			return
		}
		m.drop(j, protocol.Errorf(protocol.ErrDropped, "the job was dropped"))
	}
	m.answer(r, Answer{})
}

func (j *job) store(name string, blob []byte) error {
	total := len(blob) - len(j.blobs[name])
	for _, b := range j.blobs {
		total += len(b)
	}
	if total > protocol.MaxBlobs {
		return protocol.Errorf(protocol.ErrInvalid, "the job's blobs would take %d bytes, over the limit of %d; publish less", total, protocol.MaxBlobs)
	}
	j.blobs[name] = blob
	return nil
}

func (j *job) describe() *wire.Outcome {
	outcome := &wire.Outcome{
		Step: j.step, Run: j.run, Resumed: j.resumed, Trainers: uint32(len(j.trainers())),
		Shards: j.shards, Blobs: slices.Sorted(maps.Keys(j.blobs)),
	}
	for _, v := range j.variables {
		if v.loader == nil {
			outcome.Placements = append(outcome.Placements, v.Placement)
		}
	}
	return outcome
}
