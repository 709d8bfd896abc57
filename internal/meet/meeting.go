package meet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

const (
	maxDoubts = 4
	maxBeat   = time.Second

	reachAll = "every rank must reach the port of every other"
)

// pace is the times that follow from Config.Timeout.
type pace struct {
	timeout time.Duration
	// grace is how long a node may be silent or late before the others go on without it.
	grace time.Duration
	// beat is the time between heartbeats, rejoin between calls to the seeds, and tick between looks at the clock.
	beat, rejoin, tick time.Duration
	// linger is how long a leader stays, for the others to hear how the meeting ended.
	linger time.Duration
}

func newPace(timeout time.Duration) pace {
	grace := timeout / 6
	part := func(n, most time.Duration) time.Duration { return min(max(grace/n, time.Millisecond), most) }
	return pace{
		timeout: timeout, grace: grace, beat: part(5, maxBeat), rejoin: part(5, 500*time.Millisecond),
		tick: part(20, 50*time.Millisecond), linger: part(1, 2*time.Second),
	}
}

// sight is what a step is told of the world, apart from the peers.
type sight struct {
	news
	shards []*wire.Shard
	// unformed says that some shard has no cluster yet.
	unformed bool
	// finished says that the launcher has seen a rank of this run succeed.
	finished bool
	// connected and broken are the state of the current offer's pipes.
	connected bool
	broken    error
	cancelled error
}

// meeting makes a node's decisions. It changes self, which the others get to see, and offer, whose pipes are wanted.
type meeting struct {
	pace
	minSize, maxSize int
	self             *wire.Standing
	peers            map[string]*peer
	last             *wire.Roster
	attempt
}

// attempt is the state of one Form.
type attempt struct {
	active bool
	// calm is since when this process has run without a pause. A frozen one blames nobody on waking.
	began, calm, now time.Time
	seen             sight
	// offer is the roster that this node is connecting, its own or its leader's.
	offer    *wire.Roster
	obstacle error
	leading

	// The outcome is formed or err, from the time ended.
	formed *wire.Roster
	err    error
	ended  time.Time
}

func newMeeting(self *wire.Standing, p pace, minSize, maxSize int) *meeting {
	return &meeting{pace: p, minSize: minSize, maxSize: maxSize, self: self, peers: map[string]*peer{}}
}

func (m *meeting) name() string { return m.self.Node.Name }

func (m *meeting) peer(name string) *peer {
	if m.peers[name] == nil {
		m.peers[name] = &peer{name: name}
	}
	return m.peers[name]
}

// watch asks for a pipe to a node for the rest of this Form.
func (m *meeting) watch(node *wire.Shard) {
	if node.Name != m.name() {
		if p := m.peer(node.Name); !p.watched {
			p.node, p.watched = node, true
		}
	}
}

func (m *meeting) connected(name string) *peer {
	p := m.peer(name)
	p.pipes++
	return p
}

func (m *meeting) disconnected(p *peer) {
	if p.pipes--; !m.active && m.forgettable(p) {
		delete(m.peers, p.name)
	}
}

// forgettable spares the members of a later roster, whose silence must not let this node form another.
func (m *meeting) forgettable(p *peer) bool { return p.pipes == 0 && !m.ahead(p) }

func (m *meeting) ahead(p *peer) bool { return !p.dead && p.standing.GetEpoch() > m.self.Epoch }

func (m *meeting) live(p *peer, now time.Time) bool {
	// Its Timeout may be longer than this node's, and its heartbeats rarer.
	return p != nil && p.standing != nil && p.pipes > 0 && !p.dead && now.Sub(p.heard) <= max(m.grace, 3*min(time.Duration(p.standing.Beat), maxBeat))
}

// forming reports whether a peer is there, and wants a roster of the kind that this node does.
func (m *meeting) forming(p *peer) bool {
	return m.live(p, m.now) && p.standing.Forming && p.standing.Elastic == m.self.Elastic
}

// others returns the peers for which keep is true, by name.
func (m *meeting) others(keep func(*peer) bool) (kept []*peer) {
	for _, p := range m.peers {
		if keep(p) {
			kept = append(kept, p)
		}
	}
	slices.SortFunc(kept, func(a, b *peer) int { return cmp.Compare(a.name, b.name) })
	return kept
}

