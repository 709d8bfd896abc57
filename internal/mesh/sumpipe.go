package mesh

import (
	"context"
	"io"
	"net"
	"sync"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
)

// sumPipe is a shard's end of the pipe from one rank.
type sumPipe struct {
	pipe     *link.Pipe
	group    *sumGroup
	squeezer squeezer // is the reader's

	mu      sync.Mutex
	signal  []byte // a beat or an abort that is due
	answers queue
	wake    chan struct{}
}

func (p *sumPipe) read() error {
	var prefix [headSize]byte
	for {
		if _, err := io.ReadFull(p.pipe, prefix[:]); err != nil {
			return err
		}
		h, err := parseHead(&prefix)
		if err != nil {
			return err
		}
		body := link.NewBuffer(h.size)
		if _, err := io.ReadFull(p.pipe, body.B); err != nil {
			return err
		}
		switch h.kind {
		case beatFrame:
			body.Release()
			p.post(func() { p.signal = beat })
		case summandFrame:
			if err := p.take(h, body); err != nil {
				return p.refuse(err)
			}
		default:
			return errStray
		}
	}
}

// refuse tells the rank why, and waits for it to hang up.
func (p *sumPipe) refuse(cause error) error {
	p.post(func() {
		p.signal = abort(protocol.Errorf(protocol.ErrInternal, "a shard cannot sum for the group: %v", cause))
	})
	_, _ = io.Copy(io.Discard, p.pipe)
	return cause
}

func (p *sumPipe) take(h head, body *link.Buffer) error {
	message, data := h.split(body.B)
	in := &summand{from: p, op: h.op, buffer: body, data: data}
	if err := in.UnmarshalVT(message); err != nil {
		return err
	}
	if err := in.check(); err != nil {
		return err
	}
	parts, kept, err := p.group.add(in)
	if parts == nil {
		return err
	}
	result, err := p.sum(in, parts, kept)
	if err != nil {
		return err
	}
	defer result.Release()
	for _, part := range parts {
		part.buffer.Release()
		result.Retain()
		f := &frame{
			own:   head{kind: dataFrame, lane: resultLane, size: len(result.B), op: part.op, at: part.Segment}.append(nil),
			spans: [][]byte{result.B}, held: result, cost: part.cost,
			urgency: urgency{priority: int(part.Priority), op: part.op, number: part.Segment},
		}
		part.from.post(func() { part.from.answers.push(f) })
	}
	return nil
}

func (p *sumPipe) sum(last *summand, parts []*summand, kept []float32) (*link.Buffer, error) {
	sources := make([][]byte, len(parts))
	for i, part := range parts {
		if sources[i] = part.data; part.Bytes != last.Bytes || part.spec() != last.spec() {
			return nil, errStray
		}
	}
	if last.spec().Exact() {
		result := link.NewBuffer(int(last.Bytes))
		last.rule().Fold(result.B, sources)
		return result, nil
	}
	sum, err := p.squeezer.sum(last.rule(), sources, int(last.Bytes/4))
	if err != nil {
		return nil, err
	}
	result := p.squeezer.encode(last.spec(), sum, kept, last.Seed)
	if kept != nil {
		p.group.mu.Lock()
		defer p.group.mu.Unlock()
		p.group.residuals[last.Residual] = kept
	}
	return result, nil
}

// post changes what is due, and wakes the writer.
func (p *sumPipe) post(change func()) {
	p.mu.Lock()
	change()
	p.mu.Unlock()
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func (p *sumPipe) next() (f *frame) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.signal != nil:
		f, p.signal = &frame{own: p.signal}, nil
	case len(p.answers) > 0:
		f = p.answers.pop()
	}
	return f
}

// write stops at an error, which the reader meets too.
func (p *sumPipe) write(ctx context.Context) {
	for {
		for f := p.next(); f != nil; f = p.next() {
			if p.pipe.WriteAll(append(net.Buffers{f.own}, f.spans...)) != nil {
				return
			}
			f.held.Release()
			p.group.mu.Lock()
			p.group.account.Adjust(-f.cost)
			p.group.mu.Unlock()
		}
		select {
		case <-p.wake:
		case <-ctx.Done():
			return
		}
	}
}
