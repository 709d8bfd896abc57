package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

// runLimit ends a run that hangs.
const runLimit = 30 * time.Minute

// setting is a named way to train, as an experiment lists it.
type setting struct {
	name, flags string
	trainers    []int
	baseline    bool // takes no flags from the command line, and stays alone if it has one trainer
	onRequest   bool // made only if -runs names it
}

// combining returns Geo under each rule by name.
func combining(flags string, usual ...string) (settings []setting) {
	for _, rule := range []string{"paddle", "overlap", "blend", "sum"} {
		settings = append(settings, setting{
			name: rule, flags: flags + " --combine " + rule, trainers: []int{4, 16}, onRequest: !slices.Contains(usual, rule),
		})
	}
	return settings
}

// plan is a setting with one number of trainers.
type plan struct {
	Experiment string   `json:"experiment"`
	Case       string   `json:"case,omitempty"` // the data set, or whether there is a straggler
	Name       string   `json:"name"`
	Trainers   int      `json:"trainers"`
	Flags      []string `json:"flags"`
}

func (p plan) label() string {
	return fmt.Sprintf("%s %s x%d", strings.TrimSpace(p.Experiment+" "+p.Case), p.Name, p.Trainers)
}

// run is a plan with one seed, and what came of it.
type run struct {
	plan
	Seed     int     `json:"seed"`
	Score    float64 `json:"score"` // WordSim-353, AUC, accuracy in percent, or steps a second
	Seconds  float64 `json:"seconds"`
	Bytes    uint64  `json:"bytes"` // sent and received, by all trainers
	Examples int64   `json:"examples,omitempty"`
	Cut      bool    `json:"cut,omitempty"` // stopped before the end of its epochs
	Curve    []point `json:"curve,omitempty"`
	Error    string  `json:"error,omitempty"`
}

// choose turns an experiment's settings into the plans that the command line asks for.
func (b *bench) choose(settings ...setting) (plans []plan, err error) {
	var names []string
	for _, s := range settings {
		names = append(names, s.name)
		if !slices.Contains(b.runs, s.name) && (s.onRequest || len(b.runs) > 0) {
			continue
		}
		flags, counts := strings.Fields(s.flags), s.trainers
		if !s.baseline {
			flags = append(flags, b.extra...)
		}
		if alone := s.baseline && counts[0] == 1; !alone && len(b.trainers) > 0 {
			counts = b.trainers
		}
		for _, n := range counts {
			plans = append(plans, plan{Experiment: b.experiment, Name: s.name, Trainers: n, Flags: flags})
		}
	}
	for _, name := range b.runs {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("-runs: it has no run %q, only %s; choose experiments with -only", name, strings.Join(names, ", "))
		}
	}
	return plans, nil
}

// measure makes one run, records it, and prints its line. A run that fails does not stop the others.
func (b *bench) measure(ctx context.Context, p plan, seed int, scoreFormat string, train func(context.Context, *run) error) {
	if ctx.Err() != nil {
		return
	}
	limited, cancel := context.WithTimeout(ctx, runLimit)
	defer cancel()
	r := run{plan: p, Seed: seed}
	err := train(limited, &r)
	if err == nil && (math.IsNaN(r.Score) || math.IsInf(r.Score, 0)) {
		err = fmt.Errorf("the score is %v", r.Score)
	}
	line := fmt.Sprintf(scoreFormat+", %.1f s, %.1f MB", r.Score, r.Seconds, float64(r.Bytes)/1e6)
	switch {
	case ctx.Err() != nil:
		return
	case err != nil:
		r = run{plan: p, Seed: seed, Error: errors.Join(limited.Err(), err).Error()}
		line = "FAILED: " + r.Error
	case r.Cut:
		line += fmt.Sprintf(", stopped after %d examples", r.Examples)
	}
	b.Runs = append(b.Runs, r)
	fmt.Printf("%s, seed %d: %s  [%s]\n", p.label(), seed, line, strings.Join(p.Flags, " "))
}

// summary is the mean of a plan's runs. Its figures are NaN if there were none, or one failed.
type summary struct {
	score, worst, seconds, megabytes, examples float64
	cut                                        bool
}

func (b *bench) summarize(p plan) (s summary) {
	var scores, seconds, megabytes, examples []float64
	failed := false
	for _, r := range b.Runs {
		if r.label() == p.label() {
			scores, seconds = append(scores, r.Score), append(seconds, r.Seconds)
			megabytes, examples = append(megabytes, float64(r.Bytes)/1e6), append(examples, float64(r.Examples))
			s.cut, failed = s.cut || r.Cut, failed || r.Error != ""
		}
	}
	if nan := math.NaN(); failed || len(scores) == 0 {
		return summary{nan, nan, nan, nan, nan, false}
	}
	return summary{stat.Mean(scores, nil), floats.Min(scores), stat.Mean(seconds, nil), stat.Mean(megabytes, nil), stat.Mean(examples, nil), s.cut}
}

// sibling summarizes another plan of the same experiment and case.
func (b *bench) sibling(p plan, name string, trainers int) summary {
	p.Name, p.Trainers = name, trainers
	return b.summarize(p)
}
