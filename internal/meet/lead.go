package meet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// leading is the part of an attempt that only a leader uses.
type leading struct {
	// met is all who have applied, and arrival when the latest came.
	met     map[string]*wire.Standing
	arrival time.Time
	// setback is why the last offer was withdrawn. The next waits until retry.
	setback error
	retry   time.Time
	// trying is since when the offers have failed for no reason but their pipes.
	trying time.Time
}

func (m *meeting) applies(p *peer) bool {
	return m.forming(p) && p.standing.Leader == m.name() && !slices.Contains(m.self.Shunned, p.name)
}

// applicants returns this node and those that apply to it, by seniority.
func (m *meeting) applicants() []*wire.Standing {
	all := []*wire.Standing{m.self}
	for _, p := range m.peers {
		if m.applies(p) {
			if all = append(all, p.standing); m.met[p.name] == nil {
				m.met[p.name], m.arrival = p.standing, m.now
			}
		}
	}
	slices.SortFunc(all, seniority)
	return all
}

// lead makes an offer if it can, and otherwise notes the obstacle.
func (m *meeting) lead() {
	applicants := m.applicants()
	seat := m.seatElastic
	if !m.self.Elastic {
		if err := clash(m.self, applicants); err != nil {
			m.refuse(err)
			return
		}
		seat = m.seatFixed
	}
	seated, err := seat(applicants)
	if errors.Is(err, errFinished) {
		m.fail(err)
		return
	}
	if m.obstacle = cmp.Or(err, m.unready()); m.obstacle != nil {
		return
	}
	m.offer = &wire.Roster{Id: newID(), Shards: m.seen.shards}
	for _, s := range seated {
		m.offer.Members = append(m.offer.Members, s.Node)
		m.offer.Epoch = max(m.offer.Epoch, s.Epoch+1)
		for _, doubt := range s.Doubts {
			m.offer.Epoch = max(m.offer.Epoch, doubt.Epoch+1)
		}
	}
	if m.self.Offer = m.offer; m.trying.IsZero() {
		m.trying = m.now
	}
}

func newID() uint64 { return max(protocol.Unique(), 1) }

// unready says what is lacking apart from ranks.
func (m *meeting) unready() error {
	switch {
	case m.now.Before(m.retry):
		return m.setback
	case !m.seen.joined && m.last == nil:
		return cmp.Or(m.seen.obstacle, errors.New("no seed has answered"))
	case m.seen.unformed && m.now.Sub(m.began) < m.grace:
		return errors.New("a shard has no cluster yet")
	}
	return nil
}

// clash finds what no wait can mend.
func clash(leader *wire.Standing, applicants []*wire.Standing) error {
	holders := map[int32]*wire.Standing{}
	for _, s := range applicants {
		switch other := holders[s.Rank]; {
		case s.Size != leader.Size:
			return protocol.Errorf(protocol.ErrMismatch, "the size is %d for %s, and %d for %s; give all ranks the same BRAID_SIZE (Config.Size)",
				leader.Size, who(leader), s.Size, who(s))
		case other != nil && s.Rank != AnyRank:
			return protocol.Errorf(protocol.ErrMismatch, "rank %d is given twice, to %s and to %s; give each process its own BRAID_RANK (Config.Rank), and each run its own BRAID_RUN (Config.Name)",
				s.Rank, where(other.Node), where(s.Node))
		}
		holders[s.Rank] = s
	}
	return nil
}

func who(s *wire.Standing) string {
	if s.Rank == AnyRank {
		return where(s.Node)
	}
	return fmt.Sprintf("rank %d (%s)", s.Rank, where(s.Node))
}

// seatFixed gives each applicant the rank that it asks for, and the free ranks to the rest.
func (m *meeting) seatFixed(applicants []*wire.Standing) ([]*wire.Standing, error) {
	seats := make([]*wire.Standing, m.self.Size)
	var flexible []*wire.Standing
	for _, s := range applicants {
		if s.Rank == AnyRank {
			flexible = append(flexible, s)
		} else {
			seats[s.Rank] = s
		}
	}
	assigned := len(flexible) > 0
	var missing []int
	for rank := range seats {
		switch {
		case seats[rank] != nil:
		case len(flexible) > 0:
			seats[rank], flexible = flexible[0], flexible[1:]
		default:
			missing = append(missing, rank)
		}
	}
	if m.self.Rank == AnyRank {
		if err := m.rival(); err != nil {
			return nil, err
		}
	}
	switch {
	case len(missing) > 0:
		return nil, m.absence(missing, assigned)
	case !slices.Contains(seats, m.self):
		return nil, fmt.Errorf("all %d ranks are taken by processes that ask for theirs; start one process fewer", len(seats))
	}
	return seats, nil
}

