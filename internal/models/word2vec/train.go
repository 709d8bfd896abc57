package word2vec

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"

	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/internal/models"
	"github.com/braid-ml/braid/internal/protocol"
)

// piece is some text of a chunk, with the job's progress there, from 0 to 1. It has a hold on the chunk.
type piece struct {
	text     []byte
	progress float64
	chunk    *models.Chunk
}

// Train runs one reader and run.Threads workers.
func (m *Model) Train(ctx context.Context, run models.Run, feed *models.Feed) (words int64, err error) {
	p := m.plan
	if share := p.kept / p.total; share < 0.15 {
		run.Log.Warn(fmt.Sprintf("--sample %v keeps only %.0f%% of the words; with so few different ones, --sample 0 learns more", m.cfg.Sample, 100*share))
	}
	var workers []*worker
	for thread := range run.Threads {
		workers = append(workers, &worker{
			plan: p, run: run, flushAt: never, vectors: newLocalRows(m.vectors), contexts: newLocalRows(m.contexts),
			rng:    rand.New(rand.NewPCG(run.Seed, uint64(run.Part)<<32|uint64(thread))),
			damper: damper{plan: p, recent: make([]recency, len(m.vocab.Words))},
			index:  make([]int32, len(m.vocab.Words)),
		})
	}
	workers[0].flushAt = p.flushTurn(run)
	text := newBands(m.text, run)
	defer text.close()
	err = feed.Each(ctx, func(chunks iter.Seq2[*models.Chunk, error]) error {
		// What is queued keeps the workers busy while the next lease is on its way.
		pieces := make(chan piece, run.Threads+text.depth/2)
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error {
			defer close(pieces)
			return deal(ctx, run, text, chunks, pieces)
		})
		for _, w := range workers {
			group.Go(func() error { return w.work(ctx, pieces) })
		}
		return group.Wait()
	})
	for _, w := range workers {
		words += w.words
	}
	if errors.Is(err, communicator.ErrRefused) {
		remedy := fmt.Sprint("lower --rate from ", m.cfg.Rate)
		if mode, _ := run.Mode.(communicator.Geo); mode.Combine == geo.Sum {
			remedy = "--combine sum overshoots on common words, so leave it out"
		}
		err = protocol.Errorf(protocol.ErrRefused, "training diverged; %s: %w", remedy, err)
	}
	return words, err
}

// deal sends the pieces of each chunk.
func deal(ctx context.Context, run models.Run, text *bands, chunks iter.Seq2[*models.Chunk, error], pieces chan<- piece) error {
	for chunk, err := range chunks {
		if err != nil {
			return err
		}
		for turn := 0; ; turn++ {
			words, share, err := text.piece(ctx, chunk.Number, turn)
			if err != nil {
				return err
			} else if words == nil {
				break
			}
			chunk.Hold(1)
			select {
			case pieces <- piece{bytes.Clone(words), chunk.At(share), chunk}:
			case <-run.Interrupted:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if err := chunk.Drop(ctx); err != nil {
			return err
		}
	}
	return nil
}
