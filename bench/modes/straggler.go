package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/braid-ml/braid/optim"
)

const pace, stragglerPace = 10 * time.Millisecond, 100 * time.Millisecond

func (b *bench) straggler(ctx context.Context) error {
	four := []int{4}
	plans, err := b.choose(
		setting{name: "async", flags: "--mode async", trainers: four},
		setting{name: "geo", flags: "--mode geo", trainers: four},
		setting{name: "half-async", flags: "--mode half-async --quorum 3", trainers: four},
		setting{name: "diloco", flags: "--mode diloco --quorum 3", trainers: four},
		setting{name: "bounded", flags: "--mode bounded", trainers: four},
		setting{name: "sync", flags: "--mode sync", trainers: four},
	)
	if err != nil {
		return err
	}
	if err := b.prepareWorkers(ctx, plans); err != nil {
		return err
	}
	rows := []string{"run\ttrainers\tthe others' steps a second\twith a straggler\tkept\ttarget"}
	for _, p := range plans {
		var speed [2]float64
		label := p.label()
		for i, last := range []time.Duration{pace, stragglerPace} {
			p.Case = fmt.Sprintf("(last at %v)", last)
			b.measure(ctx, p, 1, "%.1f steps a second", func(ctx context.Context, r *run) error { return b.trainPaced(ctx, r, last) })
			speed[i] = b.summarize(p).score
		}
		kept, verdict := 100*speed[1]/speed[0], ""
		if p.Name != "bounded" && p.Name != "sync" && p.Trainers == 4 { // those two wait for the slowest by design
			verdict = b.atLeast(label+": the share of their speed that the others keep", kept, 90, "%g%%")
		}
		rows = append(rows, fmt.Sprintf("%s\t%d\t%s\t%s\t%s\t%s", p.Name, p.Trainers, cell("%.1f", speed[0]), cell("%.1f", speed[1]), cell("%.1f%%", kept), verdict))
	}
	table(rows)
	return nil
}

// trainPaced scores a run by the mean speed of all trainers but the last, which has a pace of its own.
func (b *bench) trainPaced(ctx context.Context, r *run, last time.Duration) error {
	c := &cluster{bench: b}
	defer c.close()
	if err := c.startShards(ctx); err != nil {
		return err
	}
	var tasks []task
	for part := range r.Trainers {
		tasks = append(tasks, task{Role: "paced", Flags: r.Flags, Part: part, Parts: r.Trainers, Limit: b.pacedFor, Pace: pace})
	}
	others := r.Trainers - 1
	tasks[others].Pace = last
	workers, err := c.startWorkers(ctx, tasks)
	if err != nil {
		return err
	}
	all, err := outcomes(workers)
	for i, out := range all {
		if r.Seconds, r.Bytes = max(r.Seconds, out.Seconds), r.Bytes+out.Bytes; i < others {
			r.Score += float64(out.Steps) / out.Seconds / float64(others)
		}
	}
	return err
}

// trainPaced sleeps in place of computing, on variables so small that only waiting can slow it down.
func (w *worker) trainPaced(ctx context.Context) (out outcome, err error) {
	var values, grad network
	for i := range values {
		values[i], grad[i] = make([]float32, 1024), slices.Repeat([]float32{1}, 1024)
	}
	vs, err := w.declare(values, optim.SGD{Rate: 0.001})
	if err != nil {
		return out, err
	}
	began, err := w.begin(ctx)
	if err != nil {
		return out, err
	}
	for ; time.Since(began) < w.Limit; out.Steps++ {
		if err := w.step(ctx, vs, values, grad, func() { time.Sleep(w.Pace) }); err != nil {
			return out, err
		}
	}
	out.Seconds = time.Since(began).Seconds()
	err = w.comm.Stop(ctx)
	out.Bytes = w.bytes()
	return out, err
}
