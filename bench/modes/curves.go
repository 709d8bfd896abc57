package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
)

// goodAccuracy is the mark by which the table compares the curves.
const goodAccuracy = 80

func (b *bench) curves(ctx context.Context) (err error) {
	four := []int{4}
	plans, err := b.choose(
		setting{name: "async", flags: "--mode async", trainers: four},
		setting{name: "bounded", flags: "--mode bounded", trainers: four},
		setting{name: "half-async", flags: "--mode half-async --quorum 3", trainers: four},
		setting{name: "sync", flags: "--mode sync", trainers: four},
		setting{name: "sync-int8", flags: "--mode sync --compress int8 --compress-pulls int8", trainers: four},
		setting{name: "geo", flags: fashionGeo, trainers: four},
		setting{name: "diloco", flags: fashionDiLoCo, trainers: four},
	)
	if err != nil {
		return err
	}
	if err := b.prepareImages(ctx, plans); err != nil {
		return err
	}
	lab, err := b.slowLab(ctx, plans)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lab.Close()) }()
	for _, p := range plans {
		b.measure(ctx, p, 1, accuracyFormat, func(ctx context.Context, r *run) error { return b.trainImages(ctx, r, lab) })
	}

	rows := []string{fmt.Sprintf("run\ttrainers\timages\tseconds\tMB\taccuracy\tseconds to %d%%\tMB to %[1]d%%", goodAccuracy)}
	for _, r := range b.Runs {
		if r.Curve == nil {
			continue
		}
		seconds, megabytes := math.NaN(), math.NaN()
		if i := slices.IndexFunc(r.Curve, func(p point) bool { return p.Accuracy >= goodAccuracy }); i >= 0 {
			seconds, megabytes = r.Curve[i].Seconds, float64(r.Curve[i].Bytes)/1e6
		}
		rows = append(rows, fmt.Sprintf("%s\t%d\t%d\t%.1f\t%.1f\t%.2f\t%s\t%s", r.Name, r.Trainers, r.Examples,
			r.Seconds, float64(r.Bytes)/1e6, r.Score, cell("%.1f", seconds), cell("%.1f", megabytes)))
	}
	if table(rows); len(rows)-1 < len(plans) {
		fmt.Println("no plots, since a curve is missing")
		return nil
	}
	return b.plot(ctx)
}

// plot runs tools/plot, a module of its own, so that users' builds need no plotting library.
func (b *bench) plot(ctx context.Context) error {
	dir, err := filepath.Abs(cmp.Or(b.plots, filepath.Join(b.root, "docs")))
	if err != nil {
		return err
	}
	file := filepath.Join(b.temp, "report.json")
	if err := b.save(file); err != nil {
		return err
	}
	said, err := output(exec.CommandContext(ctx, "go", "run", "-C", filepath.Join(b.root, "tools", "plot"), ".", "modes", file, dir))
	fmt.Printf("%s", said)
	return err
}
