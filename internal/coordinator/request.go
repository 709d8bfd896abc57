package coordinator

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// Key names a request.
type Key struct{ Session, Number uint64 }

// Answer is the end of one request.
type Answer struct {
	Key
	Outcome *wire.Outcome
	Blob    []byte
	Err     error
}

// request is a command from its arrival to its answer.
type request struct {
	*wire.Control
	node string
	blob []byte

	acted   bool        // whether it has changed the job, and only waits now
	version uint64      // the map that the shards must have before the answer
	dropped bool        // whether it dropped an earlier run
	waits   string      // for what
	silent  *wire.Shard // if for a shard
	done    bool
}

// Handle takes a request from a node, with the blob that it publishes, if any.
// Each gets one Answer, now or from a later event. A repeat gets the same again.
func (m *Machine) Handle(node string, c *wire.Control, blob []byte) Effects {
	abandoned := func(number uint64) bool { return number < c.Number && !slices.Contains(c.Awaited, number) }
	m.withdraw(protocol.Errorf(protocol.ErrStopped, "withdrawn"), func(r *request) bool {
		return r.Session == c.Session && abandoned(r.Number)
	})
	if s := m.sessions[c.Session]; s != nil {
		s.job.step = max(s.job.step, c.Step)
		for number := range s.answered {
			if abandoned(number) {
				delete(s.answered, number)
			}
		}
		if answer, repeat := s.answered[c.Number]; repeat {
			m.answers = append(m.answers, answer)
			return m.settle()
		}
	}
	if !slices.ContainsFunc(m.pending, func(r *request) bool { return r.Session == c.Session && r.Number == c.Number }) {
		m.pending = append(m.pending, &request{Control: c, node: node, blob: blob})
	}
	return m.settle()
}

// try answers r, or leaves it pending with the reason.
func (m *Machine) try(r *request) {
	s := m.sessions[r.Session]
	switch {
	case r.GetOpen() != nil:
		m.open(r, s)
	case r.GetDrop() != "":
		m.dropOnRequest(r)
	case r.GetPlain() == wire.Plain_PLAIN_REPORT:
		m.report(r)
	case r.GetPlain() == wire.Plain_PLAIN_CLOSE:
		m.answer(r, Answer{})
		if s != nil {
			m.close(s, protocol.ErrStopped)
		}
	case s == nil:
		m.refuse(r, protocol.ErrFenced, "the session has ended")
	default:
		m.tryInSession(r, s)
	}
}

func (m *Machine) tryInSession(r *request, s *session) {
	switch c := r.Command.(type) {
	case *wire.Control_Declare:
		m.declare(r, s, c.Declare.GetVariables())
	case *wire.Control_SetRate:
		m.setRate(r, s.job, c.SetRate)
	case *wire.Control_Barrier:
		m.barrier(r, s, c.Barrier)
	case *wire.Control_Gather:
		if m.gathered(r, s.job, c.Gather) {
			m.answer(r, Answer{})
		}
	case *wire.Control_Publish:
		m.answer(r, Answer{Err: s.job.store(c.Publish, r.blob)})
	case *wire.Control_Await:
		if blob, ok := s.job.blobs[c.Await]; ok {
			m.answer(r, Answer{Blob: blob})
		} else {
			r.wait("a trainer to publish %q", c.Await)
		}
	default:
		m.tryPlain(r, s)
	}
}

func (m *Machine) tryPlain(r *request, s *session) {
	switch r.GetPlain() {
	case wire.Plain_PLAIN_WATCH: // close answers it
	case wire.Plain_PLAIN_COMMIT:
		s.job.commit(s)
		m.answer(r, Answer{})
	case wire.Plain_PLAIN_RESTORED:
		s.job.restorer = nil
		m.answer(r, Answer{})
	case wire.Plain_PLAIN_DESCRIBE:
		m.answer(r, Answer{Outcome: s.job.describe()})
	default:
		m.refuse(r, protocol.ErrInvalid, "the coordinator does not know this command; upgrade the shards")
	}
}

func (m *Machine) report(r *request) {
	outcome := new(wire.Outcome)
	for _, other := range m.pending {
		if other.Session == r.Session && !other.done && other.waits != "" {
			outcome.Waits, outcome.Silent = append(outcome.Waits, other.waits), cmp.Or(outcome.Silent, other.silent)
		}
	}
	m.answer(r, Answer{Outcome: outcome})
}

func (r *request) wait(format string, args ...any) {
	r.waits, r.silent = fmt.Sprintf(format, args...), nil
}

func (r *request) waitOn(s *wire.Shard) {
	r.wait("shard %s at %s", s.Name, s.Addr)
	r.silent = s
}

func (m *Machine) answer(r *request, a Answer) {
	r.done, a.Key = true, Key{r.Session, r.Number}
	if s := m.sessions[r.Session]; s != nil {
		s.answered[r.Number] = a
	}
	m.answers = append(m.answers, a)
}

func (m *Machine) refuse(r *request, kind error, format string, args ...any) {
	m.answer(r, Answer{Err: protocol.Errorf(kind, format, args...)})
}

// withdraw fails the pending requests that match.
func (m *Machine) withdraw(cause error, match func(*request) bool) {
	for _, r := range m.pending {
		if !r.done && match(r) {
			m.answer(r, Answer{Err: cause})
		}
	}
}
