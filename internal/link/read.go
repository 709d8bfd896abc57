package link

import (
	"errors"
	"fmt"
	"slices"
	"sync"
)

// maxHeld is far more than a caller within its credit can make a shard hold, blobs included.
const maxHeld = 2*maxPayload + 4*credit

var inboundCalls = sync.Pool{New: func() any { return new(Call) }}

// reader turns frames back into calls or answers.
type reader struct {
	*Conn
	source pollable // set on the calling side, where the stream allows

	turn    sync.Mutex // held while reading
	spinner spinner
	prefix  [prefixSize]byte
	scratch []byte
	partial map[uint64]*arrival // payloads with chunks to come
	answer  func(*Call)
	holding bool
}

type arrival struct {
	call *Call
	rest []byte
}

func newReader(c *Conn) *reader {
	r := &reader{Conn: c, partial: map[uint64]*arrival{}, answer: c.answer}
	if c.serve == nil {
		r.source, _ = c.stream.(pollable)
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
		r.turn.Unlock()
		if end != nil {
			r.cancel(end)
		}
		if r.ctx.Err() != nil {
			return
		}
	}
}

func (r *reader) frame() error {
	if err := r.fill(r.prefix[:]); err != nil {
		return err
	}
	f, err := parseFrame(&r.prefix)
	if err != nil {
		return err
	}
	r.scratch = slices.Grow(r.scratch[:0], f.header+f.padding())[:f.header+f.padding()]
	if err := r.fill(r.scratch); err != nil {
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
	return r.start(f)
}

// fill reads len(p) bytes. The answers to calls that arrived together leave together, before it waits.
func (r *reader) fill(p []byte) error {
	if r.holding && r.stream.Buffered() < len(p) {
		r.hold(false)
		r.flush()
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

func (r *reader) hold(answers bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.corked, r.holding = answers, answers
}

func (r *reader) start(f frame) error {
	call, err := r.callOf(f)
	if err != nil {
		return err
	}
	var message header = &call.Reply
	payload := &call.Answer
	if r.serve != nil {
		message, payload = &call.Request, &call.Body
	}
	if err := message.UnmarshalVT(r.scratch[:f.header]); err != nil {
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
		*payload = NewBuffer(f.payload)
	}
	data := (*payload).Bytes()
	if err := r.fill(data[:f.chunk]); err != nil {
		return err
	}
	if f.chunk < f.payload {
		r.partial[f.id] = &arrival{call, data[f.chunk:]}
		return nil
	}
	r.deliver(call)
	return nil
}

func (r *reader) more(f frame) error {
	a := r.partial[f.id]
	if a == nil || f.chunk > len(a.rest) {
		return fmt.Errorf("stray chunk of call %d", f.id)
	}
	if err := r.fill(a.rest[:f.chunk]); err != nil {
		return err
	}
	if a.rest = a.rest[f.chunk:]; len(a.rest) == 0 {
		delete(r.partial, f.id)
		r.deliver(a.call)
	}
	return nil
}

// callOf finds the call that a frame answers or, on a shard, makes the one that it brings.
func (r *reader) callOf(f frame) (*Call, error) {
	if r.partial[f.id] != nil {
		return nil, fmt.Errorf("call %d began twice", f.id)
	}
	if r.serve != nil {
		if r.held.Add(int64(callOverhead+f.payload)) > maxHeld {
			return nil, errors.New("the caller exceeded its credit")
		}
		call := inboundCalls.Get().(*Call)
		call.id, call.held, call.arena = f.id, callOverhead+f.payload, r.arena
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
	if r.serve != nil {
		if !r.holding {
			r.hold(true)
		}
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
	call.Done(call)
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
	if corked := c.enqueue(call); urgent || !corked {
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
