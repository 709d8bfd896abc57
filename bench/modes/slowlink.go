package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/braid-ml/braid/internal/netlab"
)

func (b *bench) slowLink(ctx context.Context) (err error) {
	plans, err := b.choose(
		setting{name: "geo", flags: "--mode geo", trainers: []int{4}},
		setting{name: "loopback", flags: "--mode geo", trainers: []int{4}},
		setting{name: "async", flags: "--mode async", trainers: []int{4}, baseline: true},
	)
	if err != nil {
		return err
	}
	if err := b.prepareWords(ctx); err != nil {
		return err
	}
	lab, err := b.slowLab(ctx, plans)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lab.Close()) }()

	// The plans take turns, so that a slow spell of the machine hits them alike.
	for seed := 1; seed <= b.seeds; seed++ {
		for _, p := range plans {
			network, limit := lab, time.Duration(0)
			switch {
			case p.Name == "loopback":
				network = nil
			case p.Name == "async" && seed > 1:
				continue // the link sets its pace, whatever the seed
			case p.Name == "async":
				limit = b.asyncFor
			}
			b.measure(ctx, p, seed, wordSimFormat, func(ctx context.Context, r *run) error { return b.trainParts(ctx, r, network, limit) })
		}
	}
	b.slowLinkTable(plans)
	return nil
}

// trainParts trains word2vec with a process for each part, over TCP. It interrupts them after limit, unless that is 0.
func (b *bench) trainParts(ctx context.Context, r *run, lab *netlab.Lab, limit time.Duration) error {
	c := &cluster{bench: b, lab: lab, env: []string{"BRAID_TRANSPORT=tcp"}}
	defer c.close()
	if err := errors.Join(os.RemoveAll(b.out()), c.startShards(ctx)); err != nil {
		return err
	}
	var parts []*process
	for i := range r.Trainers {
		args := append(b.trainArgs(r, "word2vec", b.corpus, "--threads", "1"), "--join", c.seed, "--part", fmt.Sprintf("%d/%d", i, r.Trainers))
		if lab != nil {
			args = append(args, "--insecure")
		}
		p, err := c.start(ctx, fmt.Sprint("part ", i), b.shards+i, nil, b.braid, args...)
		if err != nil {
			return err
		}
		parts = append(parts, p)
	}
	if limit > 0 {
		defer time.AfterFunc(limit, func() {
			for _, p := range parts {
				_ = p.cmd.Process.Signal(os.Interrupt) // fails if it has ended
			}
		}).Stop()
	}
	results, err := lines(parts)
	if err != nil {
		return err
	}
	if _, err := r.take(results[0]); err != nil {
		return err
	}
	for _, p := range parts {
		if <-p.exited; !p.cmd.ProcessState.Success() && !r.Cut {
			return p.failure()
		}
	}
	return b.scoreWords(r)
}

func (b *bench) slowLinkTable(plans []plan) {
	speed := func(s summary) float64 { return s.examples / s.seconds }
	rows := []string{"run\ttrainers\twords a second\tseconds\tMB\tWordSim-353\t"}
	figures := []string{"over the slow link\tfigure\ttarget"}
	for _, p := range plans {
		s, geo, note := b.summarize(p), b.sibling(p, "geo", p.Trainers), ""
		perSecond := speed(s)
		if s.cut {
			share := s.examples / geo.examples
			note = fmt.Sprintf("extrapolated from its first %.1f s: %s of Geo's words", s.seconds, cell("%.1f%%", 100*share))
			s.seconds, s.megabytes, s.score = s.seconds/share, s.megabytes/share, math.NaN()
		}
		rows = append(rows, fmt.Sprintf("%s\t%d\t%s\t%s\t%s\t%s\t%s", p.Name, p.Trainers,
			cell("%.0f", perSecond), cell("%.1f", s.seconds), cell("%.0f", s.megabytes), cell("%.3f", s.score), note))
		if p.Name != "geo" || p.Trainers != 4 {
			continue
		}
		for _, f := range []struct {
			what, format string
			figure, want float64
		}{
			{"Geo's WordSim-353", "%.3f", s.score, wordSimTargets["geo"][4]},
			{"Geo's speed over async's", "%.1f times", perSecond / speed(b.sibling(p, "async", 4)), 5},
			{"Geo's share of its loopback speed", "%.1f%%", 100 * perSecond / speed(b.sibling(p, "loopback", 4)), 85},
		} {
			figures = append(figures, f.what+"\t"+cell(f.format, f.figure)+"\t"+b.atLeast("slow-link: "+f.what, f.figure, f.want, f.format))
		}
	}
	if table(rows); len(figures) > 1 {
		table(figures)
	}
}
