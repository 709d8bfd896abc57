package training

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/braid-ml/braid/bench/internal/race"
)

// mode is each side's best flags for one way to share updates.
type mode struct{ name, braid, paddle string }

var (
	wordModes = []mode{
		// In one pass braid only ties with Paddle's score. It makes two, and both count in its time.
		{"async", "--epochs 2 --rate 0.15", "--batch 256 --rule adagrad --rate 0.3"},
		{"geo", "--epochs 1 --rate 0.2 --compress int8", "--batch 256 --geo-steps 100 --rate 0.2"},
	}
	clickModes = []mode{
		{"async", "", "--batch 1024 --rule adagrad --rate 0.07"},
		{"geo", "--geo-steps 10", "--batch 512 --geo-steps 100 --rate 0.004"},
	}
)

func (m mode) braidFlags() []string {
	return append(strings.Fields(m.braid), "--mode", m.name, "--trainers", strconv.Itoa(trainers), "--shards", "1")
}

// Paddle makes one pass and braid at least one, so the ratio of their times is at most that of their examples a second.
func (m mode) contest(model, measure string) contest {
	return contest{model + ", " + m.name, measure, race.AtLeast(3), race.AtLeast(1)}
}

func paddleWords(ctx context.Context, b *race.Bench) error {
	text, err := dictionary(ctx)
	if err != nil {
		return err
	}
	// Paddle's windows are shuffled, so braid does not get the text in alphabetical order either.
	lines := bytes.SplitAfter(text, []byte("\n"))
	rand.New(rand.NewPCG(1, 0)).Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
	rows, err := wordSlots(b.Temp, string(text))
	if err = errors.Join(err, os.WriteFile(corpusFile(b), slices.Concat(lines...), 0o600)); err != nil {
		return err
	}
	for _, m := range wordModes {
		// Paddle takes most of a minute, so it has a third of the other commands' rounds.
		err := m.contest("word2vec", "WordSim-353").run(b, (rounds(b)+2)/3,
			entrant{"braid", func() (float64, error) {
				o, err := trainBraid(ctx, b, append([]string{"word2vec", corpusFile(b)}, m.braidFlags()...)...)
				return o.Training, err
			}, scoreWords(modelFolder(b), "vectors.txt")},
			entrant{"Paddle", func() (float64, error) { return trainPaddle(ctx, b, "words", rows, m) }, scoreWords(b.Temp, "result")})
		if err != nil {
			return err
		}
	}
	return nil
}

func paddleClicks(ctx context.Context, b *race.Bench) error {
	rows, err := clickSlots(b.Temp, trainRows, testRows)
	if err = errors.Join(err, writeTSV(b)); err != nil {
		return err
	}
	for _, m := range clickModes {
		err := m.contest("CTR", "AUC").run(b, rounds(b),
			entrant{"braid", func() (float64, error) {
				o, err := trainClicks(ctx, b, trainFile(b), m.braidFlags()...)
				return o.Training, err
			}, func() (float64, error) { return scoreBraid(ctx, b) }},
			entrant{"Paddle", func() (float64, error) { return trainPaddle(ctx, b, "clicks", rows, m) },
				func() (float64, error) { return scoreFile(filepath.Join(b.Temp, "result")) }})
		if err != nil {
			return err
		}
	}
	return nil
}

// trainPaddle returns the seconds from the first trainer's start on its file until the last one's end.
func trainPaddle(ctx context.Context, b *race.Bench, model string, rows int, m mode) (float64, error) {
	if err := os.RemoveAll(filepath.Join(b.Temp, "result")); err != nil {
		return 0, err
	}
	out, _, err := timed(ctx, append([]string{
		"env", "OMP_NUM_THREADS=1", b.Python("paddle"), "bench/python/paddle_train.py", model, b.Temp, "--rows", strconv.Itoa(rows),
	}, strings.Fields(m.paddle)...)...)
	if err != nil {
		return 0, err
	}
	var version string
	var times []float64
	for line := range strings.Lines(string(out)) {
		var began, ended float64
		if _, err := fmt.Sscan(line, &version, &began, &ended); err != nil {
			return 0, fmt.Errorf("a trainer printed %q: %w", line, err)
		}
		times = append(times, began, ended)
	}
	if len(times) != 2*trainers {
		return 0, fmt.Errorf("%d of the %d trainers finished", len(times)/2, trainers)
	}
	b.Version("Paddle", version)
	return slices.Max(times) - slices.Min(times), nil
}
