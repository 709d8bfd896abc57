package coordinator

import (
	"slices"

	"github.com/braid-ml/braid/internal/wire"
)

// Voters returns the shards in Raft's configuration, which may have left the cluster.
func (m *Machine) Voters() []*wire.Shard { return m.voters }

// SetVoters is Apply for a change of that configuration.
func (m *Machine) SetVoters(voters []*wire.Shard) []Answer {
	m.voters = voters
	return m.settle()
}

func (m *Machine) votes(id uint64) bool {
	return slices.ContainsFunc(m.voters, func(s *wire.Shard) bool { return s.Id == id })
}

// Electorate returns the shards that should vote: three on different hosts, or else one, since
// two would stop with either. It changes as few as it can. The leader's id may be 0.
func (m *Machine) Electorate(leader uint64) []*wire.Shard {
	candidates := slices.DeleteFunc(slices.Clone(m.members), func(s *member) bool { return s.draining })
	if len(candidates) == 0 {
		return m.voters
	}
	size := 3
	if len(candidates) < size {
		size = 1
	}
	var chosen []*wire.Shard
	merit := func(s *member) (sum int) {
		apart := !slices.ContainsFunc(chosen, func(c *wire.Shard) bool { return c.Host == s.Host })
		for _, good := range []bool{!s.offline, apart, size > 1 || !s.Witness, s.Id == leader, m.votes(s.Id)} {
			if sum *= 2; good {
				sum++
			}
		}
		return sum
	}
	for len(chosen) < size {
		best := slices.MaxFunc(candidates, func(a, b *member) int { return merit(a) - merit(b) })
		if best.offline && !m.votes(best.Id) { // the change would wait for it
			return m.voters
		}
		chosen = append(chosen, best.Shard)
		candidates = slices.DeleteFunc(candidates, func(s *member) bool { return s == best })
	}
	return chosen
}

// Seated reports whether the voters are the electorate.
func (m *Machine) Seated() bool {
	wanted := m.Electorate(0)
	return len(wanted) == len(m.voters) && !slices.ContainsFunc(wanted, func(s *wire.Shard) bool { return !m.votes(s.Id) })
}
