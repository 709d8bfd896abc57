package replica

import (
	"slices"
	"time"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/quota"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/internal/world"
)

// Config is what all the copies on a shard share.
type Config struct {
	Node  world.Node
	Self  *wire.Shard
	Quota *quota.Quota
	// Report takes all that a copy has to tell the coordinator, each time that changes. It must not block.
	Report func([]*wire.Report)
}

// Order is one partition's share of a job's map. A copy's first message is one.
type Order struct {
	Job    string
	Seat   *wire.Seat
	Spec   *wire.Spec
	Shards map[uint64]*wire.Shard
}

// Copy is one shard's copy of a partition: the primary, a backup, or a joiner. It must be closed.
type Copy struct {
	*Config
	post  world.Post
	order *Order

	state *partition.Partition // nil until the first entry
	spec  *wire.Spec           // that the state was last given
	index uint64               // of the last entry that changed it
	now   int64                // the partition's own clock, which goes on from one primary to the next

	broken   error
	brokenAt uint64     // the seat's version then
	inHand   *link.Call // neither finished nor kept, should the state panic
	via      *link.Conn // that brought the message in hand, or nil
	reported []*wire.Report

	primary
	follower
}

// New returns a copy that post leads back to.
func New(config *Config, post world.Post) *Copy { return &Copy{Config: config, post: post} }

// Measure is a message that is called once, with zero if there is no state. It must not block.
type Measure func(partition.Fill)

// Receive takes an *Order, a *link.Call, a Measure, or a message that the copy has posted.
func (c *Copy) Receive(message any) {
	defer func() {
		// An update may be half applied, so the state is never served again.
		if reason := recover(); reason != nil {
			c.fail(protocol.Errorf(protocol.ErrInternal, "a partition of %s panicked: %v", c.Self.Name, reason))
		}
	}()
	c.via = nil
	switch m := message.(type) {
	case *Order:
		c.obey(m)
	case *link.Call:
		if c.inHand, c.via = m, m.Via; m.Request.Op == wire.Op_OP_COPY {
			c.finish(m, c.repeat(m))
		} else {
			c.serve(m)
		}
	case *parcel:
		c.via = m.Via
		c.answered(m)
	case Measure:
		if c.state == nil || c.broken != nil {
			Discard(m)
		} else {
			m(c.state.Fill())
		}
	case func():
		m()
	}
}

// Discard takes a message for a copy that is not there.
func Discard(message any) {
	switch m := message.(type) {
	case *link.Call:
		m.Finish(protocol.Errorf(protocol.ErrElsewhere, "the partition's shard does not have it"))
	case *parcel:
		m.recycle()
	case Measure:
		m(partition.Fill{})
	}
}

// Image returns the state, or nil if there is none. Copies that are in step have equal images.
func (c *Copy) Image() (partition uint64, pages [][]byte) {
	if c.state == nil || c.broken != nil {
		return 0, nil
	}
	return c.order.Seat.Partition, c.state.Image()
}

func (c *Copy) after(d time.Duration, f func()) { c.Node.After(d, func() { c.post(f) }) }

func (c *Copy) finish(call *link.Call, err error) {
	c.inHand = nil
	call.Finish(err)
}

func (c *Copy) obey(o *Order) {
	c.order = o
	seat := o.Seat
	if c.broken != nil && seat.Joiner == c.Self.Id && seat.Since > c.brokenAt {
		c.discard()
		c.broken = nil
	}
	if c.epoch != 0 && c.epoch != seat.Epoch {
		c.resign()
	}
	if c.broken == nil && seat.Holders[0] == c.Self.Id {
		c.lead()
	}
	c.report()
}

// begin replaces the state with an empty one.
func (c *Copy) begin(spec *wire.Spec) (err error) {
	c.discard()
	if len(spec.GetPlacements()) == 0 {
		return protocol.Errorf(protocol.ErrInternal, "a partition has no variable")
	}
	if c.state, err = partition.New(c.specOf(spec)); err != nil {
		return protocol.Errorf(protocol.ErrShardLost, "%s cannot hold %q: %v", c.Self.Name, spec.Placements[0].Variable.GetName(), err)
	}
	c.spec, c.state.Finish = spec, c.hold
	return nil
}

func (c *Copy) specOf(s *wire.Spec) *partition.Spec {
	return &partition.Spec{Placements: s.Placements, Index: int(s.Index), Sessions: s.Sessions, Trainers: s.Trainers, Quota: c.Quota}
}

func (c *Copy) discard() {
	if state := c.state; state != nil {
		c.state = nil
		state.Close()
	}
}

// fail gives the copy up, and asks the coordinator to replace it.
func (c *Copy) fail(cause error) {
	c.Node.Log().Error(cause.Error())
	c.broken, c.brokenAt = cause, c.order.Seat.Version
	c.resign()
	if c.inHand != nil {
		c.finish(c.inHand, c.refusal())
	}
	c.report()
}

// refusal says why a trainer's call is not served here.
func (c *Copy) refusal() error {
	if c.broken != nil && slices.Equal(c.order.Seat.Holders, []uint64{c.Self.Id}) {
		return c.broken
	}
	return protocol.Errorf(protocol.ErrElsewhere, "shard %s at %s does not serve the partition", c.Self.Name, c.Self.Addr)
}

// report passes on what the coordinator must know, if that has changed.
func (c *Copy) report() {
	var reports []*wire.Report
	seat := c.order.Seat
	add := func(kind wire.Report_Kind, shard uint64) {
		reports = append(reports, &wire.Report{
			Kind: kind, Job: c.order.Job, Partition: seat.Partition, Version: seat.Version, Shard: shard, Failure: protocol.Failure(c.broken),
		})
	}
	if c.broken != nil {
		add(wire.Report_KIND_BROKEN, c.Self.Id)
	}
	sealed := c.epoch != 0 && seat.Heir != 0
	for _, f := range c.feeds {
		switch sealed = sealed && len(f.queue) == 0; {
		case f.unreachable >= stuckAfter:
			add(wire.Report_KIND_STUCK, f.shard.Id)
		case f.shard.Id == seat.Joiner && f.joined():
			add(wire.Report_KIND_JOINED, f.shard.Id)
		}
	}
	if sealed {
		add(wire.Report_KIND_SEALED, seat.Heir)
	}
	same := func(a, b *wire.Report) bool { return a.Kind == b.Kind && a.Version == b.Version && a.Shard == b.Shard }
	if !slices.EqualFunc(reports, c.reported, same) {
		c.reported = reports
		c.Report(reports)
	}
}

// Close turns away the calls that are unanswered, and frees the memory.
func (c *Copy) Close() {
	c.resign()
	c.discard()
}
