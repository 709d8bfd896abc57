package word2vec

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/braid-ml/braid/internal/models"
)

// worker trains one block while the rows of the next are on their way.
type worker struct {
	*plan
	run               models.Run
	vectors, contexts localRows
	damper            damper
	rng               *rand.Rand
	index             []int32 // scratch for block.fill
	current, next     block
	words             int64 // of the vocabulary, read so far

	flushAt float64 // the job's progress at which this worker flushes, once

	kept, pushed int64       // lengths of text: all that subsampling has left, and what is trained of that
	open         []openPiece // oldest first
}

// openPiece is one that has been read, and is trained once the text up to end is.
type openPiece struct {
	chunk *models.Chunk
	end   int64
}

func (w *worker) work(ctx context.Context, pieces <-chan piece) error {
	var text []int32 // kept words that are in no block yet
	var progress float64
	words := newTokenizer()
	for piece := range pieces {
		if w.run.Stopping() {
			break
		}
		progress = piece.progress
		before := len(text)
		words.split(piece.text, func(word []byte) { text = w.subsample(text, word) })
		w.kept += int64(len(text) - before)
		w.open = append(w.open, openPiece{piece.chunk, w.kept})
		for len(text) >= w.blockWords {
			// A block ends with a line, unless that is far off.
			n := min(len(text), w.blockWords*5/4)
			if i := slices.Index(text[w.blockWords:n], lineEnd); i >= 0 {
				n = w.blockWords + i + 1
			}
			if err := w.advance(ctx, text[:n], progress); err != nil {
				return err
			}
			text = slices.Delete(text, 0, n)
		}
	}
	if err := w.advance(ctx, text, progress); err != nil {
		return err
	}
	return w.advance(ctx, nil, progress)
}

// subsample appends a word's rank to text, unless the word is unknown or chance leaves it out.
func (w *worker) subsample(text []int32, word []byte) []int32 {
	if word == nil {
		if len(text) > 0 && text[len(text)-1] != lineEnd {
			return append(text, lineEnd)
		}
		return text
	}
	rank, known := w.ranks[string(word)]
	if !known {
		return text
	}
	w.words++
	if keep := w.keep[rank]; keep < 1 && w.rng.Float32() >= keep {
		return text
	}
	return append(text, rank)
}

// advance starts to fetch the rows for text, and trains the block from the call before.
func (w *worker) advance(ctx context.Context, text []int32, progress float64) error {
	w.current, w.next = w.next, w.current
	w.next.text = w.next.text[:0]
	if len(text) > 0 {
		w.next.fill(text, w.plan, w.index, w.rng)
		w.next.progress = progress
		if err := w.vectors.table.Prefetch(ctx, w.next.ids[:w.next.inText]); err != nil {
			return err
		}
		if err := w.contexts.table.Prefetch(ctx, w.next.ids); err != nil {
			return err
		}
	}
	if len(w.current.text) > 0 {
		if err := w.train(ctx, &w.current); err != nil {
			return err
		}
	}
	for w.pushed += int64(len(w.current.text)); len(w.open) > 0 && w.open[0].end <= w.pushed; w.open = w.open[1:] {
		if err := w.open[0].chunk.Drop(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) train(ctx context.Context, b *block) error {
	if err := w.vectors.pull(ctx, b.ids[:b.inText]); err != nil {
		return err
	}
	if err := w.contexts.pull(ctx, b.ids); err != nil {
		return err
	}
	rate := float32(w.Rate * max(1-b.progress, 1e-4))
	loss := b.skipGram(&w.Config, &w.vectors, &w.contexts, rate, w.rng)
	factors := w.damper.weigh(b, rate, inFlight(w.run))
	if err := w.vectors.push(ctx, factors, w.run.Gain()); err != nil {
		return err
	}
	if err := w.contexts.push(ctx, factors, w.run.Gain()); err != nil {
		return err
	}
	if err := w.run.Comm.Step(ctx); err != nil {
		return err
	}
	if b.progress > w.flushAt {
		w.flushAt = never
		if err := w.run.PastFence(func() error { return w.run.Comm.Flush(ctx) }); err != nil {
			return err
		}
	}
	const scale = 1 << 30
	w.run.Progress(int64(b.progress*scale), scale, loss)
	return nil
}
