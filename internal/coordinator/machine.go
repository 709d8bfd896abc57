package coordinator

import (
	"maps"
	"slices"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// Machine is the coordinator's state. Messages that go in or come out are never changed afterwards.
type Machine struct {
	shards        []*shard // in the order of joining
	jobs          map[string]*job
	sessions      map[uint64]*session
	pending       []*request
	offline       map[string]bool // nodes whose link is down
	nextPartition uint64
	version       uint64 // of the newest map, whatever its job
	answers       []Answer
	maps          []Map
}

type shard struct {
	*wire.Shard
	restores string // a job that nobody may open until this shard has restored it
}

// Effects is what the machine wants sent.
type Effects struct {
	Answers []Answer
	Maps    []Map
}

// Map is a job's map for one shard, whose acknowledgement goes to Acknowledge.
type Map struct {
	Shard string
	*wire.JobMap
}

// New returns a machine without shards, which numbers partitions from
// firstPartition. Clusters that pick it at random never mistake each other's.
func New(firstPartition uint64) *Machine {
	return &Machine{
		jobs: map[string]*job{}, sessions: map[uint64]*session{}, offline: map[string]bool{},
		nextPartition: firstPartition,
	}
}

// Shards returns how many shards are in the cluster.
func (m *Machine) Shards() int { return len(m.shards) }

// AddShard admits an empty shard, to serve the jobs placed from now on.
func (m *Machine) AddShard(s *wire.Shard, restores string) Effects {
	for _, old := range slices.Clone(m.shards) {
		if old.Addr == s.Addr {
			m.remove(old.Name, protocol.Errorf(protocol.ErrShardLost, "shard %s at %s is lost: it was restarted", old.Name, old.Addr))
		}
	}
	m.shards = append(m.shards, &shard{s, restores})
	delete(m.offline, s.Name) // it has just answered
	return m.settle()
}

// Link records whether a node is connected. One that is not may yet come back.
func (m *Machine) Link(node string, up bool) Effects {
	if up {
		delete(m.offline, node)
	} else {
		m.offline[node] = true
	}
	return m.settle()
}

// Remove ends the sessions of a node that is gone and, if it is a shard, the jobs that it served.
func (m *Machine) Remove(node string, cause error) Effects {
	m.remove(node, cause)
	return m.settle()
}

func (m *Machine) remove(node string, cause error) {
	delete(m.offline, node)
	m.shards = slices.DeleteFunc(m.shards, func(s *shard) bool { return s.Name == node })
	for _, j := range inOrder(m.jobs) {
		if j.servedBy(node) {
			m.fail(j, protocol.Errorf(protocol.ErrShardLost, "%v", cause))
		}
	}
	expired := protocol.Errorf(protocol.ErrFenced, "the session expired: %v", cause)
	for _, s := range inOrder(m.sessions) {
		if s.node == node {
			m.close(s, expired)
		}
	}
	m.withdraw(expired, func(r *request) bool { return r.node == node })
}

// Acknowledge records that a shard has applied a map, or could not.
func (m *Machine) Acknowledge(sent Map, err error) Effects {
	if j := m.jobs[sent.Job]; j != nil && sent.Version >= j.born && j.servedBy(sent.Shard) {
		j.applied[sent.Shard] = max(j.applied[sent.Shard], sent.Version)
		if err != nil {
			m.fail(j, err)
		}
	}
	return m.settle()
}

// settle retries the pending requests until none moves, and returns all effects so far.
func (m *Machine) settle() Effects {
	for answered := -1; answered != len(m.answers); {
		answered = len(m.answers)
		for _, r := range slices.Clone(m.pending) {
			if !r.done {
				m.try(r)
			}
		}
		m.pending = slices.DeleteFunc(m.pending, func(r *request) bool { return r.done })
	}
	for _, j := range inOrder(m.jobs) {
		if j.changed {
			m.publish(j)
		}
	}
	effects := Effects{m.answers, m.maps}
	m.answers, m.maps = nil, nil
	return effects
}

// inOrder returns a map's values by key, so that effects do not depend on Go's map order.
func inOrder[K string | uint64, V any](items map[K]V) []V {
	values := make([]V, 0, len(items))
	for _, key := range slices.Sorted(maps.Keys(items)) {
		values = append(values, items[key])
	}
	return values
}
