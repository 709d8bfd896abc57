package coordinator

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
)

// attendance decides which variables wait for a trainer's steps. One that it has not declared
// does, since it is about to, unless it has begun to step without.
type attendance struct {
	modes    map[string]*wire.Mode // of the variables that it has declared; nil where it waits for nobody
	paced    bool                  // whether any is not nil
	began    uint64                // the job's step when it joined
	step     uint64                // its own, as last heard
	stepping bool
	leaving  bool
	away     bool // as the shards were last told
}

// paced reports whether any trainer of the job waits for the steps of others.
func (j *job) paced() bool {
	return slices.ContainsFunc(j.sessions, func(s *session) bool { return s.paced })
}

// pace returns the step of those who wait for each other. The job's may be far ahead, by a trainer that does not.
func (j *job) pace() (step uint64) {
	for _, s := range j.sessions {
		if s.paced {
			step = max(step, s.step)
		}
	}
	return step
}

// modeOf returns the mode in which trainers wait for each other on a variable, or nil. It lasts as long as one of them.
func (j *job) modeOf(name string) *wire.Mode {
	for _, s := range j.sessions {
		if mode := s.modes[name]; mode != nil {
			return mode
		}
	}
	return nil
}

// placed returns a variable's placement, with its mode and the trainers that take no part in that.
func (j *job) placed(v *variable) *wire.Placement {
	name := v.Variable.Name
	mode := j.modeOf(name)
	if mode == nil {
		return v.Placement
	}
	p := proto.CloneOf(v.Placement)
	p.Mode = mode
	for _, s := range j.sessions {
		if own, declared := s.modes[name]; own == nil && (declared || s.stepping) {
			p.Exempt = append(p.Exempt, s.id)
		}
	}
	return p
}

func (j *job) matchMode(d declaration) error {
	if held := j.modeOf(d.Name); held != nil && protocol.Waits(d.mode) && held.Kind != d.mode.Kind {
		return protocol.Errorf(protocol.ErrMismatch, "variable %q is in mode %s here, but in %s for other trainers of job %s; give all the same mode",
			d.Name, protocol.ModeName(d.mode), protocol.ModeName(held), j.name)
	}
	return checkMode(d.mode)
}

func checkMode(mode *wire.Mode) error {
	if mode.GetKind() != wire.Mode_KIND_DILOCO {
		return nil
	}
	if mode.Fragments == 0 || mode.Steps < mode.Fragments {
		return protocol.Errorf(protocol.ErrInvalid, "DiLoCo has %d fragments in %d steps", mode.Fragments, mode.Steps)
	}
	return update.Check(mode.Outer)
}

// enrol records a session's modes. The settings of those who came first stand.
func (m *Machine) enrol(r *request, s *session, declared []declaration) {
	if s.modes == nil {
		s.modes = map[string]*wire.Mode{}
	}
	for _, d := range declared {
		if _, enrolled := s.modes[d.Name]; enrolled || s.role != wire.Open_ROLE_TRAINER {
			continue
		}
		mode := s.job.modeOf(d.Name)
		if s.modes[d.Name] = nil; protocol.Waits(d.mode) {
			if mode == nil {
				mode = d.mode
			}
			if !s.paced && s.job.paced() {
				s.step = min(s.step, s.job.pace())
				r.aligns, r.step = true, s.step
			}
			s.modes[d.Name], s.paced = mode, true
		}
		if mode != nil {
			m.act(r, s.job)
		}
	}
}

func (m *Machine) stepped(s *session, step uint64) {
	if s.step = step; !s.stepping && step > s.began {
		if s.stepping = true; s.job.paced() {
			m.touch(s.job)
		}
	}
}

func (m *Machine) leave(r *request, s *session) {
	s.leaving = true
	if m.takeAttendance(s.job); m.caughtUp(r, s.job) {
		m.answer(r, Answer{})
	}
}

// takeAttendance notes who is stopping, at a barrier or out of data, since those who wait for their steps would wait for ever.
func (m *Machine) takeAttendance(j *job) {
	idle := map[uint64]bool{}
	if j.paced() {
		for _, r := range m.pending {
			if (r.GetBarrier() != "" || r.idles()) && !r.done && !r.acted {
				idle[r.Session] = true
			}
		}
	}
	for _, s := range j.sessions {
		away := s.leaving || idle[s.id]
		if s.away != away {
			s.away = away
			m.touch(j)
		}
	}
}
