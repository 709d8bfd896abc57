package communicator_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
)

var rules = map[string]optim.Rule{
	"sgd":      optim.SGD{Rate: 0.1, Decay: 0.01, Schedule: optim.Linear{Warmup: 2, Steps: 10}},
	"momentum": optim.Momentum{Rate: 0.02, Nesterov: true, Schedule: optim.Cosine{Steps: 12}},
	"adagrad":  optim.Adagrad{Rate: 0.2, Accumulator: 4, Schedule: optim.Exponential{Steps: 3, Factor: 0.5}},
	"adam":     optim.Adam{Rate: 0.1, Epsilon: 0.5, Schedule: optim.Linear{Warmup: 4}},
}

// lesson is a least-squares problem whose batches are dealt to trainers. Gradients
// depend on the values, so a stale Pull changes the result.
type lesson struct {
	trainers, steps int
	sizes           layout
	pushPull        bool
}

// gradient is that of one trainer's batch, for values that start at an offset.
func gradient(rank, step, offset int, values []float32) []float32 {
	grad := make([]float32, len(values))
	for i, w := range values {
		grad[i] = w - float32(2+(offset+i+3*rank+step*(rank+1))%5)
	}
	return grad
}

// batch is a few rows, so that most partitions hear from only some of the trainers.
func batch(rank, step int) []uint64 {
	return []uint64{0, uint64(1 + (step+rank)%5), uint64(6 + (5*rank+step)%(rigRows-6))}
}

func (l lesson) rowGradient(r *rig, rank, step int) ([]uint64, []float32, error) {
	ids := batch(rank, step)
	rows := make([]float32, len(ids)*rigDim)
	err := r.emb.Pull(r.ctx, ids, rows)
	return ids, gradient(rank, step, 0, rows), err
}

// learn is one trainer's part.
func (l lesson) learn(rank int, r *rig) error {
	held, err := r.pull()
	for step := 0; step < l.steps && err == nil; step++ {
		var ids []uint64
		var grads []float32
		ids, grads, err = l.rowGradient(r, rank, step)
		for i, w := range r.dense {
			if l.pushPull {
				err = errors.Join(err, w.PushPull(r.ctx, gradient(rank, step, i, held[i]), held[i]))
			} else {
				err = errors.Join(err, w.Pull(r.ctx, held[i]), w.Push(r.ctx, gradient(rank, step, i, held[i])))
			}
		}
		err = errors.Join(err, r.emb.Push(r.ctx, ids, grads), r.Step(r.ctx))
	}
	return errors.Join(err, r.Flush(r.ctx), r.settled(l.steps))
}

// alone returns what one process learns from the combined batches, with one update a step.
func (l lesson) alone(t *testing.T, rule optim.Rule) []float32 {
	t.Helper()
	r := team(t, 1, communicator.Config{}, l.sizes, rule)[0]
	for step := range l.steps {
		for i, w := range r.dense {
			held, mean := values(t, w), make([]float32, w.Len())
			for rank := range l.trainers {
				for j, g := range gradient(rank, step, i, held) {
					mean[j] += g / float32(l.trainers)
				}
			}
			check(t, w.Push(r.ctx, mean))
		}
		var allIDs []uint64
		var mean []float32
		for rank := range l.trainers {
			ids, grads, err := l.rowGradient(r, rank, step)
			check(t, err)
			allIDs = append(allIDs, ids...)
			for _, g := range grads {
				mean = append(mean, g/float32(l.trainers))
			}
		}
		check(t, r.emb.Push(r.ctx, allIDs, mean), r.Flush(r.ctx), r.Step(r.ctx))
	}
	return slices.Concat(must(r.pull())...)
}

// learned checks a rig's values against those of one process.
func (r *rig) learned(want []float32) error {
	all, err := r.pull()
	return errors.Join(err, differ(slices.Concat(all...), want, 2e-5))
}

// childLesson is the lesson of a learner, which is a trainer in a process of its own.
func childLesson(pushPull bool) lesson {
	return lesson{trainers: 3, steps: 6, sizes: halved, pushPull: pushPull}
}

func runLearner(seeds []string) error {
	l := childLesson(os.Getenv("BRAID_TEST_PUSHPULL") == "true")
	config := communicator.Config{Seeds: seeds, Job: os.Getenv("BRAID_TEST_JOB"), Mode: communicator.Sync{}, MinTrainers: l.trainers}
	r, err := newRig(bg, config, l.sizes, rules["adam"])
	if err != nil {
		return err
	}
	fmt.Println("started")
	if err := errors.Join(l.learn(must(strconv.Atoi(os.Getenv("BRAID_TEST_RANK"))), r), r.Stop(bg)); err != nil {
		return err
	}
	fmt.Println("done")
	return nil
}
