package council

import (
	"errors"
	"fmt"
	"io"
	"log"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/braid-ml/braid/internal/coordinator"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/internal/world"
)

// In ticks. Only a leader ticks Raft. Followers keep their own time, so that they campaign at once and in
// turn when the leader is known to be dead, and so that a simulation replays.
const (
	heartbeatTicks = 2
	electionTicks  = 15
	turnTicks      = 2
	retryTicks     = 4 // and up to as many again
)

// Config is what a shard gives its council.
type Config struct {
	Node world.Node
	Self *wire.Shard
	// Post takes a function, to run between the calls of the Council's methods.
	Post world.Post
	// Connected reports whether a node has a link to this shard.
	Connected func(node string) bool
	// Learn takes the council each time that it changes while this shard leads.
	Learn func(*wire.Council)
}

// Council is one shard's part in Raft. It is for one goroutine at a time.
type Council struct {
	Config
	raft    *raft.RawNode
	log     *store
	machine *coordinator.Machine // nil until the first snapshot
	peers   map[uint64]*peer

	lastLeader uint64
	quiet      int // ticks since it was heard
	campaignAt int // when quiet is this
	leader     *leader
	closed     bool
}

// New returns a council that has no vote yet.
func New(config Config) *Council {
	c := &Council{Config: config, peers: map[uint64]*peer{}}
	c.start(newStore(c))
	return c
}

// Found returns the council of a new cluster, which leads.
func Found(config Config, founder *wire.Enlist) *Council {
	c := &Council{Config: config, peers: map[uint64]*peer{}, machine: coordinator.New(founder, config.Node.Random()>>16)}
	s := newStore(c)
	s.install(&raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{
		Index: new(uint64(1)), Term: new(uint64(1)), ConfState: &raftpb.ConfState{Voters: []uint64{config.Self.Id}},
	}})
	must(s.SetHardState(&raftpb.HardState{Term: new(uint64(1)), Commit: new(uint64(1))}))
	c.start(s)
	must(c.raft.Campaign())
	c.Post(c.run)
	return c
}

func (c *Council) start(s *store) {
	node, err := raft.NewRawNode(&raft.Config{
		ID: c.Self.Id, Storage: s, Applied: s.applied, ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks,
		MaxSizePerMsg: partSize / 2, MaxInflightMsgs: maxUnanswered / 2, MaxInflightBytes: 16 * partSize,
		MaxUncommittedEntriesSize: protocol.MaxBlobs,
		PreVote:                   true, CheckQuorum: true, StepDownOnRemoval: true, DisableProposalForwarding: true,
		Logger: &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)},
	})
	must(err)
	c.raft, c.log = node, s
}

// must is for errors that only a bug can cause. The shard's supervisor turns the panic into its failure.
func must(err error) {
	if err != nil {
		panic(fmt.Sprint("council: ", err))
	}
}

// Machine returns the coordinator as this shard has it, or nil. It must not be changed.
func (c *Council) Machine() *coordinator.Machine { return c.machine }

// Applied returns the index of the last entry that Machine has had.
func (c *Council) Applied() uint64 { return c.log.applied }

// Serve takes a request to the coordinator, or a message of Raft.
func (c *Council) Serve(call *link.Call) {
	switch {
	case call.Request.Op == wire.Op_OP_RAFT:
		call.Finish(c.receive(call))
	case c.leader == nil:
		call.Finish(c.notLeading())
	default:
		c.leader.request(call)
	}
	c.run()
}

func (c *Council) notLeading() error {
	return protocol.Errorf(protocol.ErrElsewhere, "shard %s at %s does not run the coordinator", c.Self.Name, c.Self.Addr)
}

// Tick passes the time.
func (c *Council) Tick() {
	if c.raft.BasicStatus().RaftState == raft.StateLeader {
		if c.raft.Tick(); c.leader != nil {
			c.leader.tick()
		}
	} else {
		c.quiet++
		c.campaign()
	}
	c.run()
}

// Heard takes a leader's word that it leads. That keeps a shard quiet that has not heard that it lost its vote.
func (c *Council) Heard(council *wire.Council) {
	if council.GetTerm() >= c.raft.BasicStatus().GetTerm() && !slices.ContainsFunc(council.GetVoters(), hasID(c.Self.Id)) {
		c.quiet, c.campaignAt = 0, 0
	}
}