func (m *meeting) begin(now time.Time, rank, size int) {
	m.attempt = attempt{active: true, began: now, calm: now, now: now, leading: leading{met: map[string]*wire.Standing{}}}
	m.self.Forming, m.self.Rank, m.self.Size, m.self.Shunned = true, int32(rank), uint32(size), nil
}

// end follows the Form's last step, once its own pipes to peers are closed.
func (m *meeting) end() {
	m.active = false
	m.self.Forming, m.self.Leader, m.self.Verdict, m.self.VerdictId = false, "", nil, 0
	maps.DeleteFunc(m.peers, func(_ string, p *peer) bool {
		p.watched = false
		return m.forgettable(p)
	})
}

func (m *meeting) step(now time.Time, seen sight) {
	if now.Sub(m.now) > m.grace/2 {
		m.calm = now
	}
	if m.now, m.seen = now, seen; !m.ended.IsZero() {
		return
	}
	m.widen()
	if m.offer != nil && m.self.Leader == m.name() {
		m.conclude()
	} else if m.offer != nil {
		m.await()
	}
	if m.offer == nil && m.ended.IsZero() {
		m.choose()
	}
	if m.self.Leader == m.name() {
		m.self.Obstacle = protocol.Failure(m.obstacle).GetText()
	}
	waited := now.Sub(m.began).Round(time.Millisecond)
	switch obstacle := cmp.Or(m.obstacle, errors.New("the ranks are still connecting")); {
	case !m.ended.IsZero():
	case seen.cancelled != nil:
		m.fail(protocol.Errorf(protocol.ErrUnreachable, "%w after %v: %w", seen.cancelled, waited, obstacle))
	case seen.hopeless:
		m.fail(seen.obstacle)
	case waited < m.timeout:
	case m.self.Leader == m.name() && !m.self.Elastic:
		m.refuse(protocol.Errorf(protocol.ErrUnreachable, "after %v: %w", m.timeout, obstacle))
	default:
		m.fail(protocol.Errorf(protocol.ErrUnreachable, "after %v: %w", m.timeout, obstacle))
	}
}

// widen watches the nodes that matter even if gossip has lost them.
func (m *meeting) widen() {
	var nodes []*wire.Shard
	for _, p := range m.peers {
		if p.standing != nil && leads(p.standing) && !p.watched {
			nodes = append(nodes, p.standing.Node)
		}
	}
	if m.self.Elastic {
		for _, r := range m.precedents() {
			nodes = append(nodes, r.Members...)
		}
	}
	for _, node := range nodes {
		m.watch(node)
	}
}

// choose applies to the most senior node that may lead, which may be this one.
func (m *meeting) choose() {
	var best *wire.Standing
	if leads(m.self) {
		best = m.self
	}
	for _, p := range m.peers {
		switch s := p.standing; {
		case m.live(p, m.now) && s.Elastic != m.self.Elastic && seniority(s, m.self) < 0:
			m.fail(protocol.Errorf(protocol.ErrMismatch, "elastic is %t here, and %t on %s; give all ranks the same BRAID_ELASTIC (Config.Elastic)",
				m.self.Elastic, s.Elastic, where(s.Node)))
			return
		case p.name == m.self.Leader && slices.Contains(s.GetShunned(), m.name()):
			m.fail(protocol.Errorf(protocol.ErrUnreachable, "the group of %s went on without this process, which could not connect to all its ranks; %s", where(s.Node), reachAll))
			return
		case m.forming(p) && leads(s) && (s.Verdict == nil || s.VerdictId != m.self.Heeded) && (best == nil || precedence(s, best) < 0):
			best = s
		}
	}
	switch m.self.Leader = best.GetNode().GetName(); {
	case best == nil:
		m.obstacle = m.leaderless()
	case best == m.self:
		m.lead()
	case best.Verdict != nil:
		m.heed(best)
	case placeIn(best.Offer, m.name()) >= 0 && best.Offer.Id != m.self.Declined:
		m.offer = best.Offer
	default:
		m.echo(best)
	}
}

// precedence puts a node that was given rank 0 before those that take any.
func precedence(a, b *wire.Standing) int {
	if !a.Elastic && a.Rank != b.Rank {
		return cmp.Compare(b.Rank, a.Rank)
	}
	return seniority(a, b)
}

func (m *meeting) heed(leader *wire.Standing) {
	m.self.Heeded = leader.VerdictId
	m.fail(protocol.Cause(leader.Verdict))
}

