package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var ctrSets = map[string]struct{ ext, flags string }{
	"a9a": {".svm", ""}, "adult": {".csv", "--label income --positive >50K"}, "imdb": {".svm.gz", ""},
}

// aucMargins are how far Geo's mean may fall below one trainer's, by the number of trainers.
var aucMargins = map[int]float64{4: 0.005, 16: 0.01}

// divergence is how far below one trainer a single seed must end to have diverged.
const divergence = 0.02

func (b *bench) ctr(ctx context.Context) error {
	plans, err := b.choose(append([]setting{
		{name: "one", trainers: []int{1}, baseline: true},
		{name: "geo", flags: "--mode geo", trainers: []int{4, 16}},
	}, combining("--mode geo")...)...)
	if err != nil {
		return err
	}
	for _, name := range b.sets {
		if _, ok := ctrSets[name]; !ok {
			return fmt.Errorf("-sets %q: want some of %v", name, slices.Sorted(maps.Keys(ctrSets)))
		}
		if _, err := os.Stat(filepath.Join(b.data, name)); err != nil {
			return fmt.Errorf("%w: no data: %w; name the data sets' folder with -data", errSkip, err)
		}
	}
	if err := b.buildBraid(ctx); err != nil {
		return err
	}
	rows := []string{"data\trun\ttrainers\tseconds\tMB\tAUC\tworst\tbelow one\ttarget\tworst below one\ttarget"}
	for _, name := range b.sets {
		s, dir := ctrSets[name], filepath.Join(b.data, name)
		model := append([]string{"ctr", filepath.Join(dir, "train"+s.ext), "--test", filepath.Join(dir, "test"+s.ext)}, strings.Fields(s.flags)...)
		for _, p := range plans {
			p.Case = name
			for seed := 1; seed <= b.seeds; seed++ {
				b.measure(ctx, p, seed, "AUC %.4f", func(ctx context.Context, r *run) error {
					res, err := b.launch(ctx, r, model...)
					if err != nil {
						return err
					} else if res.TestAUC == nil {
						return errors.New("braid train reported no AUC")
					}
					r.Score = *res.TestAUC
					return nil
				})
			}
			rows = append(rows, b.ctrRow(p))
		}
	}
	table(rows)
	return nil
}

func (b *bench) ctrRow(p plan) string {
	s, one := b.summarize(p), b.sibling(p, "one", 1)
	var mean, worst string
	if margin, ok := aucMargins[p.Trainers]; ok && p.Name == "geo" {
		mean = b.atMost(p.label()+": AUC below one trainer's", one.score-s.score, margin, "%g")
		worst = b.atMost(p.label()+": the worst AUC below one trainer's", one.score-s.worst, divergence, "%g")
	}
	return fmt.Sprintf("%s\t%s\t%d\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s", p.Case, p.Name, p.Trainers, cell("%.1f", s.seconds), cell("%.1f", s.megabytes),
		cell("%.4f", s.score), cell("%.4f", s.worst), cell("%.4f", one.score-s.score), mean, cell("%.4f", one.score-s.worst), worst)
}
