package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/braid-ml/braid/bench/internal/wordsim"
)

const wordSimFormat = "WordSim-353 %.3f"

// wordSimTargets are by the run's name and its number of trainers.
var wordSimTargets = map[string]map[int]float64{"async": {2: 0.61}, "geo": {4: 0.60, 16: 0.57}}

func (b *bench) word2vec(ctx context.Context) error {
	plans, err := b.choose(append([]setting{
		{name: "async", flags: "--mode async", trainers: []int{2}, baseline: true},
		{name: "geo", flags: "--mode geo", trainers: []int{4, 16}},
	}, combining("--mode geo", "paddle")...)...)
	if err != nil {
		return err
	}
	if err := b.prepareWords(ctx); err != nil {
		return err
	}
	rows := []string{"run\ttrainers\tseconds\tMB\tworst\tWordSim-353\ttarget"}
	for _, p := range plans {
		for seed := 1; seed <= b.seeds; seed++ {
			b.measure(ctx, p, seed, wordSimFormat, func(ctx context.Context, r *run) error {
				if _, err := b.launch(ctx, r, "word2vec", b.corpus); err != nil {
					return err
				}
				return b.scoreWords(r)
			})
		}
		s, verdict := b.summarize(p), ""
		if want, ok := wordSimTargets[p.Name][p.Trainers]; ok {
			verdict = b.atLeast(p.label()+": WordSim-353", s.score, want, "%.2f")
		}
		rows = append(rows, fmt.Sprintf("%s\t%d\t%s\t%s\t%s\t%s\t%s", p.Name, p.Trainers,
			cell("%.1f", s.seconds), cell("%.0f", s.megabytes), cell("%.3f", s.worst), cell("%.3f", s.score), verdict))
	}
	table(rows)
	return nil
}

// prepareWords makes sure of the ratings, the corpus and braid.
func (b *bench) prepareWords(ctx context.Context) error {
	if _, err := os.Stat(wordsim.Ratings(b.data)); err != nil {
		return fmt.Errorf("%w: no ratings: %w; name the data sets' folder with -data", errSkip, err)
	}
	if b.corpus == "" {
		text, err := wordsim.Corpus(ctx, b.data)
		if err != nil {
			return fmt.Errorf("%w: %w", errSkip, err)
		}
		b.corpus = filepath.Join(b.temp, "gcide.txt")
		if err := os.WriteFile(b.corpus, text, 0o600); err != nil {
			return err
		}
	}
	return b.buildBraid(ctx)
}

func (b *bench) scoreWords(r *run) (err error) {
	r.Score, _, err = wordsim.Score(wordsim.Ratings(b.data), filepath.Join(b.out(), "vectors.txt"))
	return err
}

func (b *bench) printScore() error {
	score, pairs, err := wordsim.Score(wordsim.Ratings(b.data), b.score)
	if err == nil {
		fmt.Printf(wordSimFormat+", on %d pairs\n", score, pairs)
	}
	return err
}
