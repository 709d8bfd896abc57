package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/lease"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// ErrIntact is why a recoverer restores nothing.
var ErrIntact = errors.New("the cluster holds the job intact")

// Restore makes a checkpoint the next generation of the job, as a restorer or a recoverer.
func Restore(ctx context.Context, config Config, role wire.Open_Role, r *checkpoint.Reader) error {
	if err := checkPositions(r); err != nil {
		return err
	}
	s, err := Open(ctx, config, role, false)
	if err != nil {
		return err
	}
	defer s.Close(ctx, protocol.ErrStopped)
	s.Step.Store(r.Step())
	if _, err := s.register(ctx, &wire.Declare{Variables: r.Variables()}, func(_ int, b *Binding) error { return b.restore(ctx, r) }); err != nil {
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
	if origin := r.Origin(); origin != "" {
		if err := s.Publish(ctx, OriginBlob, []byte(origin)); err != nil {
			return err
		}
	}
	if err := s.Saved(ctx, whereabouts(r.Path(), r.Step())); err != nil {
		return err
	}
	return s.command(ctx, plain(wire.Plain_PLAIN_RESTORED))
}

// checkPositions refuses data positions that the coordinator would, while the job is still there.
func checkPositions(r *checkpoint.Reader) error {
	var book lease.Book
	for _, name := range r.Blobs() {
		if !lease.Reserved(name) {
			continue
		}
		blob, err := r.Blob(name)
		if err == nil {
			err = book.Install(name, blob)
		}
		if err != nil {
			return err
		}
	}
	return nil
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
