package word2vec

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/models"
	"github.com/braid-ml/braid/internal/protocol"
)

// piece is a chunk of text with its place in the run, from 0 to 1.
type piece struct {
	text     []byte
	progress float64
}

// train runs one reader and run.Threads workers.
func (m *Model) train(ctx context.Context, run models.Run, text *corpus) (int64, error) {
	p := newPlan(m.cfg, m.vocab, run.Parts*run.Threads, run.Epochs)
	if share := p.kept / p.total; share < 0.15 {
		run.Log.Warn(fmt.Sprintf("--sample %v keeps only %.0f%% of the words; with so few different ones, --sample 0 learns more", m.cfg.Sample, 100*share))
	}
	pieces := make(chan piece, run.Threads)
	var words atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(pieces)
		return deal(ctx, run, text, pieces)
	})
	for thread := range run.Threads {
		w := &worker{
			plan: p, run: run, vectors: newLocalRows(m.vectors), contexts: newLocalRows(m.contexts),
			rng:    rand.New(rand.NewPCG(run.Seed, uint64(run.Part)<<32|uint64(thread))),
			damper: damper{plan: p, recent: make([]recency, len(m.vocab.Words))},
			index:  make([]int32, len(m.vocab.Words)),
		}
		group.Go(func() error {
			defer func() { words.Add(w.words) }()
			return w.work(ctx, pieces)
		})
	}
	err := group.Wait()
	if errors.Is(err, communicator.ErrRefused) {
		err = protocol.Errorf(protocol.ErrRefused, "training diverged; lower --rate from %v: %w", m.cfg.Rate, err)
	}
	return words.Load(), err
}

// deal sends this part's chunks of every epoch: the parts take chunks in turn.
func deal(ctx context.Context, run models.Run, text *corpus, pieces chan<- piece) error {
	total := float64(text.bytes) * float64(run.Epochs)
	var turn, read int64
	for range run.Epochs {
		for chunk, err := range text.chunks() {
			if err != nil {
				return err
			}
			if turn%int64(run.Parts) == int64(run.Part) {
				select {
				case pieces <- piece{bytes.Clone(chunk), min(1, float64(read)/total)}:
				case <-run.Interrupted:
					return nil
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			turn++
			read += int64(len(chunk))
		}
	}
	return nil
}
