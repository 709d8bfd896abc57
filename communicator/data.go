package communicator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/braid-ml/braid/internal/lease"
	"github.com/braid-ml/braid/internal/session"
	"github.com/braid-ml/braid/internal/wire"
)

// Data is numbered chunks of work, which the job leases to its trainers so that all get done, whoever dies.
// What a chunk stands for is the program's business. Checkpoints keep which are done.
type Data struct {
	c    *Communicator
	decl session.Data

	mu    sync.Mutex
	holds map[int]*hold
}

// hold is a chunk that the program was given, and has yet to end with Done or Release.
// After a fence it may be given the same chunk again, and then only the last to end it decides.
type hold struct {
	term    *term // of the latest lease
	owed    int
	excused int  // leases that Suspend gave back, which the program may end or forget
	spoiled bool // whether some of the chunk's work is missing
}

// DataProgress counts the chunks of a Data, over all trainers.
type DataProgress struct {
	Chunks int `json:"chunks"`
	Done   int `json:"done"`
	// Leased includes those after Done whose pushes the mode has yet to send.
	Leased int `json:"leased"`
	// Repeated counts leases taken back from trainers that died, were fenced, or left without Done or Release.
	Repeated int `json:"repeated"`
}

// Data declares, locally, the chunks 0 to chunks-1. For several epochs, declare epochs*perEpoch of them.
// If the job has another count under the name, the first use gives ErrMismatch.
func (c *Communicator) Data(name string, chunks int) (*Data, error) {
	decl := session.Data{Name: name, Chunks: uint64(chunks)}
	err := cmp.Or(lease.Check(name, decl.Chunks), context.Cause(c.life))
	if c.config.ReadOnly {
		err = ErrReadOnly
	}
	if err != nil {
		return nil, fmt.Errorf("declare data %q: %w", name, err)
	}
	d, _ := c.data.LoadOrStore(decl, &Data{c: c, decl: decl, holds: map[int]*hold{}})
	return d.(*Data), nil
}

func (d *Data) wrap(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s data %q: %w", verb, d.decl.Name, err)
}

// Lease returns the lowest free chunk, which the caller must end with Done or Release. If none is free,
// it waits for those that are leased, since their trainers may die; ok is false once all are done.
// A trainer that waits with no unfinished chunk sends its pushes, and holds up no round.
// A goroutine that has an unfinished chunk might wait for itself, so it reads ahead with TryLease.
func (d *Data) Lease(ctx context.Context) (chunk int, ok bool, err error) { return d.lease(ctx, true) }

// TryLease is Lease, but waits for no chunk and sends no push: ok is false if none is free now.
func (d *Data) TryLease(ctx context.Context) (chunk int, ok bool, err error) {
	return d.lease(ctx, false)
}

func (d *Data) lease(ctx context.Context, wait bool) (chunk int, ok bool, err error) {
	defer timed().endFor("lease from", d.decl.Name)
	err = d.c.do(ctx, func(t *term) error {
		if err := d.c.gather(ctx, t.Session); err != nil {
			return err
		}
		for {
			leased, err := t.leases.Take(ctx, d.decl)
			if chunk, ok = int(leased.GetChunk()), leased.GetGranted(); ok {
				d.begin(t, chunk)
			}
			if err != nil || ok || !wait || leased.GetDone() == d.decl.Chunks {
				return err
			}
			if err := t.leases.Wait(ctx, d.decl); err != nil {
				return err
			}
		}
	})
	return chunk, ok, d.wrap("lease from", err)
}

func (d *Data) begin(t *term, chunk int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	h := d.holds[chunk]
	if h == nil {
		h = &hold{term: t}
		d.holds[chunk] = h
	}
	switch {
	case t.resumes < h.term.resumes: // this goroutine was slow, and another has the chunk in a later term
		h.excused++
		return
	case t.resumes > h.term.resumes:
		h.excused, h.owed = h.excused+h.owed, 0
	}
	if h.term.Context().Err() != nil {
		h.term = t
	}
	// After a fence, the next Step overwrites attached values, and with them the first of this chunk's work.
	attached := slices.ContainsFunc(d.c.paced.Load().all(), func(v *variable) bool { return v.outside != nil })
	h.spoiled = h.owed > 0 && h.spoiled || attached && !t.adopted.Load()
	h.owed++
}

// Done says that the caller has made all the pushes of a chunk. It neither waits nor flushes: the job counts
// the chunk once the mode has sent those pushes, and at the latest in Flush, Barrier, Stop, Suspend,
// or a Lease that finds none free. If they are lost, or the lease was, the chunk is leased again.
// So it is if a shard refuses any, and then the next Lease returns ErrRefused, once.
// Done reads attached values.
func (d *Data) Done(ctx context.Context, chunk int) error {
	return d.wrap("finish a chunk of", d.end(ctx, chunk, true))
}

// Release gives a chunk back unfinished, even if ctx has ended. Its pushes so far stand.
func (d *Data) Release(ctx context.Context, chunk int) error {
	return d.wrap("release a chunk of", d.end(ctx, chunk, false))
}

func (d *Data) end(ctx context.Context, chunk int, finished bool) error {
	if _, err := d.c.latest(); err != nil {
		return err
	}
	t, complete, err := d.settle(chunk, finished)
	switch {
	case t == nil || t.Context().Err() != nil:
		return err
	case complete:
		err = t.leases.Finish(d.decl, uint64(chunk))
	default:
		err = t.leases.Release(ctx, d.decl, uint64(chunk))
	}
	if t.interrupted(err) { // the lease has gone with its term
		return nil
	}
	return err
}

// settle ends one hold. If that was the last, it returns the term of the lease, and whether the chunk is complete.
func (d *Data) settle(chunk int, finished bool) (t *term, complete bool, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	h := d.holds[chunk]
	switch {
	case h == nil:
		return nil, false, invalid("this trainer does not hold chunk %d; call Done or Release once for each lease", chunk)
	case h.owed == 0:
		h.excused--
	default:
		if h.owed, h.spoiled = h.owed-1, h.spoiled || !finished; h.owed == 0 {
			t = h.term
		}
	}
	if h.owed+h.excused == 0 {
		delete(d.holds, chunk)
	}
	return t, !h.spoiled, nil
}

// Each leases chunks and calls train for each, until all are done. If train fails, Each releases the chunk
// and returns the error. Several goroutines may call it at once.
func (d *Data) Each(ctx context.Context, train func(chunk int) error) error {
	for {
		chunk, ok, err := d.Lease(ctx)
		if !ok {
			return err
		}
		if err := train(chunk); err != nil {
			_ = d.Release(ctx, chunk) // it goes back even if this fails
			return err
		}
		if err := d.Done(ctx, chunk); err != nil {
			return err
		}
	}
}

// Progress counts the chunks, as the coordinator has them.
func (d *Data) Progress(ctx context.Context) (DataProgress, error) {
	var p *wire.Leased
	err := d.c.do(ctx, func(t *term) (err error) {
		p, err = t.leases.Progress(ctx, d.decl)
		return err
	})
	return DataProgress{int(d.decl.Chunks), int(p.GetDone()), int(p.GetLeased()), int(p.GetRepeated())}, d.wrap("count the chunks of", err)
}
