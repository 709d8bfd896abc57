package link

import (
	"container/heap"
	"net"
)

// Waking a goroutine costs as much as moving 100 KB, so whoever queues a frame
// writes it, as far as the stream takes it without waiting. The connection's
// writer takes over only what is left.

const (
	// burstBytes is how much one write gathers before priorities are looked at again.
	burstBytes = 256 << 10
	// smallBytes is the size below which a payload is worth holding back to share a write.
	smallBytes = 32 << 10
	// copiedBytes is that below which it is also worth copying next to its header.
	copiedBytes = 8 << 10
	// relayBytes is that for a frame that another causes. It covers a call's share of a table.
	relayBytes = 2 * smallBytes
	// inlineBursts bounds the writing that a caller does for others.
	inlineBursts = 4
)

// flush writes what is queued. It never waits.
func (c *Conn) flush() {
	c.mu.Lock()
	idle := !c.writing
	c.writing = true
	c.mu.Unlock()
	if !idle {
		return
	}
	for range inlineBursts {
		if !c.gather() {
			return
		}
		// The writer will meet an error again, and act on it.
		if err := c.burst.offer(c.stream); err != nil || len(c.burst.unsent) > 0 {
			break
		}
	}
	c.backlog <- struct{}{}
}

// write takes over from flush, until the connection ends.
func (c *Conn) write() error {
	for {
		select {
		case <-c.backlog:
		case <-c.ctx.Done():
			return nil
		}
		for more := true; more; more = c.gather() {
			if len(c.burst.lent) > 0 {
				_ = c.burst.offer(c.stream) // the write that waits meets an error again
			}
			if err := c.stream.write(&c.burst.unsent, true); err != nil {
				return err
			}
		}
	}
}

// gather fills the burst with the most urgent frames that credit allows.
// If there are none, it gives up the turn to write and returns false.
func (c *Conn) gather() bool {
	b := &c.burst
	b.reset()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queued = 0
	for len(c.outbox) > 0 && b.bytes < burstBytes {
		call := c.outbox[0]
		if c.credit <= 0 && call.Cost() > 0 {
			break
		}
		var message header = &call.Request
		payload := call.Body
		if c.serve != nil {
			message, payload = &call.Reply, call.Answer
		}
		if err := b.add(call, message, payload, c.arena); err != nil {
			c.cancel(err)
			break
		}
		if call.offset < len(payload.Bytes()) {
			continue
		}
		heap.Pop(&c.outbox)
		if c.serve != nil {
			c.retire(call)
			continue
		}
		// Charging only whole calls means that spent credit always has an answer coming.
		c.credit -= call.Cost()
		c.sent[call.id] = call
	}
	if c.signal != 0 {
		b.copied, c.signal = frame{kind: c.signal}.append(b.copied), 0
		b.carried += prefixSize
	}
	if c.traffic != nil && b.carried > 0 {
		c.traffic.Sent.Add(uint64(b.carried))
	}
	b.cut()
	b.unsent = b.parts
	c.writing = len(b.parts) > 0 && c.ctx.Err() == nil
	return c.writing
}

// burst is the frames of one write.
type burst struct {
	copied        []byte // prefixes, headers and small payloads
	listed        int    // how much of that is in parts
	parts, unsent net.Buffers
	holds         []*Buffer
	lent          []lentPart
	bytes         int
	carried       int // bytes, with the payloads that lie in shared memory
}

type header interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
	UnmarshalVT([]byte) error
}

// add appends a call's next frame. The burst holds a large payload until it is
// written, since the answer may arrive, and the caller release it, sooner.
func (b *burst) add(call *Call, message header, payload *Buffer, shared *arena) error {
	data := payload.Bytes()
	chunk := data[call.offset:min(len(data), call.offset+maxChunk)]
	f := frame{kind: frameMore, id: call.id, priority: call.Priority, payload: len(data), chunk: len(chunk)}
	call.offset += len(chunk)
	if !call.started {
		f.kind, f.header = frameStart, message.SizeVT()
		if shared.lend(payload) {
			f.kind, f.chunk, chunk = frameLent, payload.slot, nil
		}
	}
	from := len(b.copied) + prefixSize
	b.copied = append(f.append(b.copied), make([]byte, f.header+f.padding())...)
	if !call.started {
		if _, err := message.MarshalToSizedBufferVT(b.copied[from:][:f.header]); err != nil {
			return err
		}
	}
	if len(chunk) < copiedBytes {
		b.copied = append(b.copied, chunk...)
	} else {
		b.cut()
		if payload.Retain(); payload.loan != nil {
			b.lent = append(b.lent, lentPart{payload, len(b.parts)})
		}
		b.holds, b.parts = append(b.holds, payload), append(b.parts, chunk)
	}
	b.bytes += prefixSize + f.header + len(chunk)
	b.carried += f.carried()
	call.started = true
	return nil
}

func (b *burst) cut() {
	if b.listed < len(b.copied) {
		b.parts, b.listed = append(b.parts, b.copied[b.listed:]), len(b.copied)
	}
}

func (b *burst) reset() {
	for _, buffer := range b.holds {
		buffer.Release()
	}
	clear(b.holds)
	*b = burst{copied: b.copied[:0], parts: b.parts[:0], holds: b.holds[:0], lent: b.lent[:0]}
}

// consume drops n bytes from the front of parts.
func consume(parts *net.Buffers, n int) {
	for len(*parts) > 0 && n >= len((*parts)[0]) {
		n -= len((*parts)[0])
		*parts = (*parts)[1:]
	}
	if n > 0 {
		(*parts)[0] = (*parts)[0][n:]
	}
}
