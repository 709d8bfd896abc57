package meet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

var errFinished = protocol.Errorf(protocol.ErrUnreachable, "the run finished before this replacement could join it, so there is nothing left to do")

// seatElastic seats the survivors in their order, and then the newcomers, once nobody else is worth waiting for.
func (m *meeting) seatElastic(applicants []*wire.Standing) ([]*wire.Standing, error) {
	if err := cmp.Or(m.rival(), m.latecomer()); err != nil {
		return nil, err
	}
	if m.last == nil && m.seen.finished {
		return nil, errFinished
	}
	for _, r := range m.precedents() {
		if err := m.quorum(r); err != nil {
			return nil, err
		}
	}
	count, wanted := len(applicants), min(cmp.Or(int(m.self.Size), m.maxSize), m.maxSize)
	// Without a launcher's count, a founder stays until a group that lost its seed would have found the new one.
	patience := m.grace
	if m.self.Size == 0 {
		patience = 3 * m.rejoin
	}
	switch {
	case count < m.minSize:
		return nil, fmt.Errorf("only %d ranks are here, and MinSize is %d; start more", count, m.minSize)
	case m.last == nil && m.self.Node.Addr != "" && count < wanted && m.now.Sub(m.calm) < patience:
		return nil, fmt.Errorf("%d ranks are here, and more may come", count)
	}
	// As unsigned numbers, -1 comes last: for a place, that is the newcomers, and for a rank, those without.
	slices.SortStableFunc(applicants, func(a, b *wire.Standing) int {
		return cmp.Or(cmp.Compare(uint(placeIn(m.last, a.Node.Name)), uint(placeIn(m.last, b.Node.Name))), cmp.Compare(uint32(a.Rank), uint32(b.Rank)))
	})
	if place := slices.Index(applicants, m.self); place >= m.maxSize {
		applicants[m.maxSize-1] = m.self
	}
	return applicants[:min(count, m.maxSize)], nil
}

// rival says why another group may exist, or be about to.
func (m *meeting) rival() error {
	if ahead := m.others(m.ahead); len(ahead) > 0 {
		if p := ahead[0]; !m.live(p, m.now) {
			return fmt.Errorf("the group of %s does not answer, and may still be running; mend the network, or stop it", where(p.standing.Node))
		}
		return formedWithout(ahead[0].standing)
	}
	// One that has company from its last roster would have heard of a later one.
	if slices.ContainsFunc(m.last.GetMembers(), func(member *wire.Shard) bool { return m.applies(m.peers[member.Name]) }) {
		return nil
	}
	if m.last == nil && (!m.seen.informed || !m.seen.thorough && m.now.Sub(m.calm) < m.grace) {
		return cmp.Or(m.seen.obstacle, errors.New("the seeds have yet to say who else is here"))
	}
	// One that applies to another may be founding a group with it, however long that takes.
	if astray := m.others(func(p *peer) bool { return m.last == nil && m.forming(p) && !m.applies(p) }); len(astray) > 0 {
		return fmt.Errorf("%s follows a leader that this process cannot reach; %s", where(astray[0].standing.Node), reachAll)
	}
	if unheard := m.others(func(p *peer) bool { return p.watched && p.standing == nil && m.awaited(p) }); len(unheard) > 0 {
		return fmt.Errorf("%s has not applied (%w)", unheard[0].node.Addr, cmp.Or(unheard[0].err, errSilent))
	}
	return nil
}

// awaited reports whether a peer has not applied, and still has time to.
func (m *meeting) awaited(p *peer) bool {
	if p.dead || m.applies(p) || slices.Contains(m.self.Shunned, p.name) {
		return false
	}
	sign := p.heard
	if m.live(p, m.now) {
		sign = m.arrival // a busy rank is late only by the measure of the others
	}
	return m.now.Sub(m.calm) <= m.grace || m.now.Sub(sign) <= m.grace
}

// latecomer names a member of the last roster, or a newcomer that is asking, who may yet apply.
func (m *meeting) latecomer() error {
	for _, p := range m.others(m.awaited) {
		if place := placeIn(m.last, p.name); place >= 0 {
			return fmt.Errorf("rank %d (%s) has not come back", place, where(m.last.Members[place]))
		}
		if m.forming(p) {
			return fmt.Errorf("%s has not applied", where(p.standing.Node))
		}
	}
	return nil
}

// shun gives up the newcomers among the ranks that cannot connect, so that they do not hold up a working group.
// It waits long enough for a frozen member to have shown as the cause.
func (m *meeting) shun(pending []int) (shunned bool) {
	if !m.self.Elastic || m.last == nil || m.trying.IsZero() || min(m.now.Sub(m.trying), m.now.Sub(m.calm)) < 2*m.grace {
		return false
	}
	for _, rank := range pending {
		if name := m.offer.Members[rank].Name; placeIn(m.last, name) < 0 {
			m.self.Shunned, shunned = append(m.self.Shunned, name), true
		}
	}
	return shunned
}

// precedents returns the rosters that may be in force: the last, and later offers whose fate is unknown.
func (m *meeting) precedents() (rosters []*wire.Roster) {
	doubts := slices.Clone(m.self.Doubts)
	for _, p := range m.peers {
		if m.applies(p) {
			doubts = append(doubts, p.standing.Doubts...)
		}
	}
	if m.last != nil {
		rosters = append(rosters, m.last)
	}
	for _, doubt := range doubts {
		if doubt.Epoch > m.self.Epoch && !slices.ContainsFunc(rosters, func(r *wire.Roster) bool { return r.Id == doubt.Id }) {
			rosters = append(rosters, doubt)
		}
	}
	return rosters
}

// quorum lets at most one side of a split go on. While any member of a roster is neither here nor
// dead, that takes most of them, or half and rank 0. The dead count against it: they may have had their say first.
func (m *meeting) quorum(r *wire.Roster) error {
	var present, absent []int
	for rank, member := range r.Members {
		switch p := m.peers[member.Name]; {
		case member.Name == m.name() || m.applies(p):
			present = append(present, rank)
		case p == nil || !p.dead:
			absent = append(absent, rank)
		}
	}
	most := 2*len(present) > len(r.Members) || 2*len(present) == len(r.Members) && slices.Contains(present, 0)
	// Newcomers cannot outvote a group that they never joined: its members count only each other.
	outsider := m.last == nil && r.Epoch > 1
	if len(absent) == 0 || most && !outsider {
		return nil
	}
	return fmt.Errorf("%s of %d neither came back nor died, and may be going on as the group; mend the network, or stop those processes",
		listRanks(absent), len(r.Members))
}

// waiting reports whether a node outside the last roster asks for a place that there is.
func (m *meeting) waiting(now time.Time) bool {
	return m.self.Elastic && m.last != nil && len(m.last.Members) < m.maxSize && len(m.others(func(p *peer) bool {
		return m.live(p, now) && p.standing.Forming && p.standing.Elastic && placeIn(m.last, p.name) < 0
	})) > 0
}
