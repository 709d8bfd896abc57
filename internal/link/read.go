package link

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/braid-ml/braid/internal/wire"
)

const (
	// maxHeld is far more than a caller within its credit can make a shard hold, blobs included.
	maxHeld = 2*maxPayload + maxWeight + 4*credit
	// trust is how many times what has come of a header or a payload may be allocated for it.
	trust = 8
)

// room returns how much to allocate for size bytes, once got of them are on their way.
// Counting down from size makes the copies on the way there a seventh of it.
func room(size, got int) int {
	for size > trust*max(got, maxChunk) {
		size = (size + trust - 1) / trust
	}
	return size
}

var inboundCalls = sync.Pool{New: func() any { return new(Call) }}

// reader turns frames back into calls or answers.
type reader struct {
	*Conn
	source pollable // set on the calling side, where the stream allows
	shape  *shape   // of the headers that come

	turn    sync.Mutex // held while reading
	spinner spinner
	prefix  [prefixSize]byte
	scratch []byte
	partial map[uint64]*arrival // payloads with chunks to come
	answer  func(*Call)
	begun   *Call  // whose payload Poll has left,
	unread  []byte // with this much to come
	holding bool
	feeds   bool // whether entries for a backup have come
}

type arrival struct {
	call      *Call
	payload   **Buffer
	got, size int
}

func newReader(c *Conn) *reader {
	r := &reader{Conn: c, shape: requestShape(), partial: map[uint64]*arrival{}, answer: c.answer}
	if c.serve == nil {
		r.source, _ = c.stream.(pollable)
		r.shape = replyShape()
	}
	return r
}

// run reads frames until the connection ends. Between frames, Poll may read some instead.
func (r *reader) run() {
	for end := error(nil); ; end = r.source.await() {
		r.turn.Lock()
		for r.ctx.Err() == nil && (r.source == nil || r.source.holds(1)) {
			if err := r.frame(); err != nil {
				r.cancel(err)
			}
		}
		r.release()
		if end != nil {
			r.cancel(end)
		}
		ended := r.ctx.Err() != nil // seen within the turn, so that no Poll is still reading into a call that will be sent again
		if r.turn.Unlock(); ended {
			return
		}
	}
}

// frame reads the next one, or the rest of one that Poll has begun.
func (r *reader) frame() error {
	if r.begun == nil {
		if err := r.begin(); err != nil || r.begun == nil {
			return err
		}
	}
	if err := r.fill(r.unread); err != nil {
		return err
	}
	call := r.begun
	r.begun, r.unread = nil, nil
	r.deliver(call)
	return nil
}

// begin reads a frame, but leaves a payload that is all in it unread.
func (r *reader) begin() error {
	if err := r.fill(r.prefix[:]); err != nil {
		return err
	}
	f, err := parseFrame(&r.prefix)
	if err != nil {
		return err
	}
	if r.traffic != nil {
		r.traffic.Received.Add(uint64(f.carried()))
	}
	encoded, err := r.header(f.header + f.padding())
	if err != nil {
		return err
	}
	switch f.kind {
	case frameBeat:
		r.worked.Store(true)
		return nil
	case frameGoodbye:
		return ErrGoodbye
	case frameMore:
		return r.more(f)
	}
	return r.start(f, encoded[:f.header])
}

// header reads n bytes, which are valid until the next frame.
func (r *reader) header(n int) ([]byte, error) {
	b := r.scratch[:0]
	for len(b) < n {
		got, next := len(b), room(n, len(b)+1)
		b = slices.Grow(b, next-got)[:next]
		if err := r.fill(b[got:]); err != nil {
			return nil, err
		}
	}
	if n <= maxChunk {
		r.scratch = b
	}
	return b, nil
}

// fill reads len(p) bytes. The answers to calls that arrived together leave together, before it waits.
func (r *reader) fill(p []byte) error {
	if r.holding && r.stream.Buffered() < len(p) {
		r.release()
	}
	for len(p) > 0 {
		n, err := r.stream.Read(p)
		if err != nil {
			return err
		}
		r.heard.Store(true) // on a slow link, a frame outlasts many beats
		p = p[n:]
	}
	return nil
}

