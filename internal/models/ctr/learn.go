package ctr

import (
	"context"
	"iter"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/internal/models"
)

// learner deals the examples of a trainer's chunks to its workers.
type learner struct {
	*Model
	run     models.Run
	encoder encoder
	spare   chan *lot // whose memory can be used again

	dealing sync.Mutex
	lots    <-chan *lot
	lot     *lot // nil if it is used up
	next    int  // in its order

	mu      sync.Mutex
	learned int64
	loss    float64 // a running mean
}

// lot is a chunk's examples in random order.
type lot struct {
	pile
	chunk *models.Chunk
	order []example
	users atomic.Int32 // batches not yet pushed, and the dealer
}

// worker is one thread's buffers.
type worker struct {
	machine
	batch    batch
	examples []example
	lots     []*lot // that the examples are from
}

// Train runs one reader and run.Threads workers.
func (m *Model) Train(ctx context.Context, run models.Run, feed *models.Feed) (examples int64, err error) {
	defer m.store.close()
	l := &learner{Model: m, run: run, encoder: encoder{features: &m.spec.Features}, spare: make(chan *lot, 3)}
	workers := make([]worker, run.Threads)
	err = feed.Each(ctx, func(chunks iter.Seq2[*models.Chunk, error]) error {
		lots := make(chan *lot)
		l.lots = lots
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error {
			defer close(lots)
			return l.read(ctx, chunks, lots)
		})
		for i := range workers {
			workers[i].spec = m.spec
			group.Go(func() error { return l.work(ctx, &workers[i]) })
		}
		return group.Wait()
	})
	return l.learned, err
}

// read parses and shuffles each chunk while the one before is trained.
func (l *learner) read(ctx context.Context, chunks iter.Seq2[*models.Chunk, error], lots chan<- *lot) error {
	for chunk, err := range chunks {
		if err != nil {
			return err
		}
		next, err := l.parse(chunk)
		if err != nil {
			return err
		}
		if len(next.order) == 0 { // nothing but blank rows
			if err := l.drop(ctx, next); err != nil {
				return err
			}
			continue
		}
		select {
		case lots <- next:
		case <-l.run.Interrupted:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (l *learner) parse(chunk *models.Chunk) (*lot, error) {
	next := new(lot)
	select {
	case next = <-l.spare:
		next.reset()
	default:
	}
	err := l.store.each(chunk.Number%len(l.store.chunks), func(row []byte) error {
		e, err := l.parser.Parse(row)
		if e != nil {
			next.add(l.encoder.encode(e))
		}
		return err
	})
	order := next.examples()
	rand.New(rand.NewPCG(l.run.Seed, uint64(chunk.Number))).Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	next.chunk, next.order = chunk, order
	next.users.Store(1)
	return next, err
}

// drop ends one use of a lot. After the last, its chunk is done.
func (l *learner) drop(ctx context.Context, used *lot) error {
	if used.users.Add(-1) > 0 {
		return nil
	}
	chunk := used.chunk
	select {
	case l.spare <- used:
	default:
	}
	return chunk.Drop(ctx)
}

// work trains until the lots are used up.
func (l *learner) work(ctx context.Context, w *worker) error {
	for progress := l.deal(w); len(w.examples) > 0; progress = l.deal(w) {
		w.batch.fill(w.examples)
		// The last push travelled while this batch was filled. Waiting for it leaves one batch a
		// worker under way, where a busy machine would let dozens pile up and the weights swing.
		if l.run.Eager() {
			if err := l.run.Comm.Refresh(ctx); err != nil {
				return err
			}
		}
		if err := l.pull(ctx, w); err != nil {
			return err
		}
		loss := w.gradients(&w.batch, l.run.Gain()*fade(progress))
		if err := l.push(ctx, w); err != nil {
			return err
		}
		for _, used := range w.lots {
			if err := l.drop(ctx, used); err != nil {
				return err
			}
		}
		l.report(len(w.examples), progress, loss)
	}
	return nil
}

// deal gives a worker its next examples, if any, and returns the job's progress at the first. A
// batch runs on into the next chunk, so that chunks do not change the number of steps.
func (l *learner) deal(w *worker) (progress float64) {
	l.dealing.Lock()
	defer l.dealing.Unlock()
	w.examples, w.lots = w.examples[:0], w.lots[:0]
	for size, room := 1, int(float64(l.spec.batchWords())*l.cfg.batchScale()); len(w.examples) < size && room > 0 && !l.run.Stopping(); {
		if l.lot == nil {
			if l.lot, l.next = <-l.lots, 0; l.lot == nil {
				break
			}
		}
		order := l.lot.order
		if len(w.examples) == 0 {
			progress = l.lot.chunk.At(float64(l.next) / float64(len(order)))
			size = l.spec.batchSize(l.cfg, l.seen(progress), l.run.Crowd())
		}
		for ; l.next < len(order) && len(w.examples) < size && room > 0; l.next++ {
			w.examples, room = append(w.examples, order[l.next]), room-order[l.next].words()
		}
		if w.lots = append(w.lots, l.lot); l.next < len(order) {
			l.lot.users.Add(1)
		} else {
			l.lot = nil // this batch takes over the dealer's use
		}
	}
	return progress
}

// seen returns how many examples the rule has seen: the job's, or in a local mode one trainer's.
func (l *learner) seen(progress float64) int64 {
	examples := progress * float64(l.rows) * float64(l.run.Epochs)
	if l.run.Local() {
		examples /= float64(l.run.Parts)
	}
	return int64(examples)
}

func (l *learner) pull(ctx context.Context, w *worker) error {
	w.resize(len(w.batch.ids))
	if err := l.weights.Pull(ctx, w.batch.ids, w.weights); err != nil || l.factors == nil {
		return err
	}
	return l.factors.Pull(ctx, w.batch.ids[1:], w.factors[w.Dim:]) // the bias has no factors
}

func (l *learner) push(ctx context.Context, w *worker) error {
	if err := l.weights.Push(ctx, w.batch.ids, w.weightGrads); err != nil {
		return err
	}
	if l.factors != nil {
		if err := l.factors.Push(ctx, w.batch.ids[1:], w.factorGrads[w.Dim:]); err != nil {
			return err
		}
	}
	return l.run.Comm.Step(ctx)
}

func (l *learner) report(examples int, progress, loss float64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.learned += int64(examples)
	l.loss += (loss - l.loss) * min(1, float64(examples)/float64(min(l.learned, 20000)))
	l.run.Progress(loaded+int64((trained-loaded)*progress), trained, l.loss)
}
