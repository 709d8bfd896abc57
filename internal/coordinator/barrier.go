package coordinator

import (
	"fmt"
	"slices"
	"strings"
)

// maxPassed is how many names of barriers a run remembers.
const maxPassed = 1 << 16

type barrierKey struct {
	job  *job
	name string
}

// gathered reports whether this run has had n trainers at once.
func (j *job) gathered(r *request, n uint32) bool {
	if j.joined < n {
		r.wait("%d of the %d trainers of job %q to join", n-j.joined, n, j.name)
	}
	return j.joined >= n
}

// barrier answers one request of each trainer, once all have one pending under this name.
func (m *Machine) barrier(r *request, s *session, name string) {
	j := s.job
	if r.acted {
		m.pass(r, j)
		return
	}
	// Else each arrival would cost the square of the trainers.
	if waits, blocked := m.blocked[barrierKey{j, name}]; blocked {
		r.waits = waits
		return
	}
	arrived := map[uint64]*request{}
	elsewhere := map[uint64]string{}
	for _, other := range slices.Backward(m.pending) {
		switch at := other.GetBarrier(); {
		case other.done || other.acted || at == "":
		case at == name:
			arrived[other.Session] = other
		default:
			elsewhere[other.Session] = at
		}
	}
	var missing []string
	stuck := true // whether all the missing wait at other barriers
	for _, t := range j.trainers() {
		switch at, waits := elsewhere[t.id]; {
		case arrived[t.id] != nil:
		case waits:
			missing = append(missing, fmt.Sprintf("%s (which is at %q)", t.node, at))
		default:
			missing, stuck = append(missing, t.node), false
		}
	}
	switch version, passed := j.passed[name]; {
	case len(missing) == 0:
		if len(j.passed) >= maxPassed {
			clear(j.passed)
		}
		j.passed[name] = m.version
		for _, t := range j.trainers() {
			arrived[t.id].acted = true
		}
		m.takeAttendance(j)
		for _, t := range j.trainers() {
			m.pass(arrived[t.id], j)
		}
	case stuck && passed && version < s.opened:
		// The others passed it before this trainer joined, or joined again, and will not come back.
		r.acted = true
		m.takeAttendance(j)
		m.pass(r, j)
	default:
		if len(missing) > maxNamed {
			missing = append(missing[:maxNamed], fmt.Sprint(len(missing)-maxNamed, " more"))
		}
		if r.wait("%s to reach barrier %q", strings.Join(missing, ", "), name); !stuck {
			m.blocked[barrierKey{j, name}] = r.waits
		}
	}
}

// pass lets a trainer leave a barrier once the shards count on it again, lest a round close without it.
func (m *Machine) pass(r *request, j *job) {
	if r.version == 0 && j.paced() {
		r.version = j.version
	}
	if m.known(r, j) {
		m.answer(r, Answer{})
	}
}
