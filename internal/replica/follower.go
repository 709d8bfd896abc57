package replica

import (
	"fmt"
	"time"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// follower is how far a copy has come in its feed.
type follower struct {
	feed, number uint64
	replayed     link.Call
}

// repeat takes an entry. The primary sends one that is turned away again, until its map changes.
func (c *Copy) repeat(call *link.Call) error {
	e, seat := call.Request.Entry, c.order.Seat
	switch {
	case e.GetEpoch() != seat.Epoch:
		return protocol.Errorf(protocol.ErrElsewhere, "the entry is of epoch %d, and the map of %d", e.GetEpoch(), seat.Epoch)
	case c.broken != nil:
		return c.refusal()
	case e.Feed > seat.Version: // a map that is yet to come might drop this copy, after it had acknowledged
		return protocol.Errorf(protocol.ErrElsewhere, "the feed began at version %d, and the map is at %d", e.Feed, seat.Version)
	case e.Feed == c.feed && e.Number <= c.number:
		return nil
	case e.Feed == c.feed && e.Number == c.number+1, e.Feed > c.feed && e.Number == 1:
	default:
		return protocol.Errorf(protocol.ErrElsewhere, "entry %d of feed %d came after %d of %d", e.Number, e.Feed, c.number, c.feed)
	}
	if err := c.apply(e, call.Body); err != nil {
		c.inHand = nil
		c.fail(protocol.Errorf(protocol.ErrShardLost, "the copy on %s cannot follow its primary: %v", c.Self.Name, err))
		return c.refusal()
	}
	c.feed, c.number, c.index, c.now = e.Feed, e.Number, e.Index, e.Now
	return nil
}

func (c *Copy) apply(e *wire.Entry, body *link.Buffer) (err error) {
	switch {
	case e.Kind == wire.Entry_KIND_BEGIN:
		return c.begin(e.Spec)
	case c.state == nil:
		return fmt.Errorf("%v came before the beginning", e.Kind)
	case e.Kind == wire.Entry_KIND_PAGE:
		return c.state.Load(body.Bytes())
	}
	index := c.index + 1
	c.state.SetStep(e.Step)
	c.state.Now = time.Unix(0, e.Now)
	switch e.Kind {
	case wire.Entry_KIND_CONFIGURE:
		c.spec = e.Spec
		c.state.Configure(c.specOf(e.Spec))
	case wire.Entry_KIND_TICK:
		c.state.Tick()
	case wire.Entry_KIND_CALL:
		call := &c.replayed
		*call = link.Call{Body: body, From: e.From}
		if err = call.Request.UnmarshalVT(e.Request); err == nil {
			err = c.state.Replay(call, protocol.Cause(e.Refusal))
		}
		call.Body = nil
	case wire.Entry_KIND_CONFIRM, wire.Entry_KIND_CONTINUE:
		index = c.index
	default:
		return fmt.Errorf("entries of kind %d are unknown; upgrade this shard", e.Kind)
	}
	if changes := c.state.Changes(); err == nil && (index != e.Index || changes != e.Changes) {
		err = fmt.Errorf("it is at entry %d with %d changes, not at %d with %d", index, changes, e.Index, e.Changes)
	}
	return err
}
