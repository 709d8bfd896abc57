package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// result is what "braid train --json" prints.
type result struct {
	Examples    int64    `json:"examples"`
	Seconds     float64  `json:"seconds"`
	Sent        uint64   `json:"bytes_sent"`
	Received    uint64   `json:"bytes_received"`
	TestAUC     *float64 `json:"test_auc"`
	Interrupted bool     `json:"interrupted"`
	Missing     []int    `json:"missing_parts"`
}

// trainArgs returns the arguments of "braid train" for a run, which saves its model in b.out.
func (b *bench) trainArgs(r *run, model ...string) []string {
	args := append([]string{"train"}, model...)
	args = append(args, "--json", "--seed", strconv.Itoa(r.Seed), "--out", b.out())
	if b.epochs > 0 {
		args = append(args, "--epochs", strconv.Itoa(b.epochs))
	}
	return append(args, r.Flags...)
}

func (b *bench) out() string { return filepath.Join(b.temp, "model") }

// launch lets "braid train" start the run's trainers and shards on this machine.
func (b *bench) launch(ctx context.Context, r *run, model ...string) (result, error) {
	if err := os.RemoveAll(b.out()); err != nil {
		return result{}, err
	}
	c := &cluster{bench: b}
	defer c.close()
	args := append(b.trainArgs(r, model...), "--trainers", strconv.Itoa(r.Trainers), "--shards", strconv.Itoa(b.shards))
	p, err := c.start(ctx, "braid train", 0, nil, b.braid, args...)
	if err != nil {
		return result{}, err
	}
	line, err := p.line()
	if err != nil {
		return result{}, err
	}
	if <-p.exited; !p.cmd.ProcessState.Success() {
		return result{}, p.failure()
	}
	return r.take(line)
}

// take fills in the run from part 0's result.
func (r *run) take(line string) (res result, err error) {
	if err := json.Unmarshal([]byte(line), &res); err != nil {
		return res, fmt.Errorf("braid train printed %q: %w", line, err)
	}
	if len(res.Missing) > 0 {
		return res, fmt.Errorf("the result lacks the work of parts %v", res.Missing)
	}
	r.Seconds, r.Bytes, r.Examples, r.Cut = res.Seconds, res.Sent+res.Received, res.Examples, res.Interrupted
	return res, nil
}
