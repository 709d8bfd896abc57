package link

import (
	"container/heap"
	"net"
	"slices"
)

// burstBytes is how much one system call gathers before priorities are looked at again.
const burstBytes = 256 << 10

// burst is the frames of one write.
type burst struct {
	heads   []byte
	parts   net.Buffers
	unsent  net.Buffers
	holds   []*Buffer
	bytes   int
	goodbye bool
}

func (c *Conn) write() error {
	b := new(burst)
	for !b.goodbye {
		if err := c.gather(b); err != nil {
			return err
		}
		if b.bytes == 0 {
			select {
			case <-c.wake:
				continue
			case <-c.ctx.Done():
				return nil
			}
		}
		b.unsent = b.parts
		if err := c.stream.writeAll(&b.unsent); err != nil {
			return err
		}
		for _, buffer := range b.holds {
			buffer.Release()
		}
		clear(b.holds)
		b.heads, b.parts, b.holds, b.bytes = b.heads[:0], b.parts[:0], b.holds[:0], 0
	}
	return nil
}

// gather takes the most urgent frames that credit allows.
func (c *Conn) gather(b *burst) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.outbox) > 0 && b.bytes < burstBytes {
		call := c.outbox[0]
		if c.credit <= 0 && call.cost() > 0 {
			break
		}
		var message header = &call.Request
		payload := call.Body
		if c.serve != nil {
			message, payload = &call.Reply, call.Answer
		}
		if err := b.add(call, message, payload); err != nil {
			return err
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
		c.credit -= call.cost()
		c.sent[call.id] = call
	}
	if c.signal != 0 {
		from := len(b.heads)
		b.heads = frame{kind: c.signal}.append(b.heads)
		b.append(b.heads[from:])
		b.goodbye, c.signal = c.signal == frameGoodbye, 0
	}
	return nil
}

type header interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
	UnmarshalVT([]byte) error
}

// add appends a call's next frame. The burst holds the payload until it is
// written, since the answer may arrive, and the caller release it, sooner.
func (b *burst) add(call *Call, message header, payload *Buffer) error {
	data := payload.Bytes()
	chunk := data[call.offset:min(len(data), call.offset+maxChunk)]
	f := frame{kind: frameMore, id: call.id, priority: call.Priority, payload: len(data), chunk: len(chunk)}
	if !call.started {
		f.kind, f.header = frameStart, message.SizeVT()
	}
	from := len(b.heads)
	b.heads = slices.Grow(f.append(b.heads), f.header)[:from+prefixSize+f.header]
	if !call.started {
		if _, err := message.MarshalToSizedBufferVT(b.heads[from+prefixSize:]); err != nil {
			return err
		}
	}
	b.append(b.heads[from:])
	if len(chunk) > 0 {
		payload.retain()
		b.holds = append(b.holds, payload)
		b.append(chunk)
	}
	call.started = true
	call.offset += len(chunk)
	return nil
}

func (b *burst) append(part []byte) {
	b.parts = append(b.parts, part)
	b.bytes += len(part)
}
