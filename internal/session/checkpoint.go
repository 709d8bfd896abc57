package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
)

// ErrIntact is why a recoverer restores nothing.
var ErrIntact = errors.New("the cluster holds the job intact")

// A checkpoint's dense blocks are partitions.
var _ = [1]struct{}{}[checkpoint.DenseBlock-protocol.PartitionValues]

// Save streams the whole job into dir.
func (s *Session) Save(ctx context.Context, dir string) error {
	job, err := s.Describe(ctx)
	if err != nil {
		return err
	}
	w, err := checkpoint.Create(ctx, dir, s.Job, job.GetStep())
	if err != nil {
		return err
	}
	defer w.Abort()
	// Blobs go first, so that a published data position is never ahead of the weights.
	for _, name := range job.GetBlobs() {
		blob, err := s.Await(ctx, name)
		if err != nil {
			return err
		}
		if err := w.Blob(name, blob); err != nil {
			return err
		}
	}
	write := func(b partition.Block) error { return w.Append(checkpoint.Block(b)) }
	for _, b := range s.locate(job) {
		if err := w.Variable(b.Variable); err != nil {
			return err
		}
		if b.Variable.Table != nil {
			err = b.Scan(ctx, true, write)
		} else {
			err = b.scanDense(ctx, write)
		}
		if err != nil {
			return err
		}
	}
	return w.Commit()
}

func (b *Binding) scanDense(ctx context.Context, visit func(partition.Block) error) error {
	rule, err := update.New(b.Variable.Rule)
	if err != nil {
		return err
	}
	p := b.pipeline(ctx, func(call *link.Call) error {
		block, ok := partition.Unpack(call.Answer.Bytes(), partition.Lengths{Values: call.Tag, State: rule.StateLen(call.Tag)})
		if !ok {
			return b.malformed(call)
		}
		return visit(block)
	})
	for i, route := range b.routes {
		from, to := protocol.Span(protocol.Values(b.Variable.Shape), i)
		err := p.send(route, func(call *link.Call) {
			call.Request.Op, call.Request.Pieces = wire.Op_OP_SCAN, append(call.Request.Pieces, b.Piece)
			call.Expect, call.Tag = 4*(to-from+rule.StateLen(to-from)), to-from
		})
		if err != nil {
			return err
		}
	}
	return p.finish()
}

// Restore makes a checkpoint the next generation of the job, as a restorer or a recoverer.
func Restore(ctx context.Context, config Config, role wire.Open_Role, r *checkpoint.Reader) error {
	s, err := Open(ctx, config, role, false)
	if err != nil {
		return err
	}
	defer s.Close(ctx, protocol.ErrStopped)
	s.Step.Store(r.Step())
	if _, err := s.register(ctx, r.Variables(), func(_ int, b *Binding) error { return b.restore(ctx, r) }); err != nil {
		return err
	}
	for _, name := range r.Blobs() {
		blob, err := r.Blob(name)
		if err == nil {
			err = s.Publish(ctx, name, blob)
		}
		if err != nil {
			return fmt.Errorf("blob %q: %w", name, err)
		}
	}
	return s.command(ctx, plain(wire.Plain_PLAIN_RESTORED))
}

func (b *Binding) restore(ctx context.Context, r *checkpoint.Reader) error {
	p, next := b.pipeline(ctx, nil), 0
	for block, err := range r.Blocks(b.Variable.Name) {
		switch {
		case err != nil:
		case b.Variable.Table != nil:
			err = b.Set(ctx, partition.Block(block), true)
		default:
			err = p.send(b.routes[next], func(call *link.Call) {
				call.Request.Op, call.Request.Pieces, call.Request.Full = wire.Op_OP_LOAD, append(call.Request.Pieces, b.Piece), true
				call.Body = partition.Pack(partition.Block(block))
			})
			next++
		}
		if err != nil {
			return err
		}
	}
	return p.finish()
}