// Down takes the news that a shard's port is closed.
func (c *Council) Down(id uint64) {
	if id == c.lastLeader && c.leader == nil && c.quiet < electionTicks {
		c.quiet = electionTicks
		c.campaign()
		c.run()
	}
}

// Caller takes the news that a node has opened or lost its link to this shard.
func (c *Council) Caller(node string, goodbye bool) {
	if c.leader != nil {
		c.leader.caller(node, goodbye)
		c.run()
	}
}

func (c *Council) campaign() {
	if c.quiet < electionTicks {
		return
	}
	if c.campaignAt == 0 {
		_ = c.raft.ForgetLeader() // lest its lease keep this shard from voting
		c.campaignAt = c.quiet + 1 + turnTicks*c.turn()
	}
	if c.quiet >= c.campaignAt {
		_ = c.raft.Campaign() // it does nothing on a shard without a vote
		c.campaignAt = c.quiet + retryTicks + int(c.Node.Random()%retryTicks)
	}
}

// turn counts the voters that campaign before this one.
func (c *Council) turn() (n int) {
	for _, id := range c.log.voters() {
		if id < c.Self.Id && id != c.lastLeader {
			n++
		}
	}
	return n
}

// later returns a function that any goroutine may call to have f run on the council's.
func (c *Council) later(f func(*link.Call)) func(*link.Call) {
	return func(call *link.Call) {
		c.Post(func() {
			if !c.closed {
				f(call)
				c.run()
			}
		})
	}
}

// run does all that Raft and the leader have to do.
func (c *Council) run() {
	for !c.closed {
		if !c.raft.HasReady() && c.leader != nil {
			c.leader.review()
		}
		if !c.raft.HasReady() {
			return
		}
		ready := c.raft.Ready()
		if !raft.IsEmptySnap(ready.Snapshot) {
			state := new(wire.State)
			must(state.UnmarshalVT(ready.Snapshot.Data))
			c.machine = coordinator.Load(state)
			c.log.install(ready.Snapshot)
		}
		c.log.append(ready)
		for _, m := range ready.Messages {
			c.send(m)
		}
		for _, entry := range ready.CommittedEntries {
			c.apply(entry)
		}
		c.raft.Advance(ready)
		c.log.compact()
		c.takeOffice()
	}
}

func (c *Council) apply(entry *raftpb.Entry) {
	var answers []coordinator.Answer
	event := new(wire.Event)
	if entry.GetType() == raftpb.EntryConfChangeV2 {
		answers = c.reconfigure(entry.Data)
	} else if len(entry.Data) > 0 {
		must(event.UnmarshalVT(entry.Data))
		answers = c.machine.Apply(event)
	}
	c.log.applied, c.log.appliedTerm = entry.GetIndex(), entry.GetTerm()
	if c.leader != nil {
		c.leader.applied(entry, event, answers)
	}
}

func (c *Council) reconfigure(data []byte) []coordinator.Answer {
	change, named := new(raftpb.ConfChangeV2), new(wire.Voters)
	must(errors.Join(proto.Unmarshal(data, change), named.UnmarshalVT(change.Context)))
	c.log.config = c.raft.ApplyConfChange(change)
	known := slices.Concat(c.machine.Voters(), named.Shards)
	var voters []*wire.Shard
	for _, id := range c.log.voters() {
		voters = append(voters, known[slices.IndexFunc(known, hasID(id))])
	}
	return c.machine.SetVoters(voters)
}

func hasID(id uint64) func(*wire.Shard) bool { return func(s *wire.Shard) bool { return s.Id == id } }

// takeOffice starts to lead once all that earlier leaders committed is applied, and stops when Raft says so.
func (c *Council) takeOffice() {
	status := c.raft.BasicStatus()
	leads := status.RaftState == raft.StateLeader
	if c.leader != nil && (!leads || c.leader.term != status.GetTerm()) {
		c.resign()
		c.lastLeader, c.quiet, c.campaignAt = 0, 0, 0
	}
	if c.leader == nil && leads && c.log.appliedTerm == status.GetTerm() {
		c.leader = newLeader(c, status.GetTerm())
	}
}

func (c *Council) resign() {
	if l := c.leader; l != nil {
		c.leader = nil
		l.turnAway()
	}
}

// Close turns away the calls in hand.
func (c *Council) Close() {
	c.closed = true
	c.resign()
}
