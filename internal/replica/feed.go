package replica

import (
	"slices"
	"sync"
	"time"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/wire"
)

const (
	// window is how many bytes a feed has on its link at once.
	window = 4 << 20
	// backlog is how far a joiner may be behind, beyond half of its image that is still to go.
	backlog = 16 << 20
	// priority puts entries after the coordinator's calls, and before a checkpoint's.
	priority = link.Control - 2

	minRetry, maxRetry = 2 * time.Millisecond, 200 * time.Millisecond
	// A copy that is out of reach at so many looks in a row is reported.
	lookEvery, stuckAfter = 500 * time.Millisecond, 4
)

// feed is the entries that one other copy has yet to acknowledge.
type feed struct {
	shard  *wire.Shard
	target link.Target
	id     uint64

	queue  []*parcel
	number uint64 // of the last entry
	bytes  int
	next   int // in queue, the first that is not on the link
	flying int // bytes that are
	acked  uint64

	// Answers wait for a feed that is required. A joiner's is once it has its image, and has joined at joinAt.
	required bool
	joinAt   uint64
	pages    int // bytes of the image in the queue
	limit    int

	halted      bool // whether an entry was turned away, so that all must be sent again
	pause       time.Duration
	unreachable int
	closed      bool
}

// parcel is an entry and the call that carries it.
type parcel struct {
	link.Call
	entry wire.Entry
	copy  *Copy
	feed  *feed
	mark  uint64
	cost  int

	flying, acked bool
}

var parcels = sync.Pool{New: func() any {
	p := new(parcel)
	p.Priority, p.Done = priority, func(*link.Call) { p.copy.post(p) }
	return p
}}

// parcel makes the next entry of a feed, from the kind and the arguments in e.
func (c *Copy) parcel(f *feed, e *wire.Entry) *parcel {
	p := parcels.Get().(*parcel)
	f.number++
	p.copy, p.feed, p.mark, p.acked = c, f, 0, false
	p.entry = wire.Entry{
		Kind: e.Kind, Epoch: c.epoch, Feed: f.id, Number: f.number, Index: c.index, Now: c.now, Changes: c.state.Changes(),
		Step: e.Step, Spec: e.Spec, From: e.From, Refusal: e.Refusal, Request: p.entry.Request[:0],
	}
	p.Request.Op, p.Request.Partition, p.Request.Entry = wire.Op_OP_COPY, c.order.Seat.Partition, &p.entry
	return p
}

// carry puts a trainer's call in the parcel, which may outlive it.
func (p *parcel) carry(call *link.Call) {
	size := call.Request.SizeVT()
	p.entry.Request = slices.Grow(p.entry.Request, size)[:size]
	_, _ = call.Request.MarshalToSizedBufferVT(p.entry.Request) // it cannot fail
	p.Body = p.feed.target.Conn().Forward(call.Body)
}

func (p *parcel) recycle() {
	p.Reset()
	p.copy, p.feed, p.entry.Spec = nil, nil, nil
	parcels.Put(p)
}

func (c *Copy) addFeed(shard, id uint64) *feed {
	f := &feed{shard: c.order.Shards[shard], id: id}
	f.target, c.feeds = c.Node.Shard(f.shard), append(c.feeds, f)
	return f
}

// feedJoiner starts a new copy from an image of this one.
func (c *Copy) feedJoiner() {
	seat := c.order.Seat
	f := c.addFeed(seat.Joiner, seat.Since)
	c.enqueue(c.parcel(f, &wire.Entry{Kind: wire.Entry_KIND_BEGIN, Spec: c.spec}))
	for _, page := range c.state.Image() {
		p := c.parcel(f, &wire.Entry{Kind: wire.Entry_KIND_PAGE})
		p.Body = link.Wrap(page)
		c.enqueue(p)
		f.pages += p.cost
	}
	f.limit = backlog + f.pages*3/2
}

func (f *feed) joined() bool { return f.required && f.acked >= f.joinAt }

func (c *Copy) enqueue(p *parcel) {
	f := p.feed
	p.cost = p.Cost() + len(p.entry.Request)
	f.queue, f.bytes = append(f.queue, p), f.bytes+p.cost
	if c.pump(f); !c.watching {
		c.watching = true
		c.after(lookEvery, c.look)
	}
}

func (c *Copy) pump(f *feed) {
	for ; !f.halted && f.next < len(f.queue) && f.flying < window; f.next++ {
		p := f.queue[f.next]
		p.flying, p.Via, f.flying = true, c.via, f.flying+p.cost
		f.target.Send(&p.Call)
	}
}

func (c *Copy) answered(p *parcel) {
	f := p.feed
	if p.flying, f.flying = false, f.flying-p.cost; f.closed {
		p.recycle()
		return
	}
	p.acked = p.Reply.Failure == nil
	f.halted = f.halted || !p.acked
	p.Again()
	f.trim()
	if f.halted && f.flying == 0 {
		f.pause = min(max(2*f.pause, minRetry), maxRetry)
		c.after(f.pause, func() {
			for _, p := range f.queue {
				p.acked = false
			}
			f.halted, f.next = false, 0
			c.pump(f)
		})
	}
	if !f.required && f.pages == 0 && f.bytes <= window {
		// From here on no answer leaves without it, and an entry of its own shows when it has all before.
		f.required = true
		c.append(&wire.Entry{Kind: wire.Entry_KIND_CONFIRM}, nil)
		f.joinAt = c.mark
	}
	c.pump(f)
	if c.release(); c.order.Seat.Joiner != 0 || c.order.Seat.Heir != 0 {
		c.report()
	}
}

// trim drops the entries that the other copy has.
func (f *feed) trim() {
	n := 0
	for ; n < len(f.queue) && f.queue[n].acked; n++ {
		p := f.queue[n]
		f.bytes, f.acked, f.pause = f.bytes-p.cost, max(f.acked, p.mark), 0
		if p.entry.Kind == wire.Entry_KIND_PAGE {
			f.pages -= p.cost
		}
		f.limit = max(window, f.limit-p.cost/2)
		p.recycle()
	}
	if f.next -= n; len(f.queue) < 64 { // keeps its array
		f.queue = slices.Delete(f.queue, 0, n)
	} else {
		clear(f.queue[:n])
		f.queue = f.queue[n:]
	}
}

func (f *feed) close() {
	for _, p := range f.queue {
		if !p.flying {
			p.recycle()
		}
	}
	f.queue, f.closed = nil, true
}

// look notes the copies that entries cannot reach, for as long as there are any to send.
func (c *Copy) look() {
	c.watching = false
	for _, f := range c.feeds {
		if f.unreachable++; len(f.queue) == 0 || c.Node.Reachable(f.shard) {
			f.unreachable = 0
		}
		c.watching = c.watching || len(f.queue) > 0
	}
	if c.report(); c.watching {
		c.after(lookEvery, c.look)
	}
}
