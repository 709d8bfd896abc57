package replica

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// primary is a copy's state while it leads.
type primary struct {
	epoch uint64 // 0 unless it does
	feeds []*feed
	mark  uint64 // counts the entries that all feeds were given
	held  []held // oldest first. The callers' credit bounds them.

	offset   int64     // from the node's clock to the partition's
	alarm    time.Time // for which a tick is on its way
	watching bool      // whether a look at the feeds is
}

// held is an answer that may leave once the other copies have the entry at mark.
type held struct {
	call *link.Call
	err  error
	mark uint64
}

// lead makes the state and the feeds match the order.
func (c *Copy) lead() {
	seat := c.order.Seat
	if c.epoch == 0 {
		// Any other holder is as new as this one, or has just been left with the same entries.
		first := &wire.Entry{Kind: wire.Entry_KIND_CONTINUE}
		if c.state == nil {
			if err := c.begin(c.order.Spec); err != nil {
				c.fail(err)
				return
			}
			first = &wire.Entry{Kind: wire.Entry_KIND_BEGIN, Spec: c.spec}
		}
		c.epoch, c.offset = seat.Epoch, c.now-int64(c.Node.Clock())
		for _, id := range seat.Holders[1:] {
			c.addFeed(id, seat.Version).required = true
		}
		c.append(first, nil)
	}
	c.feeds = slices.DeleteFunc(c.feeds, func(f *feed) bool {
		stays := slices.Contains(seat.Holders, f.shard.Id) || f.shard.Id == seat.Joiner && f.id == seat.Since
		if !stays {
			f.close()
		}
		return !stays
	})
	if c.owesImage() {
		// An order may run on the host's goroutine, and a large image would keep that from its pings.
		c.post(func() {
			if c.owesImage() {
				c.feedJoiner()
			}
		})
	}
	if seat.Heir == 0 && !proto.Equal(c.spec, c.order.Spec) {
		entry := &wire.Entry{Kind: wire.Entry_KIND_CONFIGURE, Spec: c.order.Spec, Step: c.state.Step()}
		c.spec = c.order.Spec
		c.stamp()
		c.state.Configure(c.specOf(c.spec))
		c.record(entry, nil)
	}
	c.setAlarm()
	c.release()
}

// owesImage reports whether the copy leads, and has a joiner without a feed.
func (c *Copy) owesImage() bool {
	joiner := c.order.Seat.Joiner
	return c.epoch != 0 && joiner != 0 && !slices.ContainsFunc(c.feeds, func(f *feed) bool { return f.shard.Id == joiner })
}

// resign turns away the calls in hand. Their callers send them to the next primary, which has them or has not.
func (c *Copy) resign() {
	for _, f := range c.feeds {
		f.close()
	}
	if c.state != nil {
		c.state.Abandon(c.refusal())
	}
	unanswered := c.held
	c.epoch, c.feeds, c.held, c.alarm = 0, nil, nil, time.Time{}
	for _, h := range unanswered {
		h.call.Again()
		h.call.Finish(c.refusal())
	}
}

func (c *Copy) serve(call *link.Call) {
	if c.epoch == 0 || c.order.Seat.Heir != 0 {
		c.finish(call, c.refusal())
		return
	}
	timed, step := c.state.Timed(), c.state.Step()
	if timed {
		c.stamp()
	}
	err := c.state.Handle(call)
	if partition.Mutates(&call.Request) {
		entry := wire.Entry{Kind: wire.Entry_KIND_CALL, Step: step, From: call.From, Refusal: protocol.Failure(err)}
		if c.hold(call, err); len(c.feeds) == 0 {
			c.index++
		} else {
			c.record(&entry, call)
		}
	} else if c.inHand = nil; err != partition.ErrKept { //nolint:errorlint // never wrapped
		c.hold(call, err)
	}
	if c.release(); timed {
		c.setAlarm()
	}
}

// hold keeps an answer until the entry that comes next has reached the other copies.
func (c *Copy) hold(call *link.Call, err error) {
	if c.inHand == call {
		c.inHand = nil
	}
	c.held = append(c.held, held{call, err, c.mark + 1})
}

// record passes on an event that has changed the state.
func (c *Copy) record(entry *wire.Entry, call *link.Call) {
	c.index++
	c.append(entry, call)
}

func (c *Copy) append(entry *wire.Entry, call *link.Call) {
	c.mark++
	for _, f := range c.feeds {
		p := c.parcel(f, entry)
		if p.mark = c.mark; call != nil {
			p.carry(call)
		}
		c.enqueue(p)
	}
}

// release sends the answers that no failover can undo.
func (c *Copy) release() {
	if len(c.held) == 0 {
		return
	}
	safe := c.mark + 1
	if slices.ContainsFunc(c.feeds, func(f *feed) bool { return f.required }) && c.held[len(c.held)-1].mark > c.mark {
		c.append(&wire.Entry{Kind: wire.Entry_KIND_CONFIRM}, nil)
	}
	for _, f := range c.feeds {
		if f.required {
			safe = min(safe, f.acked)
		} else if f.bytes > f.limit {
			return // so that the joiner gains on the trainers
		}
	}
	n := 0
	for ; n < len(c.held) && c.held[n].mark <= safe; n++ {
		c.held[n].call.Via = c.via
		c.held[n].call.Finish(c.held[n].err)
	}
	c.held = slices.Delete(c.held, 0, n)
}

// stamp gives the state the time of the next event.
func (c *Copy) stamp() {
	c.now = int64(c.Node.Clock()) + c.offset
	c.state.Now = time.Unix(0, c.now)
}

// setAlarm sees to a tick when the first grace ends.
func (c *Copy) setAlarm() {
	at := c.state.Deadline()
	if at.IsZero() || at.Equal(c.alarm) {
		return
	}
	c.alarm = at
	c.after(time.Duration(at.UnixNano()-c.offset)-c.Node.Clock(), func() {
		if !at.Equal(c.alarm) {
			return
		}
		if c.alarm = (time.Time{}); c.epoch == 0 || c.order.Seat.Heir != 0 {
			return
		}
		entry := &wire.Entry{Kind: wire.Entry_KIND_TICK, Step: c.state.Step()}
		c.stamp()
		c.state.Tick()
		c.record(entry, nil)
		c.setAlarm()
		c.release()
	})
}
