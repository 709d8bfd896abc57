package coordinator

import (
	"maps"
	"slices"

	"github.com/braid-ml/braid/internal/lease"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// job is one generation of a job. Dropping or restoring it makes another.
type job struct {
	name      string
	variables []*variable // in the order of declaring
	byName    map[string]*variable
	blobs     map[string][]byte
	leases    lease.Book
	step      uint64
	sessions  []*session
	restorer  *session // while set, nobody else opens the job
	failure   error
	saved     string // where its last checkpoint is

	// A run lasts from one time that the job has no trainer to the next.
	run     uint64 // the id of its first session
	resumed bool
	joined  uint32            // the most trainers that this run has had at once
	passed  map[string]uint64 // the machine's version when it last passed each barrier

	seats    []*seat // by partition
	lineage  uint64  // the version at which its first generation was born
	version  uint64
	rerouted uint64 // the version of the last change that trainers follow

	changed   bool            // since the map was last made due
	servers   map[uint64]bool // the shards with a copy, as of then
	primaries []*member       // nil until needed
}

func emptyJob(name string) *job {
	return &job{name: name, byName: map[string]*variable{}, blobs: map[string][]byte{}, passed: map[string]uint64{}}
}

func (m *Machine) newJob(name string) *job {
	m.version++
	j := emptyJob(name)
	j.lineage, j.version, m.jobs[name] = m.version, m.version, j
	return j
}

// roomForJob forgets the jobs that hold nothing, if there are too many.
func (m *Machine) roomForJob() bool {
	if len(m.jobs) >= maxJobs {
		maps.DeleteFunc(m.jobs, func(_ string, j *job) bool { return j.empty() && len(j.sessions) == 0 && j.failure == nil })
	}
	return len(m.jobs) < maxJobs
}

func (j *job) empty() bool { return len(j.variables) == 0 && len(j.blobs) == 0 && j.leases.Empty() }

// drop ends a job's sessions with the cause, and frees its partitions.
func (m *Machine) drop(j *job, cause error) {
	j.restorer, j.variables, j.seats, m.moving = nil, nil, nil, true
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
	next.lineage, next.saved = j.lineage, j.saved
	return next
}

func (m *Machine) dropOnRequest(r *request) {
	j := m.jobs[r.GetDrop()]
	if j == nil {
		m.answer(r, Answer{})
		return
	}
	if !r.Force && !m.certain(r, j) {
		return
	}
	was := &wire.Outcome{Step: j.step, Trainers: uint32(len(j.trainers())), Saved: j.saved}
	if was.Trainers > 0 && !r.Force {
		m.answer(r, Answer{Outcome: was, Err: protocol.Errorf(protocol.ErrInvalid, "%d trainers are still in the job; stop them first", was.Trainers)})
		return
	}
	was.Dropped = !j.empty() || j.failure != nil || was.Trainers > 0
	m.drop(j, protocol.Errorf(protocol.ErrDropped, "the job was dropped"))
	m.answer(r, Answer{Outcome: was})
}

func (j *job) blobBytes() (total int) {
	for _, b := range j.blobs {
		total += len(b)
	}
	return total
}

func (m *Machine) store(j *job, name string, blob []byte) error {
	more := len(blob) - len(j.blobs[name])
	if total := j.blobBytes() + more; total > protocol.MaxBlobs {
		return protocol.Errorf(protocol.ErrInvalid, "the job's blobs would take %d bytes, over the limit of %d; publish less", total, protocol.MaxBlobs)
	}
	for _, other := range m.jobs {
		more += other.blobBytes()
	}
	if more > maxClusterBlobs {
		return protocol.Errorf(protocol.ErrInvalid, "the blobs of all jobs would take %d bytes, over the limit of %d; publish less, or drop a job", more, maxClusterBlobs)
	}
	j.blobs[name] = blob
	return nil
}

func (m *Machine) describe(j *job) *wire.Outcome {
	outcome := m.routes(j, j.seats)
	outcome.Step, outcome.Run, outcome.Resumed, outcome.Trainers = j.step, j.run, j.resumed, uint32(len(j.trainers()))
	outcome.Blobs = append(slices.Sorted(maps.Keys(j.blobs)), j.leases.Blobs()...)
	for _, v := range j.variables {
		if v.loader == nil {
			outcome.Placements = append(outcome.Placements, v.Placement)
		}
	}
	return outcome
}

// details describes the jobs that hold anything, have trainers, or were lost.
func (m *Machine) details() (jobs []*wire.Status_Job) {
	for _, j := range inOrder(m.jobs) {
		job := &wire.Status_Job{Name: j.name, Failure: protocol.Failure(j.failure)}
		for _, v := range j.variables {
			job.Placements = append(job.Placements, v.Placement)
		}
		for _, s := range j.seats {
			job.Seats = append(job.Seats, s.Seat)
		}
		for _, s := range j.trainers() {
			job.Trainers = append(job.Trainers, s.node)
		}
		if len(job.Placements)+len(job.Trainers) > 0 || job.Failure != nil {
			jobs = append(jobs, job)
		}
	}
	return jobs
}