func (r *reader) start(f frame, encoded []byte) error {
	weight := r.shape.weigh(encoded)
	if weight > maxWeight {
		return fmt.Errorf("malformed header, or one that takes over %d bytes", maxWeight)
	}
	call, err := r.callOf(f, callOverhead+weight+f.payload)
	if err != nil {
		return err
	}
	var message header = &call.Reply
	payload := &call.Answer
	if r.serve != nil {
		message, payload = &call.Request, &call.Body
	}
	if err := message.UnmarshalVT(encoded); err != nil {
		return fmt.Errorf("malformed header: %w", err)
	}
	if f.kind == frameLent {
		if r.arena == nil {
			return errors.New("a payload in shared memory came over TCP")
		}
		*payload = r.arena.open(f.chunk, f.payload)
		r.deliver(call)
		return nil
	}
	if f.payload > 0 {
		*payload = NewBuffer(room(f.payload, f.chunk))
	}
	if f.chunk == f.payload {
		r.begun, r.unread = call, (*payload).Bytes()
		return nil
	}
	r.partial[f.id] = &arrival{call, payload, f.chunk, f.payload}
	return r.fill((*payload).B[:f.chunk])
}

func (r *reader) more(f frame) error {
	a := r.partial[f.id]
	if a == nil || f.chunk > a.size-a.got {
		return fmt.Errorf("stray chunk of call %d", f.id)
	}
	if old := *a.payload; a.got+f.chunk > len(old.B) {
		*a.payload = NewBuffer(room(a.size, a.got+f.chunk))
		copy((*a.payload).B, old.B[:a.got])
		old.Release()
	}
	if err := r.fill((*a.payload).B[a.got:][:f.chunk]); err != nil {
		return err
	}
	if a.got += f.chunk; a.got == a.size {
		delete(r.partial, f.id)
		r.deliver(a.call)
	}
	return nil
}

// callOf finds the call that a frame answers or, on a shard, makes the one that it brings.
func (r *reader) callOf(f frame, size int) (*Call, error) {
	if r.partial[f.id] != nil {
		return nil, fmt.Errorf("call %d began twice", f.id)
	}
	if r.serve != nil {
		if r.held.Add(int64(size)) > maxHeld {
			return nil, errors.New("the caller exceeded its credit")
		}
		call := inboundCalls.Get().(*Call)
		call.id, call.held, call.conn = f.id, size, r.Conn
		call.Priority, call.From, call.Done = f.priority, r.Node, r.answer
		return call, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if call := r.sent[f.id]; call != nil {
		return call, nil
	}
	return nil, fmt.Errorf("answer to unknown call %d", f.id)
}

func (r *reader) deliver(call *Call) {
	if r.serve != nil || call.Request.Op == wire.Op_OP_COPY {
		call.Via = r.Conn
		r.hold()
	}
	if r.serve != nil {
		r.feeds = r.feeds || call.Request.Op == wire.Op_OP_COPY
		r.serve(call)
		return
	}
	r.worked.Store(true)
	r.mu.Lock()
	delete(r.sent, call.id)
	starved := r.credit <= 0
	r.credit += call.Cost()
	r.mu.Unlock()
	if starved {
		r.flush()
	}
	call.complete()
}

// answer is the Done of inbound calls.
func (c *Conn) answer(call *Call) {
	call.Body.Release()
	call.Body = nil
	if call.Priority != Control { // a blob is the coordinator's own, not a copy
		call.held += len(call.Answer.Bytes())
		c.held.Add(int64(len(call.Answer.Bytes())))
	}
	urgent := call.Priority == Control || len(call.Answer.Bytes()) >= smallBytes
	via := call.relay(call.Answer)
	if corked, full := c.enqueue(call); (urgent || full || !corked) && (via == c || !via.willFlush(c)) {
		c.flush()
	}
}

// retire recycles an inbound call whose answer is on its way.
func (c *Conn) retire(call *Call) {
	c.held.Add(-int64(call.held))
	call.Reset()
	call.Done = nil
	inboundCalls.Put(call)
}
