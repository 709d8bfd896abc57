package session

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/braid-ml/braid/internal/merge"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// Data is a declaration of chunks.
type Data struct {
	Name   string
	Chunks uint64
}

// Leases is the chunks that one session holds. It is safe for concurrent use.
type Leases struct {
	s *Session

	mu        sync.Mutex
	working   map[Data]map[uint64]uint64 // chunks neither finished nor released, each with the count of refusals when it was taken
	refusal   error                      // why a finished chunk went back, until Take has said so
	finished  []*finished                // those that the coordinator has yet to hear of
	changed   context.Context            // ends when working changes
	change    context.CancelFunc
	idled     bool // whether rounds may have gone on without this trainer since its last take
	reporting bool
	closed    bool
}

// NewLeases returns those of a session that has just been opened.
func NewLeases(s *Session) *Leases {
	l := &Leases{s: s, working: map[Data]map[uint64]uint64{}}
	l.changed, l.change = context.WithCancel(context.Background())
	return l
}

func (l *Leases) ask(ctx context.Context, d Data, c *wire.Lease) (*wire.Leased, error) {
	c.Data, c.Chunks = d.Name, d.Chunks
	outcome, _, err := l.s.ask(ctx, &wire.Control{Command: &wire.Control_Lease{Lease: c}}, nil)
	return outcome.GetLeased(), err
}

// begin and end change, under the lock, which chunks the trainer works on.
func (l *Leases) begin(d Data, chunk, refusals uint64) {
	if l.working[d] == nil {
		l.working[d] = map[uint64]uint64{}
	}
	l.working[d][chunk] = refusals
	l.announce()
}

func (l *Leases) end(d Data, chunk uint64) (refusals uint64) {
	refusals = l.working[d][chunk]
	if delete(l.working[d], chunk); len(l.working[d]) == 0 {
		delete(l.working, d)
	}
	l.announce()
	return refusals
}

func (l *Leases) announce() {
	l.change()
	l.changed, l.change = context.WithCancel(context.Background())
}

// Progress counts the chunks.
func (l *Leases) Progress(ctx context.Context, d Data) (*wire.Leased, error) {
	return l.ask(ctx, d, new(wire.Lease))
}

// Take leases a chunk if one is free. One that is granted after ctx has ended goes back.
func (l *Leases) Take(ctx context.Context, d Data) (*wire.Leased, error) {
	if err := l.makeRoom(ctx); err != nil {
		return nil, err
	}
	var leased *wire.Leased
	result, gone := make(chan error), make(chan struct{})
	defer close(gone)
	go func() {
		var err error
		leased, err = l.take(d)
		select {
		case result <- err:
		case <-gone:
			if err == nil && leased.GetGranted() {
				_ = l.Release(l.s.ctx, d, leased.Chunk) // it fails only with the session, which frees the chunk too
			}
		}
	}()
	if err, waitErr := take(ctx, l.s, result); err != nil || waitErr != nil {
		return nil, cmp.Or(err, l.s.Explain(waitErr))
	}
	// A shard that refuses a chunk every time must not keep the caller in its loop for ever.
	// This comes after the grant, which may be of a chunk that went back while the request was on its way.
	l.mu.Lock()
	refusal := l.refusal
	l.refusal = nil
	l.mu.Unlock()
	if refusal == nil {
		return leased, nil
	}
	if leased.GetGranted() {
		_ = l.Release(ctx, d, leased.Chunk) // it goes back even if this fails
	}
	return nil, refusal
}

func (l *Leases) take(d Data) (*wire.Leased, error) {
	leased, err := l.ask(l.s.ctx, d, &wire.Lease{Op: wire.Lease_OP_TAKE})
	if err != nil {
		return nil, err
	}
	refusals, _ := l.refusals()
	l.mu.Lock()
	if leased.GetGranted() {
		l.begin(d, leased.Chunk, refusals)
	}
	idled := l.idled
	l.idled = false
	l.mu.Unlock()
	if !idled {
		return leased, nil
	}
	// A fetch brings the step and the values of those who went on.
	_, paced := l.s.allBatches()
	waiting := slices.DeleteFunc(slices.Clone(paced), func(b *merge.Batch) bool { return !protocol.Waits(b.Mode) })
	return leased, dispatch(l.s.ctx, waiting, merge.Fetch|merge.Exact)
}

// Wait returns when a Take is worth another try. If the trainer works on no other chunk of d,
// it first sends the pushes of those that it has finished, lest it wait for itself.
func (l *Leases) Wait(ctx context.Context, d Data) error {
	l.mu.Lock()
	changed, rests, idle := l.changed, len(l.working[d]) == 0, len(l.working) == 0
	l.mu.Unlock()
	if rests {
		if err := l.send(ctx); err != nil {
			return err
		}
	}
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(changed, cancel)()
	_, err := l.ask(waiting, d, &wire.Lease{Op: wire.Lease_OP_WAIT, Idle: idle})
	l.mu.Lock()
	l.idled = l.idled || idle
	l.mu.Unlock()
	if changed.Err() != nil && ctx.Err() == nil {
		return nil
	}
	return err
}

// Release gives back a chunk that was taken. ctx bounds only the wait for the answer.
func (l *Leases) Release(ctx context.Context, d Data, chunk uint64) error {
	l.mu.Lock()
	l.end(d, chunk)
	l.mu.Unlock()
	return l.giveBack(ctx, d, chunk)
}

func (l *Leases) giveBack(ctx context.Context, d Data, chunk uint64) error {
	result := make(chan error, 1)
	go func() {
		_, err := l.ask(l.s.ctx, d, &wire.Lease{Op: wire.Lease_OP_RELEASE, Ended: []uint64{chunk}})
		result <- err
	}()
	return cmp.Or(take(ctx, l.s, result))
}
