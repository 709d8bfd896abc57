package session

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/braid-ml/braid/internal/merge"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

const (
	// maxFinished is how many chunks may wait for the mode to send their pushes.
	maxFinished = 1024
	// roundWait is how long a trainer that leaves gives the others to close a round with its finished chunks in it.
	roundWait = 2 * time.Second
)

// finished is a chunk whose pushes have all been made.
type finished struct {
	data     Data
	chunk    uint64
	batches  []*merge.Batch
	marks    []uint64 // one for each batch
	refusals uint64   // the session's, when it was taken
}

func (f *finished) applied() bool {
	for i, b := range f.batches {
		if _, applied := b.Reached(f.marks[i]); !applied {
			return false
		}
	}
	return true
}

// Finish has a chunk reported once the pushes so far are applied, and sends nothing.
// It reads attached values. Their refusal is returned, and stops nothing.
func (l *Leases) Finish(d Data, chunk uint64) (refusal error) {
	f := &finished{data: d, chunk: chunk}
	f.batches, _ = l.s.allBatches()
	for _, b := range f.batches {
		mark, err := b.Made()
		f.marks, refusal = append(f.marks, mark), cmp.Or(refusal, err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return protocol.ErrStopped
	}
	f.refusals, l.finished = l.end(d, chunk), append(l.finished, f)
	if !l.reporting {
		l.reporting = true
		go l.follow()
	}
	return refusal
}

// follow reports chunks as their pushes are applied, until none is left or the session ends.
func (l *Leases) follow() {
	for {
		l.mu.Lock()
		if l.reporting = len(l.finished) > 0; !l.reporting {
			l.mu.Unlock()
			return
		}
		oldest := l.finished[0]
		l.mu.Unlock()
		for i, b := range oldest.batches {
			if b.AwaitApplied(l.s.ctx, oldest.marks[i]) != nil {
				return
			}
		}
		if err := l.Report(l.s.ctx); err != nil {
			l.s.cancel(err)
			return
		}
	}
}

func (l *Leases) unreported() []*finished {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.finished)
}

// Report tells the coordinator of the finished chunks whose pushes are applied.
func (l *Leases) Report(ctx context.Context) error {
	chunks := slices.DeleteFunc(l.unreported(), func(f *finished) bool { return !f.applied() })
	if len(chunks) == 0 {
		return nil
	}
	// Pushes are merged, so a refusal may be of any chunk that was held meanwhile.
	refusals, cause := l.refusals()
	spoiled := func(f *finished) bool { return f.refusals != refusals }
	for _, f := range chunks {
		if spoiled(f) && l.spoil(f, cause) {
			if err := l.giveBack(ctx, f.data, f.chunk); err != nil {
				return err
			}
		}
	}
	return l.report(ctx, slices.DeleteFunc(chunks, spoiled))
}

// refusals counts the session's flights that were refused, and returns the cause of one.
func (l *Leases) refusals() (count uint64, cause error) {
	batches, _ := l.s.allBatches()
	for _, b := range batches {
		n, last := b.Refusals()
		count, cause = count+n, cmp.Or(cause, last)
	}
	return count, cause
}

// spoil forgets that a chunk was finished, and reports whether the caller was the first to.
func (l *Leases) spoil(f *finished, cause error) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.Index(l.finished, f)
	if i >= 0 {
		l.finished = slices.Delete(l.finished, i, i+1)
		l.refusal = fmt.Errorf("chunk %d of %q is free again, since a shard refused pushes while it was held: %w", f.chunk, f.data.Name, cause)
	}
	return i >= 0
}

// report may run twice for a chunk, since one that is done is never leased again.
func (l *Leases) report(ctx context.Context, chunks []*finished) error {
	for len(chunks) > 0 {
		data, told := chunks[0].data, map[*finished]bool{}
		done := &wire.Lease{Op: wire.Lease_OP_DONE}
		for _, f := range chunks {
			if f.data == data {
				done.Ended, told[f] = append(done.Ended, f.chunk), true
			}
		}
		if _, err := l.ask(ctx, data, done); err != nil {
			return err
		}
		isTold := func(f *finished) bool { return told[f] }
		chunks = slices.DeleteFunc(chunks, isTold)
		l.mu.Lock()
		l.finished = slices.DeleteFunc(l.finished, isTold)
		l.mu.Unlock()
	}
	return nil
}

// send has the pushes of the finished chunks acknowledged. It touches no attached values, and waits for no round:
// two trainers might wait in different ones, and those close anyway once both are idle.
func (l *Leases) send(ctx context.Context) error {
	var behind []*merge.Batch
	for _, f := range l.unreported() {
		for i, b := range f.batches {
			if acked, _ := b.Reached(f.marks[i]); !acked && !slices.Contains(behind, b) {
				behind = append(behind, b)
			}
		}
	}
	if err := dispatch(ctx, behind, merge.Send); err != nil {
		return err
	}
	return l.Report(ctx)
}

// makeRoom bounds the finished chunks, where chunks are tiny beside the time between exchanges.
func (l *Leases) makeRoom(ctx context.Context) error {
	l.mu.Lock()
	full := len(l.finished) >= maxFinished
	l.mu.Unlock()
	if !full {
		return nil
	}
	return l.send(ctx)
}

// Drain is the session's, and then reports the finished chunks. Those unfinished go back when the session closes,
// as do those whose round stays open: a checkpoint would claim them without their pushes.
func (l *Leases) Drain(ctx context.Context) error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	refusal, err := l.s.drain(ctx)
	if err == nil {
		l.awaitRounds(ctx)
		err = l.Report(ctx)
	}
	return cmp.Or(err, refusal)
}

// awaitRounds takes half of the caller's time at most, and leaves the rest for the report.
func (l *Leases) awaitRounds(ctx context.Context) {
	wait := roundWait
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for _, f := range l.unreported() {
		for i, b := range f.batches {
			if _, applied := b.Reached(f.marks[i]); !applied && b.AwaitRounds(ctx) != nil {
				return
			}
		}
	}
}
