package ctr

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/internal/models"
)

// learner deals one part's examples to its workers.
type learner struct {
	*Model
	run   models.Run
	total int64 // examples in all epochs

	mu             sync.Mutex
	pile           *pile
	next           int // in the pile
	dealt, learned int64
	loss           float64 // a running mean
}

// worker is one thread's buffers.
type worker struct {
	machine
	batch batch
}

func (m *Model) learn(ctx context.Context, run models.Run, share *shuffler) (examples int64, err error) {
	l := &learner{Model: m, run: run, total: share.examples * int64(run.Epochs)}
	workers := make([]worker, run.Threads)
	for range run.Epochs {
		for pile, err := range share.epoch() {
			if err != nil || interrupted(run) {
				return l.learned, err
			}
			l.pile, l.next = pile, 0
			group, ctx := errgroup.WithContext(ctx)
			for i := range workers {
				workers[i].spec = m.spec
				group.Go(func() error { return l.work(ctx, &workers[i]) })
			}
			if err := group.Wait(); err != nil {
				return l.learned, err
			}
		}
	}
	return l.learned, nil
}

// work trains until the pile is used up.
func (l *learner) work(ctx context.Context, w *worker) error {
	for weight := l.deal(&w.batch); weight > 0; weight = l.deal(&w.batch) {
		// The last push travelled while this batch was filled. Waiting for it leaves one batch a
		// worker under way, where a busy machine would let dozens pile up and the weights swing.
		if err := l.run.Comm.Flush(ctx); err != nil {
			return err
		}
		if err := l.pull(ctx, w); err != nil {
			return err
		}
		loss := w.gradients(&w.batch, weight)
		if err := l.push(ctx, w); err != nil {
			return err
		}
		l.report(len(w.batch.labels), loss)
	}
	return nil
}

// deal fills a batch and returns the weight of its gradients, or 0 if there is no more to do.
func (l *learner) deal(b *batch) float32 {
	l.mu.Lock()
	from, before := l.next, l.dealt
	if !interrupted(l.run) {
		l.next = l.spec.batchEnd(l.pile, from, l.spec.batchSize(before*int64(l.run.Parts), l.run.Parts*l.run.Threads))
	}
	to := l.next
	l.dealt += int64(to - from)
	l.mu.Unlock()
	if to == from {
		return 0
	}
	b.fill(l.pile, from, to)
	return fade(float64(before) / float64(l.total))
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

func (l *learner) report(examples int, loss float64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.learned += int64(examples)
	l.loss += (loss - l.loss) * min(1, float64(examples)/float64(min(l.learned, 20000)))
	l.run.Progress(loaded+(trained-loaded)*l.learned/l.total, trained, l.loss)
}
