package training

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/braid-ml/braid/bench/internal/race"
)

// entrant trains a model, and scores it on data that it has not seen.
type entrant struct {
	name  string
	train func() (seconds float64, err error)
	score func() (float64, error)
}

// contest is the same training by braid and a peer.
type contest struct {
	work, measure  string // the second is of quality
	speed, quality race.Target
}

// rounds is fewer than others' since each takes seconds or minutes: 3 for the default of 7.
func rounds(b *race.Bench) int { return (b.Rounds + 2) / 3 }

func (c contest) run(b *race.Bench, rounds int, braid, peer entrant) error {
	var scores [2][]float64
	contender := func(i int, e entrant) race.Contender {
		return race.Contender{Name: e.name, Turn: func() (float64, error) {
			seconds, err := e.train()
			if err != nil {
				return 0, err
			}
			score, err := e.score()
			scores[i] = append(scores[i], score)
			return seconds, err
		}}
	}
	times, err := race.Alternate(rounds, contender(0, braid), contender(1, peer))
	if err != nil {
		return err
	}
	b.Speed(c.work, times[0], times[1], c.speed)
	b.Ratio(c.work+": "+c.measure, "", race.Of(braid.name, scores[0]...), race.Of(peer.name, scores[1]...), c.quality)
	return nil
}

// timed runs a command to its end, and returns its standard output. An error has the end of its log.
func timed(ctx context.Context, command ...string) (out []byte, seconds float64, err error) {
	var log bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stderr, cmd.SysProcAttr = &log, &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = time.Second
	began := time.Now()
	out, err = cmd.Output()
	if seconds = time.Since(began).Seconds(); cmd.Process != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // Paddle leaves helpers behind, which hold the pipes
	}
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return nil, 0, fmt.Errorf("%s: %w: %s", cmd, err, log.Bytes()[max(0, log.Len()-2000):])
	}
	return out, seconds, nil
}

// outcome is what came of "braid train".
type outcome struct {
	Examples int64   `json:"examples"`
	Training float64 `json:"seconds"` // from before the data is first read until the last push is applied
	whole    float64
}

func modelFolder(b *race.Bench) string { return filepath.Join(b.Temp, "model") }

func trainBraid(ctx context.Context, b *race.Bench, args ...string) (o outcome, err error) {
	if err := os.RemoveAll(modelFolder(b)); err != nil {
		return o, err
	}
	// Without seeds it trains on this machine.
	out, whole, err := timed(ctx, slices.Concat([]string{"env", "-u", "BRAID_SEEDS", "bin/braid", "train"}, args, []string{"--json", "--out", modelFolder(b)})...)
	if o.whole = whole; err == nil {
		err = json.Unmarshal(out, &o)
	}
	return o, err
}