// echo keeps what the leader waits for, since this node's time may run out first.
func (m *meeting) echo(leader *wire.Standing) {
	switch {
	case leader.Leader != leader.Node.Name:
		m.obstacle = fmt.Errorf("%s follows a leader that this process cannot reach; %s", where(leader.Node), reachAll)
	case leader.Obstacle != "":
		m.obstacle = errors.New(leader.Obstacle)
	}
}

// await follows the leader's offer to its end.
func (m *meeting) await() {
	p := m.peers[m.self.Leader]
	switch s := p.standing; {
	case s.Formed == m.offer.Id && m.self.Ready == m.offer.Id:
		m.commit()
	case s.Offer.GetId() != m.offer.Id:
		if s.Epoch < m.offer.Epoch {
			m.self.Ready = 0 // withdrawn, so there is nothing to doubt
		}
		m.drop("")
	case !m.live(p, m.now):
		m.drop(fmt.Sprintf("%s lost touch with the leader", where(m.self.Node)))
	case m.seen.broken != nil:
		m.drop(m.seen.broken.Error())
	default:
		if m.echo(s); m.seen.connected {
			m.self.Ready = m.offer.Id
		}
	}
}

// drop gives up the current offer for good.
func (m *meeting) drop(why string) {
	if m.offer == nil {
		return
	}
	if m.self.Ready == m.offer.Id {
		m.self.Doubts = append(m.self.Doubts[max(0, len(m.self.Doubts)+1-maxDoubts):], m.offer)
	}
	m.self.Declined, m.self.Obstacle = m.offer.Id, protocol.Failure(errors.New(why)).Text
	m.offer, m.self.Offer, m.self.Ready = nil, nil, 0
}

func (m *meeting) commit() {
	m.formed, m.last, m.ended = m.offer, m.offer, m.now
	s := m.self
	s.Formed, s.Epoch, s.Place = m.offer.Id, m.offer.Epoch, uint32(placeIn(m.offer, m.name()))
	s.Forming, s.Leader, s.Offer, s.Doubts, s.Obstacle = false, "", nil, nil, ""
}

func (m *meeting) fail(err error) {
	m.drop("")
	m.err, m.ended = err, m.now
	m.self.Forming, m.self.Leader = false, ""
}

// over reports whether Form may return. A process that exits then must not take the outcome with it.
func (m *meeting) over(now time.Time) bool {
	switch {
	case m.ended.IsZero():
		return false
	case now.Sub(m.ended) >= m.linger:
		return true
	case m.self.Verdict != nil:
		return m.allTold()
	}
	return m.formed == nil || len(m.others(func(p *peer) bool {
		return m.applies(p) && p.standing.Ready == m.formed.Id && p.standing.Formed != m.formed.Id
	})) == 0
}

// leaderless says why there is no rank 0 to apply to.
func (m *meeting) leaderless() error {
	for _, p := range m.others(func(p *peer) bool { return p.watched && !p.dead }) {
		switch {
		case m.live(p, m.now) && p.standing.Epoch > m.self.Epoch:
			return formedWithout(p.standing)
		case m.live(p, m.now) && leads(p.standing):
			return fmt.Errorf("rank 0 is running, %s, but is not forming the group; all ranks must start or resume together", where(p.standing.Node))
		case !m.live(p, m.now):
			return fmt.Errorf("rank 0 does not answer at %s (%w); is it frozen, or its port closed to this host?", p.node.Addr, cmp.Or(p.err, errSilent))
		}
	}
	if m.seen.obstacle != nil {
		return fmt.Errorf("rank 0 is missing: %w", m.seen.obstacle)
	}
	return errors.New("rank 0 is missing; did it start, with the same seeds and the same BRAID_RUN (Config.Name)?")
}

var errSilent = errors.New("no answer")

func formedWithout(s *wire.Standing) error {
	if s.Elastic {
		return fmt.Errorf("the group of %s has not let this process in; it must form again, and have room under MaxSize", where(s.Node))
	}
	return fmt.Errorf("the group of %s has formed without this process; is its rank given twice, or another run using the same BRAID_RUN (Config.Name)?", where(s.Node))
}

func where(node *wire.Shard) string {
	if node.Host == "" {
		return node.Addr
	}
	return fmt.Sprintf("%s on %s", node.Addr, node.Host)
}
