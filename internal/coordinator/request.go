package coordinator

import (
	"cmp"
	"fmt"
	"maps"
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
	aligns  bool        // whether its session must fall in with the steps of others,
	step    uint64      // at this one
	waits   string      // for what
	silent  *wire.Shard // if for a shard
	done    bool
}

var errWithdrawn = protocol.Errorf(protocol.ErrStopped, "withdrawn")

// handle takes a request. Each gets one Answer, now or from a later event, and a repeat gets the same again.
// It reports whether any other request may be affected.
func (m *Machine) handle(asked *wire.Event_Asked) (changed bool) {
	c := asked.Control
	r, s, version := &request{Control: c, node: asked.Node, blob: asked.Blob}, m.sessions[c.GetSession()], m.version
	switch {
	case c.GetSession() == 0:
		return false
	case s == nil || c.Number > s.latest:
		m.supersede(s, c)
	case c.Number < s.latest && !slices.Contains(s.awaited, c.Number): // a new leader gets what the old one had answered
		m.answers = append(m.answers, Answer{Key: Key{c.Session, c.Number}, Err: errWithdrawn})
		return false
	}
	if s != nil {
		if answer, repeat := s.answered[c.Number]; repeat {
			m.answers = append(m.answers, answer)
			return false
		}
	}
	// Every session reports every second, and that must not cost a look at all the others' requests.
	if c.GetPlain() == wire.Plain_PLAIN_REPORT && len(m.answers) == 0 && m.version == version {
		m.report(r)
		return false
	}
	if !slices.ContainsFunc(m.pending, func(r *request) bool { return r.Session == c.Session && r.Number == c.Number }) {
		m.pending = append(m.pending, r)
	}
	return true
}

// supersede takes what a session's newest request says of the earlier ones. The session may not be open.
func (m *Machine) supersede(s *session, c *wire.Control) {
	abandoned := func(number uint64) bool { return number < c.Number && !slices.Contains(c.Awaited, number) }
	m.withdraw(errWithdrawn, func(r *request) bool { return r.Session == c.Session && abandoned(r.Number) })
	if s != nil {
		s.latest, s.awaited, s.job.step = c.Number, c.Awaited, max(s.job.step, c.Step)
		m.stepped(s, c.Step)
		maps.DeleteFunc(s.answered, func(number uint64, _ Answer) bool { return abandoned(number) })
	}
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
	case r.GetPlain() == wire.Plain_PLAIN_STATUS:
		status := m.Status()
		if r.Detail {
			status.Details = m.details()
		}
		m.answer(r, Answer{Outcome: &wire.Outcome{Status: status}})
	case r.GetEnlist() != nil:
		m.enlist(r, r.GetEnlist())
	case r.GetStay() != 0:
		m.stay(r, r.GetStay())
	case r.GetDrain() != 0:
		m.drain(r, r.GetDrain())
	case r.GetReports() != nil:
		for _, report := range r.GetReports().Reports {
			m.hear(report)
		}
		m.answer(r, Answer{})
	case r.GetPlain() == wire.Plain_PLAIN_CLOSE:
		if m.answer(r, Answer{}); s != nil {
			m.close(s, protocol.ErrStopped)
		} else {
			m.remember(r.Session)
		}
	case s == nil:
		m.refuse(r, protocol.ErrFenced, "the session has ended")
	case r.aboutData():
		m.tryData(r, s)
	default:
		m.tryInSession(r, s)
	}
}

func (m *Machine) tryInSession(r *request, s *session) {
	switch c := r.Command.(type) {
	case *wire.Control_Declare:
		m.declare(r, s, c.Declare)
	case *wire.Control_SetRate:
		m.setRate(r, s.job, c.SetRate)
	case *wire.Control_Barrier:
		m.barrier(r, s, c.Barrier)
	case *wire.Control_Gather:
		if s.job.gathered(r, c.Gather) && m.caughtUp(r, s.job) {
			m.answer(r, Answer{})
		}
	case *wire.Control_Publish:
		m.answer(r, Answer{Err: m.store(s.job, c.Publish, r.blob)})
	case *wire.Control_Saved:
		m.touch(s.job)
		s.job.saved, s.job.rerouted = c.Saved, m.version
		m.answer(r, Answer{Outcome: &wire.Outcome{Version: m.version, Saved: c.Saved}})
	case *wire.Control_Follow:
		m.follow(r, s.job, c.Follow)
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
	case wire.Plain_PLAIN_LEAVE:
		m.leave(r, s)
	case wire.Plain_PLAIN_DESCRIBE:
		m.answer(r, Answer{Outcome: m.describe(s.job)})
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
	if r.silent != s {
		r.wait("shard %s at %s", s.Name, s.Addr)
		r.silent = s
	}
}

func (m *Machine) answer(r *request, a Answer) {
	r.done, a.Key = true, Key{r.Session, r.Number}
	// A repeat reads a blob again, or a snapshot would have a copy for each session.
	if s := m.sessions[r.Session]; s != nil && len(a.Blob) == 0 {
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
