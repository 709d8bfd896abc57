package main

import (
	"cmp"
	"context"
	"fmt"
	"sort"

	"github.com/braid-ml/braid/internal/netlab"
)

const (
	accuracyFormat = "accuracy %.2f%%"
	fashionGeo     = "--mode geo --geo-steps 100"
	fashionDiLoCo  = "--mode diloco --geo-steps 60 --compress int8 --compress-pulls int8"
)

// accuracyMargins are how many points Geo may fall below one process, by the number of trainers.
var accuracyMargins = map[int]float64{4: 2.5, 16: 5.5}

func (b *bench) fashion(ctx context.Context) error {
	plans, err := b.choose(append([]setting{
		{name: "one", flags: "--push-pull", trainers: []int{1}, baseline: true}, // plain Adam, with no stale gradient
		{name: "geo", flags: fashionGeo, trainers: []int{4, 16}},
		{name: "sync", flags: "--mode sync", trainers: []int{4}, baseline: true},
		{name: "diloco", flags: fashionDiLoCo, trainers: []int{4}},
	}, combining(fashionGeo)...)...)
	if err != nil {
		return err
	}
	if err := b.prepareImages(ctx, plans); err != nil {
		return err
	}
	rows := []string{"run\ttrainers\tseconds\tMB\tworst\taccuracy\tpoints below\ttarget\tfewer bytes\ttarget"}
	for _, p := range plans {
		for seed := 1; seed <= b.seeds; seed++ {
			b.measure(ctx, p, seed, accuracyFormat, func(ctx context.Context, r *run) error { return b.trainImages(ctx, r, nil) })
		}
		rows = append(rows, b.fashionRow(p))
	}
	table(rows)
	return nil
}

func (b *bench) fashionRow(p plan) string {
	s := b.summarize(p)
	below, fewer := b.sibling(p, "one", 1).score-s.score, ""
	gap := cell("%.2f (one)", below)
	var quality, traffic string
	if margin, ok := accuracyMargins[p.Trainers]; ok && p.Name == "geo" {
		quality = b.atMost(p.label()+": points below one process", below, margin, "%g")
	}
	if p.Name == "diloco" {
		sync := b.sibling(p, "sync", p.Trainers)
		below, times := sync.score-s.score, sync.megabytes/s.megabytes
		gap, fewer = cell("%.2f (sync)", below), cell("%.0f times", times)
		if p.Trainers == 4 {
			quality = b.atMost(p.label()+": points below sync", below, 1, "%g")
			traffic = b.atLeast(p.label()+": sync's bytes over its own", times, 100, "%g")
		}
	}
	return fmt.Sprintf("%s\t%d\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s", p.Name, p.Trainers, cell("%.1f", s.seconds), cell("%.1f", s.megabytes),
		cell("%.2f", s.worst), cell("%.2f", s.score), gap, quality, fewer, traffic)
}

func (b *bench) prepareImages(ctx context.Context, plans []plan) error {
	if err := b.prepareWorkers(ctx, plans); err != nil {
		return err
	}
	return b.unpackImages()
}

// trainImages trains the network, and scores the job's values once all trainers have stopped.
// In a lab, it stops at -curve-for and also draws the curve.
func (b *bench) trainImages(ctx context.Context, r *run, lab *netlab.Lab) error {
	c := &cluster{bench: b, lab: lab}
	defer c.close()
	if err := c.startShards(ctx); err != nil {
		return err
	}
	tasks := []task{{Role: "watcher", Images: b.temp, Curve: lab != nil}}
	for part := range r.Trainers {
		t := task{Role: "fashion", Flags: r.Flags, Part: part, Parts: r.Trainers, Seed: r.Seed, Epochs: cmp.Or(b.epochs, 5), Images: b.temp}
		if lab != nil {
			t.Curve, t.Limit = true, b.curveFor
		}
		tasks = append(tasks, t)
	}
	workers, err := c.startWorkers(ctx, tasks)
	if err != nil {
		return err
	}
	trainers, err := outcomes(workers[1:])
	if err != nil {
		return err
	}
	cue(workers[:1])
	watched, err := outcomes(workers[:1])
	if err != nil {
		return err
	}
	curve := watched[0].Curve
	r.Score = curve[len(curve)-1].Accuracy
	for _, t := range trainers {
		r.Seconds, r.Bytes, r.Examples, r.Cut = max(r.Seconds, t.Seconds), r.Bytes+t.Bytes, r.Examples+t.Examples, r.Cut || t.Cut
	}
	if lab != nil {
		for i := range curve {
			for _, t := range trainers {
				curve[i].Bytes += bytesAt(t.Curve, curve[i].Seconds)
			}
		}
		r.Curve = curve
	}
	return nil
}

// bytesAt interpolates between a trainer's marks.
func bytesAt(marks []point, seconds float64) uint64 {
	i := sort.Search(len(marks), func(i int) bool { return marks[i].Seconds > seconds })
	if i == 0 || i == len(marks) {
		return marks[max(i-1, 0)].Bytes
	}
	before, after := marks[i-1], marks[i]
	return before.Bytes + uint64(float64(after.Bytes-before.Bytes)*(seconds-before.Seconds)/(after.Seconds-before.Seconds))
}
