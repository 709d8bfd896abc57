package communicator

import (
	"context"
	"slices"
	"sync"

	"github.com/braid-ml/braid/internal/merge"
	"github.com/braid-ml/braid/internal/session"
)

// maxPrefetches bounds one table's, as Config.MaxBytes does their bytes. The oldest gives way.
const maxPrefetches = 64

// prefetches are a table's rows on their way to a later Pull.
type prefetches struct {
	mu      sync.Mutex
	waiting []*prefetch
}

type prefetch struct {
	binding *session.Binding
	floor   uint64 // under Bounded, how far all trainers had come before it began
	ids     []uint64
	rows    []float32
	cancel  context.CancelFunc
	done    chan struct{}
	err     error
}

var sparePrefetches = sync.Pool{New: func() any { return new(prefetch) }}

func (p *prefetch) bytes() int { return 8*len(p.ids) + 4*len(p.rows) }

func (ps *prefetches) start(b *session.Binding, ids []uint64) {
	p, n := sparePrefetches.Get().(*prefetch), len(ids)*b.Dim()
	ctx, cancel := context.WithCancel(b.Session.Context())
	rows := p.rows[:0]
	*p = prefetch{binding: b, floor: b.Batch.Floor(), ids: append(p.ids[:0], ids...), cancel: cancel, done: make(chan struct{})}
	if b.Local == nil { // else they go into the cache
		p.rows = slices.Grow(rows, n)[:n]
	}
	go func() {
		if cached, ok := b.Table.(*merge.LocalTable); ok {
			p.err = cached.Warm(ctx, p.ids)
		} else {
			p.err = b.Pull(ctx, p.ids, p.rows)
		}
		if p.err != nil && ctx.Err() != nil {
			p.err = context.Cause(ctx)
		}
		close(p.done)
	}()

	ps.mu.Lock()
	defer ps.mu.Unlock()
	bytes := p.bytes()
	for _, other := range ps.waiting {
		bytes += other.bytes()
	}
	for len(ps.waiting) > 0 && (len(ps.waiting) == maxPrefetches || bytes > b.Session.MaxBytes) {
		bytes -= ps.waiting[0].bytes()
		ps.waiting[0].cancel()
		ps.waiting = slices.Delete(ps.waiting, 0, 1)
	}
	ps.waiting = append(ps.waiting, p)
}

// take removes and returns the oldest prefetch of these ids, or nil.
func (ps *prefetches) take(b *session.Binding, ids []uint64) *prefetch {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for i, p := range ps.waiting {
		if p.binding == b && slices.Equal(p.ids, ids) {
			if ps.waiting = slices.Delete(ps.waiting, i, i+1); b.Local != nil || b.Batch.Mode == nil || b.Batch.Suffices(p.floor) {
				return p
			}
			p.cancel()
			return nil
		}
	}
	return nil
}

func (ps *prefetches) discard() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range ps.waiting {
		p.cancel()
	}
	ps.waiting = nil
}

func (p *prefetch) read(ctx context.Context, rows []float32) error {
	defer p.cancel()
	select {
	case <-p.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	if p.err != nil {
		return p.err
	}
	copy(rows, p.rows)
	p.binding = nil
	sparePrefetches.Put(p)
	return nil
}