// absence names the missing ranks. Those that gave up while waiting are not the cause.
func (m *meeting) absence(missing []int, assigned bool) error {
	remedy := errors.New("did they all start, with the same seeds and the same BRAID_RUN (Config.Name)?")
	if len(m.met) == 0 {
		remedy = cmp.Or(m.seen.obstacle, remedy)
	}
	if assigned {
		return fmt.Errorf("only %d of %d ranks are here; %w", int(m.self.Size)-len(missing), m.self.Size, remedy)
	}
	came := map[int]bool{}
	for _, s := range m.met {
		came[int(s.Rank)] = true
	}
	if never := slices.DeleteFunc(slices.Clone(missing), func(rank int) bool { return came[rank] }); len(never) > 0 {
		return fmt.Errorf("missing %s of %d; %w", listRanks(never), m.self.Size, remedy)
	}
	return fmt.Errorf("missing %s of %d, which came and went; see their output", listRanks(missing), m.self.Size)
}

// listRanks writes ascending ranks briefly: "rank 3", "ranks 1, 4-7".
func listRanks(ranks []int) string {
	var runs []string
	for i := 0; i < len(ranks); i++ {
		run := strconv.Itoa(ranks[i])
		first := i
		for i+1 < len(ranks) && ranks[i+1] == ranks[i]+1 {
			i++
		}
		if i > first {
			run += "-" + strconv.Itoa(ranks[i])
		}
		runs = append(runs, run)
	}
	if len(ranks) == 1 {
		return "rank " + runs[0]
	}
	return "ranks " + strings.Join(runs, ", ")
}

// conclude forms the offer once all its members are ready, and withdraws it if one never will be.
func (m *meeting) conclude() {
	setback := m.seen.broken
	var pending []int
	for rank, member := range m.offer.Members {
		switch p := m.peers[member.Name]; {
		case member.Name == m.name():
			if !m.seen.connected {
				pending = append(pending, rank)
			}
		case p.standing.Declined == m.offer.Id && p.standing.Obstacle != "":
			setback, pending = cmp.Or(setback, errors.New(p.standing.Obstacle)), append(pending, rank)
		case !m.applies(p) || p.standing.Declined == m.offer.Id:
			setback = cmp.Or(setback, fmt.Errorf("rank %d (%s) left while the ranks were connecting", rank, where(member)))
			m.trying = time.Time{}
		case p.standing.Ready != m.offer.Id:
			pending = append(pending, rank)
		}
	}
	switch {
	case m.shun(pending):
		m.trying = time.Time{}
		m.drop("")
	case setback != nil:
		m.setback, m.retry = setback, m.now.Add(m.tick)
		m.drop("")
	case len(pending) > 0:
		m.obstacle = cmp.Or(m.setback, fmt.Errorf("%s cannot connect to all others; %s", listRanks(pending), reachAll))
	default:
		m.commit()
	}
}

// refuse fails every applicant alike, and those that come while the leader lingers.
func (m *meeting) refuse(err error) {
	m.drop("")
	m.err, m.ended = err, m.now
	m.self.Verdict, m.self.VerdictId = protocol.Failure(err), newID()
}

// allTold reports whether a whole group has had the verdict, or has had all the time to come.
func (m *meeting) allTold() bool {
	size, told := m.self.Size, uint32(1)
	for _, p := range m.peers {
		if s := p.standing; s != nil && (m.met[p.name] != nil || s.Forming || s.Heeded == m.self.VerdictId) {
			if size, told = max(size, s.Size), told+1; s.Heeded != m.self.VerdictId && m.forming(p) {
				return false
			}
		}
	}
	return told >= size || m.ended.Sub(m.began) >= m.timeout
}
