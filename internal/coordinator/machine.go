package coordinator

import (
	"cmp"
	"maps"
	"slices"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// The limits of a cluster.
const (
	maxMembers    = 1 << 10
	maxJobs       = 1 << 10
	maxSessions   = 1 << 12
	maxVariables  = 1 << 16 // of one job
	maxPartitions = 1 << 18
	// maxClusterBlobs keeps a snapshot within what one voter takes from another.
	maxClusterBlobs = 2 * protocol.MaxBlobs
	// maxEnded is how many sessions and shards are remembered after their end, to refuse a late repeat of their start.
	maxEnded = 1 << 12
)

// Machine is the coordinator's state. Messages that go in or come out are never changed afterwards.
type Machine struct {
	members       []*member // in the order of joining
	voters        []*wire.Shard
	jobs          map[string]*job
	sessions      map[uint64]*session
	pending       []*request
	offline       map[string]bool // callers whose link is down
	ended         []uint64
	replicas      uint32
	expect        uint32 // 0 once the cluster has had so many shards
	losses        uint64
	nextPartition uint64
	version       uint64 // of the newest change, whatever its job

	// These last for one event.
	answers        []Answer
	replan, moving bool
	blocked        map[barrierKey]string
}

// New returns a machine whose only shard and voter is the founder. It numbers partitions
// from firstPartition: clusters that pick that at random never mistake each other's.
func New(founder *wire.Enlist, firstPartition uint64) *Machine {
	m := blank()
	m.voters, m.expect, m.nextPartition = []*wire.Shard{founder.Shard}, founder.Expect, firstPartition
	m.add(founder)
	m.settle()
	return m
}

func blank() *Machine {
	return &Machine{
		jobs: map[string]*job{}, sessions: map[uint64]*session{}, offline: map[string]bool{},
		blocked: map[barrierKey]string{}, replicas: 1,
	}
}

// Apply takes the next event, and returns the answers that it allows.
func (m *Machine) Apply(event *wire.Event) []Answer {
	switch e := event.What.(type) {
	case *wire.Event_Asked_:
		if changed := m.handle(e.Asked); !changed {
			return m.takeAnswers()
		}
	case *wire.Event_Presence_:
		m.presence(e.Presence)
	case *wire.Event_Removal_:
		if s := m.member(e.Removal.Member); s != nil && (e.Removal.Certain || m.Spare(s.Id)) {
			m.expel(s, e.Removal.Cause)
		} else if e.Removal.Node != "" {
			m.expire(e.Removal.Node, e.Removal.Cause)
		}
	case *wire.Event_Applied_:
		if s := m.member(e.Applied.Member); s != nil {
			s.applied = max(s.applied, e.Applied.Version)
		}
	case *wire.Event_Forgive:
		m.forgive(0)
	}
	return m.settle()
}

func (m *Machine) presence(p *wire.Event_Presence) {
	switch s := m.member(p.Member); {
	case s != nil:
		s.offline = !p.Up
		if m.moving = true; p.Up {
			m.forgive(s.Id)
		}
	case p.Node == "":
	case p.Up:
		delete(m.offline, p.Node)
		for _, j := range m.jobs {
			j.joined = max(j.joined, uint32(m.connected(j)))
		}
	default:
		m.offline[p.Node] = true
	}
}

// expire ends the sessions and requests of a caller that is gone.
func (m *Machine) expire(node, cause string) {
	delete(m.offline, node)
	expired := protocol.Errorf(protocol.ErrFenced, "the session expired: %s", cause)
	for _, s := range inOrder(m.sessions) {
		if s.node == node && m.sessions[s.id] == s {
			m.close(s, expired)
		}
	}
	m.withdraw(expired, func(r *request) bool { return r.node == node && !r.ofMember() })
}

// Callers returns the nodes that have sessions or requests, and whether each is taken to be connected.
func (m *Machine) Callers() map[string]bool {
	callers := map[string]bool{}
	for node := range m.offline {
		callers[node] = false
	}
	for _, s := range m.sessions {
		callers[s.node] = !m.offline[s.node]
	}
	for _, r := range m.pending {
		if !r.ofMember() {
			callers[r.node] = !m.offline[r.node]
		}
	}
	return callers
}

// Idle reports whether nothing would be lost with the cluster.
func (m *Machine) Idle() bool {
	return len(m.members) == 1 && len(m.sessions) == 0 && !slices.ContainsFunc(inOrder(m.jobs), func(j *job) bool { return !j.empty() })
}

func (m *Machine) remember(id uint64) {
	if m.ended = append(m.ended, id); len(m.ended) > maxEnded {
		m.ended = m.ended[1:]
	}
}

// settle moves partitions and retries the pending requests until nothing changes, and returns the answers.
func (m *Machine) settle() []Answer {
	for answered := -1; answered != len(m.answers) || m.replan; {
		answered = len(m.answers)
		m.rearrange()
		clear(m.blocked)
		for _, r := range m.pending {
			if !r.done {
				m.try(r)
			}
		}
		m.pending = slices.DeleteFunc(m.pending, func(r *request) bool { return r.done })
		m.endDrains()
	}
	for _, j := range inOrder(m.jobs) {
		if m.takeAttendance(j); j.changed {
			m.publish(j)
		}
	}
	return m.takeAnswers()
}

func (m *Machine) takeAnswers() []Answer {
	answers := m.answers
	m.answers = nil
	return answers
}

// inOrder returns a map's values by key, so that nothing depends on Go's map order.
func inOrder[K cmp.Ordered, V any](items map[K]V) []V {
	values := make([]V, 0, len(items))
	for _, key := range slices.Sorted(maps.Keys(items)) {
		values = append(values, items[key])
	}
	return values
}
