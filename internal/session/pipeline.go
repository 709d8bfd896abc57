package session

import (
	"context"
	"slices"
	"sync"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/routing"
	"github.com/braid-ml/braid/internal/wire"
)

const (
	// depth is how many calls one pipeline has unanswered, and maxCalls how many a whole
	// session, counting those whose callers gave up. A call is about 256 KiB at most.
	depth    = 32
	maxCalls = 256
	// loadStreams are numbered from 0, and the batches' streams after them.
	loadStreams = 16
)

// stream makes loads act once. Whoever took it from the session owns it until the answer.
type stream struct {
	id   uint32
	last map[uint64]uint64 // the sequence number, by partition
}

// future is a call that a goroutine waits for.
type future struct {
	link.Call
	session  *Session
	stream   *stream
	answered chan struct{}
}

var futures = sync.Pool{New: func() any {
	f := &future{answered: make(chan struct{}, 1)}
	f.Done = func(*link.Call) {
		if f.stream != nil {
			f.session.streams <- f.stream
		}
		<-f.session.calls
		f.answered <- struct{}{}
	}
	return f
}}

// pipeline keeps several calls to partitions under way, and hands their answers
// to consume in the order of sending, on the caller's goroutine.
type pipeline struct {
	ctx      context.Context
	session  *Session
	group    *routing.Group
	priority int32
	consume  func(*link.Call) error // may be nil
	pending  []*future
	cork     link.Cork
}

// send sends the call that prepare fills in.
func (p *pipeline) send(route *routing.Route, prepare func(*link.Call)) error {
	s := p.session
	if len(p.pending) == depth {
		if err := p.next(); err != nil {
			return err
		}
	}
	select {
	case s.calls <- struct{}{}:
	default:
		p.cork.Flush()
		if err := put(p.ctx, s, s.calls, struct{}{}); err != nil {
			return err
		}
	}
	f := futures.Get().(*future)
	f.session, f.Priority, f.From = s, p.priority, s.Node.Name()
	r := &f.Request
	r.Partition, r.Step = route.Partition, s.Step.Load()
	prepare(&f.Call)
	if r.Op == wire.Op_OP_LOAD {
		defer p.cork.Flush() // it holds a stream that the next load may wait for
		var err error
		if f.stream, err = take(p.ctx, s, s.streams); err != nil {
			<-s.calls
			return err
		}
		f.stream.last[r.Partition]++
		r.Session, r.Stream, r.Sequence = s.id, f.stream.id, f.stream.last[r.Partition]
	}
	p.pending = append(p.pending, f)
	p.cork.Send(route.For(&f.Call), &f.Call)
	return nil
}

func (p *pipeline) next() error {
	p.cork.Flush()
	f := p.pending[0]
	p.pending = p.pending[1:]
	if _, err := take(p.ctx, p.session, f.answered); err != nil {
		return err
	}
	err := f.Err()
	if err == nil && p.consume != nil {
		err = p.consume(&f.Call)
	}
	f.Reset()
	f.session, f.stream = nil, nil
	futures.Put(f)
	return p.session.check(err)
}

// finish waits for the remaining answers.
func (p *pipeline) finish() error {
	p.cork.Flush()
	unanswered := func(f *future) bool { return len(f.answered) == 0 }
	link.Poll(p.group.Shards(), func() bool { return !slices.ContainsFunc(p.pending, unanswered) || p.ctx.Err() != nil })
	for len(p.pending) > 0 {
		if err := p.next(); err != nil {
			return err
		}
	}
	return nil
}
