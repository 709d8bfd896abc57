package council

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/braid-ml/braid/internal/coordinator"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// forgiveTicks is how long a partition keeps off a shard on which its copy failed.
const forgiveTicks = 300

// leader is a council's state for one term in office. It compares what it sees with what the
// machine has, and proposes the difference, so the next leader needs nothing from it.
type leader struct {
	*Council
	term    uint64
	ticks   int
	council *wire.Council
	calls   map[coordinator.Key]*link.Call
	watches map[uint64]*watch

	absent map[string]time.Duration // how long each caller's link has been down

	proposed     int // events of its own that are yet to be applied
	nextElection int // the tick before which the voters are left alone
	avoided      int // for how many ticks
}

func newLeader(c *Council, term uint64) *leader {
	l := &leader{
		Council: c, term: term, calls: map[coordinator.Key]*link.Call{}, watches: map[uint64]*watch{},
		absent: map[string]time.Duration{},
	}
	for _, m := range c.machine.Members() {
		w := l.watch(m)
		if m.Id == c.lastLeader {
			w.silent = min(c.quiet, electionTicks)
		}
	}
	if c.lastLeader != 0 {
		c.Node.Log().Info("this shard now runs the coordinator", "term", term)
	}
	return l
}

func (l *leader) request(call *link.Call) {
	control := call.Request.Control
	if control.GetSession() == 0 {
		answer(call, coordinator.Answer{Err: protocol.Errorf(protocol.ErrInvalid, "the request is empty")})
		return
	}
	asked := &wire.Event_Asked{Node: call.From, Control: control, Blob: call.Body.Bytes()}
	if !l.propose(&wire.Event{What: &wire.Event_Asked_{Asked: asked}}) {
		call.Finish(l.notLeading())
		return
	}
	// A repeat takes the place of the call whose connection dropped.
	key := coordinator.Key{Session: control.Session, Number: control.Number}
	if old := l.calls[key]; old != nil {
		old.Finish(l.notLeading())
	}
	l.calls[key] = call
}

// answer always gives an outcome, by which a client tells the coordinator's errors from a link's.
func answer(call *link.Call, a coordinator.Answer) {
	call.Reply.Outcome, call.Answer = cmp.Or(a.Outcome, new(wire.Outcome)), link.Wrap(a.Blob)
	call.Finish(a.Err)
}

func (l *leader) propose(event *wire.Event) bool {
	data, err := event.MarshalVT()
	must(err)
	if l.raft.Propose(data) != nil { // it is handing over, or the other voters are far behind
		return false
	}
	if event.GetAsked() == nil {
		l.proposed++
	}
	return true
}

func (l *leader) applied(entry *raftpb.Entry, event *wire.Event, answers []coordinator.Answer) {
	if entry.GetTerm() == l.term && event.What != nil && event.GetAsked() == nil {
		l.proposed--
	}
	if entry.GetType() == raftpb.EntryConfChangeV2 {
		l.nextElection = 0
	}
	for _, a := range answers {
		if call := l.calls[a.Key]; call != nil {
			delete(l.calls, a.Key)
			for _, m := range a.Outcome.GetStatus().GetMembers() { // a status is made anew, and not kept
				m.Leader = m.Shard.Id == l.Self.Id
			}
			answer(call, a)
		}
	}
}

func (l *leader) turnAway() {
	byKey := func(a, b coordinator.Key) int {
		return cmp.Or(cmp.Compare(a.Session, b.Session), cmp.Compare(a.Number, b.Number))
	}
	for _, key := range slices.SortedFunc(maps.Keys(l.calls), byKey) {
		l.calls[key].Finish(l.notLeading())
	}
}

func (l *leader) tick() {
	l.ticks++
	for _, w := range l.watches {
		w.silent++
		w.resting = false
	}
	if l.ticks%callerTicks == 0 {
		l.reviewCallers()
	}
	if l.ticks%10 != 0 {
		return
	}
	if l.avoided += 10; !l.machine.Avoids() {
		l.avoided = 0
	} else if l.avoided >= forgiveTicks && l.propose(&wire.Event{What: &wire.Event_Forgive{Forgive: true}}) {
		l.avoided = 0
	}
}

// review does what the machine's state calls for.
func (l *leader) review() {
	l.announce()
	members, settled := l.machine.Members(), l.proposed == 0
	for _, m := range members {
		w := l.watch(m)
		if l.contact(m, w); settled {
			l.judge(m, w)
		}
	}
	if len(l.watches) > len(members) {
		l.forgetWatches(members)
	}
	if l.ticks >= l.nextElection && !l.log.changing() {
		l.elect()
	}
}

// announce makes a new council if the voters have changed. The pings carry it.
func (l *leader) announce() {
	voters := l.machine.Voters()
	// Jobs wait for the first voters too, or the founder's death would still end them.
	formed := l.council.GetFormed() || l.machine.Formed() && (l.lastLeader != 0 || l.machine.Seated() && !l.log.changing())
	if l.council == nil || formed != l.council.Formed || !slices.Equal(voters, l.council.Voters) {
		l.council = &wire.Council{Term: l.term, Index: l.log.applied, Leader: l.Self.Id, Voters: voters, Formed: formed}
		l.Learn(l.council)
	}
}

// elect brings the voters a step nearer to the electorate. The leader goes last, once another has the lead.
func (l *leader) elect() {
	voters, wanted := l.machine.Voters(), l.machine.Electorate(l.Self.Id)
	// A vote that went to a shard which has just fallen silent might stop the coordinator.
	if len(wanted) == 1 && l.watches[wanted[0].Id] != nil && l.watches[wanted[0].Id].silent > pingTicks+1 {
		return
	}
	if !slices.ContainsFunc(wanted, hasID(l.Self.Id)) {
		for _, heir := range wanted {
			if slices.ContainsFunc(voters, hasID(heir.Id)) {
				l.raft.TransferLeader(heir.Id)
				l.nextElection = l.ticks + 2*electionTicks
				return
			}
		}
		wanted = append(wanted, l.Self)
	}
	change := &raftpb.ConfChangeV2{Transition: raftpb.ConfChangeTransitionJointImplicit.Enum()}
	differ := func(kind raftpb.ConfChangeType, from, to []*wire.Shard) {
		for _, s := range from {
			if !slices.ContainsFunc(to, hasID(s.Id)) {
				change.Changes = append(change.Changes, &raftpb.ConfChangeSingle{Type: kind.Enum(), NodeId: new(s.Id)})
			}
		}
	}
	differ(raftpb.ConfChangeAddNode, wanted, voters)
	if differ(raftpb.ConfChangeRemoveNode, voters, wanted); len(change.Changes) > 0 {
		change.Context, _ = (&wire.Voters{Shards: wanted}).MarshalVT() // it cannot fail
		_ = l.raft.ProposeConfChange(change)                           // one that is dropped is proposed again
		l.nextElection = l.ticks + electionTicks
	}
}
