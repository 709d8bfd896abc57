package link

import (
	"container/heap"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// credit is the bytes of calls that a shard lets one connection have unanswered.
	credit = 8 << 20
	// silentBeats is how many heartbeats may go missing before a connection is dropped.
	silentBeats = 8
	// goodbyeWait bounds how long a peer that does not read can delay a stop.
	goodbyeWait = 250 * time.Millisecond
)

// ErrGoodbye ends a connection whose other end is stopping for good.
var ErrGoodbye = errors.New("it has stopped")

// stream is a reliable byte stream. Close interrupts the other methods.
type stream interface {
	io.ReadCloser
	// Buffered returns how much can be read without waiting, at least.
	Buffered() int
	// write consumes the list as far as it can without waiting or, with wait, whole.
	write(parts *net.Buffers, wait bool) error
	// shared returns the memory that both ends see, or nil.
	shared() *arena
}

// Conn is one connection between a caller and a shard.
type Conn struct {
	// Node names the other end.
	Node string

	stream    stream
	reader    *reader
	arena     *arena        // nil over TCP
	roundTrip time.Duration // as connecting showed it
	traffic   *Traffic      // nil on a shard
	beat      time.Duration
	serve     func(*Call) // nil on the calling side
	ctx       context.Context
	cancel    context.CancelCauseFunc
	heard     atomic.Bool  // whether anything came since the last beat
	silent    atomic.Int32 // beats since one did
	worked    atomic.Bool  // whether an answer or a beat ever came
	held      atomic.Int64 // bytes of inbound calls not yet answered in full

	mu     sync.Mutex
	outbox queue
	sent   map[uint64]*Call // calls written in full and not yet answered
	credit int
	queued int       // bytes of payloads since the last write
	signal frameKind // a beat or a goodbye that is due
	corked bool      // whether the reader will flush before it next waits,
	also   []*Conn   // and these too

	// Whoever sets writing owns the burst, and may pass it to the writer through backlog.
	writing bool
	burst   burst
	backlog chan struct{}
}

func newConn(s stream, node string, beat time.Duration, credit int, serve func(*Call)) *Conn {
	c := &Conn{Node: node, stream: s, arena: s.shared(), beat: beat, serve: serve, credit: credit, backlog: make(chan struct{}, 1), sent: map[uint64]*Call{}}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.reader = newReader(c)
	return c
}

// Run moves frames until the connection ends, and returns the cause. When ctx
// ends, it says goodbye first. Every Conn must be run, once.
func (c *Conn) Run(ctx context.Context) error {
	var wg sync.WaitGroup
	wg.Go(c.reader.run)
	wg.Go(func() {
		if c.write() != nil {
			// The reader may yet find a goodbye, which says more than a broken pipe.
			c.linger()
			c.cancel(io.ErrClosedPipe)
		}
	})
	c.flush()
	c.pulse(ctx)
	c.stream.Close()
	wg.Wait()
	return context.Cause(c.ctx)
}

// NewBuffer makes a body in the memory from which it reaches the shard soonest.
// It must be released. The connection may be nil.
func (c *Conn) NewBuffer(n int) *Buffer {
	if c == nil {
		return NewBuffer(n)
	}
	return c.arena.newBuffer(n)
}

// Forward returns a hold on a payload that has come by another connection. If this one, which may be nil,
// has a free slot, that is a copy there, which saves the two copies through the ring.
func (c *Conn) Forward(b *Buffer) *Buffer {
	if c != nil {
		if slot := c.arena.newSlot(len(b.Bytes())); slot != nil {
			copy(slot.B, b.B)
			return slot
		}
	}
	b.Retain()
	return b
}

// Window returns how many bytes of calls keep the connection, which may be nil, busy:
// a round trip at 1 GB/s, and three partitions. More push each other out of the cache.
func (c *Conn) Window() int {
	window := 3 * slotSize
	if c != nil {
		window += int(c.roundTrip.Nanoseconds()) / slotSize * slotSize
	}
	return min(window, credit)
}

// Drop ends the connection without a goodbye, so the caller dials again.
func (c *Conn) Drop(cause error) { c.cancel(cause) }

// Silence returns how long the other end has sent nothing.
func (c *Conn) Silence() time.Duration { return time.Duration(c.silent.Load()) * c.beat }

// Worked reports whether the connection ever brought an answer or a heartbeat.
func (c *Conn) Worked() bool { return c.worked.Load() }

// pulse sends and expects heartbeats. It counts beats, not time, so that a
// process that was frozen does not blame its peer.
func (c *Conn) pulse(ctx context.Context) {
	tick := time.NewTicker(c.beat)
	defer tick.Stop()
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-ctx.Done():
			c.raise(frameGoodbye)
			c.linger()
			c.cancel(context.Cause(ctx))
			return
		case <-tick.C:
		}
		c.raise(frameBeat)
		if c.heard.Swap(false) {
			c.silent.Store(0)
		} else if c.silent.Add(1) >= silentBeats {
			c.cancel(fmt.Errorf("no heartbeat for %v", c.Silence()))
		}
	}
}

func (c *Conn) linger() {
	select {
	case <-c.ctx.Done():
	case <-time.After(goodbyeWait):
	}
}

func (c *Conn) raise(signal frameKind) {
	c.mu.Lock()
	c.signal = signal
	c.mu.Unlock()
	c.flush()
}

// enqueue queues a call on the calling side, and its answer on the shard's.
// It reports whether the reader is about to flush, and whether there is enough for the other end to start on meanwhile.
func (c *Conn) enqueue(call *Call) (corked, full bool) {
	call.started, call.offset = false, 0
	c.mu.Lock()
	defer c.mu.Unlock()
	heap.Push(&c.outbox, call)
	c.queued += len(call.Body.Bytes()) + len(call.Answer.Bytes())
	return c.corked, c.queued >= smallBytes
}
