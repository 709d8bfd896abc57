package coordinator

import (
	"fmt"
	"slices"
	"strings"
)

// maxPassed is how many names of barriers a run remembers.
const maxPassed = 1 << 16

// gathered reports whether this run has had n trainers at once.
func (m *Machine) gathered(r *request, j *job, n uint32) bool {
	j.joined = max(j.joined, uint32(m.connected(j)))
	if j.joined < n {
		r.wait("%d of the %d trainers of job %q to join", n-j.joined, n, j.name)
	}
	return j.joined >= n
}

// barrier answers one request of each trainer, once all have one pending under this name.
func (m *Machine) barrier(r *request, s *session, name string) {
	j := s.job
	arrived := map[uint64]*request{}
	elsewhere := map[uint64]string{}
	for _, other := range slices.Backward(m.pending) {
		switch at := other.GetBarrier(); {
		case other.done || at == "":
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
			m.answer(arrived[t.id], Answer{})
		}
	case stuck && passed && version < s.opened:
		// The others passed it before this trainer joined, or joined again, and will not come back.
		m.answer(r, Answer{})
	default:
		r.wait("%s to reach barrier %q", strings.Join(missing, ", "), name)
	}
}
