package ctr

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/dataset"
	"github.com/braid-ml/braid/internal/models"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

func TestMain(m *testing.M) {
	// A gossip probe that is under way at Shutdown runs on to its own timeout.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"))
}

const testEpochs = 3

func config(model, train, test string) Config {
	return Config{Source: dataset.Source{Paths: []string{train}}, Test: test, Model: model, Dim: 8}
}

func startShard(t *testing.T) string {
	shard, err := actors.StartShard(t.Context(), actors.ShardConfig{Bind: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = shard.Stop(context.Background()) })
	return shard.Addr()
}

type outcome struct {
	models.Report
	examples int64
	dir      string
}

// job trains so many parts, as "braid train" does, after each has been adjusted.
func job(t *testing.T, seed string, cfg Config, parts int, adjust func(*Model, *models.Run)) (outcome, error) {
	out := outcome{dir: t.TempDir()}
	var examples atomic.Int64
	group, ctx := errgroup.WithContext(t.Context())
	for part := range parts {
		group.Go(func() (err error) {
			comm, err := communicator.New(communicator.Config{Seeds: strings.Fields(seed), MinTrainers: parts})
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, comm.Stop(t.Context())) }()
			if err := comm.Start(ctx); err != nil {
				return err
			}
			m, run := New(cfg), models.Run{
				Comm: comm, Part: part, Parts: parts, Threads: 2, Epochs: testEpochs, Seed: 1,
				Progress: func(_, _ int64, _ float64) {}, Log: slog.New(slog.DiscardHandler),
			}
			if adjust != nil {
				adjust(m, &run)
			}
			feed, err := models.Open(ctx, m, &run)
			if err != nil {
				return err
			}
			n, err := m.Train(ctx, run, feed)
			if examples.Add(n); err != nil {
				return err
			}
			if err := comm.Barrier(ctx, "end"); err != nil || part > 0 {
				return err
			}
			if _, err := feed.Conclude(ctx); err != nil {
				return err
			}
			if err := comm.Save(ctx, out.dir); err != nil {
				return err
			}
			out.Report, err = m.Finish(ctx, run)
			return err
		})
	}
	err := group.Wait()
	out.examples = examples.Load()
	return out, err
}

func train(t *testing.T, cfg Config, parts int, adjust func(*Model, *models.Run)) outcome {
	t.Helper()
	seed := ""
	if parts > 1 {
		seed = startShard(t)
	}
	out, err := job(t, seed, cfg, parts, adjust)
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("%s, %d parts: %s", cfg.Model, parts, out.Text)
	return out
}

func needFull(t *testing.T) {
	if os.Getenv("BRAID_FULL") != "1" {
		t.Skip("a long check; set BRAID_FULL=1")
	}
}

// The margins leave room for what so many examples cannot teach. The log loss is held to a share
// of the way from the best to knowing only how common positives are, which takes calibration.
func TestDefaultsComeNearTheBestScores(t *testing.T) {
	for _, c := range []struct {
		world
		model     string
		auc, loss float64
		long      bool
	}{
		{denseWorld, "lr", 0.015, 0.1, false},
		{bentWorld, "lr", 0.01, 0.07, false},
		{scaledWorld, "lr", 0.015, 0.1, false},
		{twinWorld, "lr", 0.01, 0.07, false},
		{rareIDWorld, "lr", 0.012, 0.1, false},
		{smallWorld, "lr", 0.015, 0.1, false},
		{rareClickWorld, "lr", 0.04, 0.3, true},
		{largeWorld, "lr", 0.06, 0.4, true},
		{parityWorld, "fm", 0.01, 0.05, false},
		{productWorld, "fm", 0.025, 0.2, false},
		{rareIDWorld, "fm", 0.02, 0.15, true},
		{crowdedWorld, "fm", 0.01, 0.07, true},
		{tasteWorld, "fm", 0.045, 0.3, true},
	} {
		t.Run(c.model+" on "+c.name, func(t *testing.T) {
			parts := 1
			if c.long {
				needFull(t)
				parts = 4
			}
			data, _ := c.write(t, c.rows, 1)
			test, best := c.write(t, min(c.rows+4000, 100000), 2)
			got := train(t, config(c.model, data, test), parts, nil)
			p := float64(best.positives) / float64(best.examples)
			blind := p*logLoss(p, true) + (1-p)*logLoss(p, false)
			t.Logf("at best: log loss %.4f and AUC %.4f", best.logLoss(), best.auc())
			if *got.TestAUC < best.auc()-c.auc || *got.TestLogLoss > best.logLoss()+c.loss*(blind-best.logLoss()) {
				t.Error("too far from the best")
			}
			if got.examples != int64(c.rows*testEpochs) {
				t.Errorf("trained on %d examples, want %d epochs of %d", got.examples, testEpochs, c.rows)
			}
		})
	}
}

func TestLogisticRegressionCannotLearnParity(t *testing.T) {
	data, _ := parityWorld.write(t, parityWorld.rows, 1)
	test, _ := parityWorld.write(t, 4000, 2)
	if got := train(t, config("lr", data, test), 1, nil); *got.TestAUC > 0.6 {
		t.Error("the data that tests the factors needs none")
	}
}

func rewrite(t *testing.T, path string, change func(lines []string) []string) {
	text, err := os.ReadFile(path)
	if err == nil {
		err = os.WriteFile(path, []byte(strings.Join(change(slices.Collect(strings.Lines(string(text)))), "")), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestSortedFileFarLargerThanTheShuffleMemory(t *testing.T) {
	data, _ := bentWorld.write(t, 10000, 1)
	test, _ := bentWorld.write(t, 5000, 2)
	shuffled := train(t, config("lr", data, test), 1, nil)
	rewrite(t, data, func(lines []string) []string { return slices.Sorted(slices.Values(lines)) })
	sorted := train(t, config("lr", data, test), 2, func(m *Model, _ *models.Run) { m.memory = 8000 })
	if math.Abs(*sorted.TestAUC-*shuffled.TestAUC) > 0.005 || math.Abs(*sorted.TestLogLoss-*shuffled.TestLogLoss) > 0.01 || sorted.examples != shuffled.examples {
		t.Errorf("the order of the file changed the outcome, over %d and %d examples", shuffled.examples, sorted.examples)
	}
}

func predict(t *testing.T, dir, path string) (probabilities []float64) {
	t.Helper()
	var out bytes.Buffer
	if err := Predict(t.Context(), dir, dataset.Source{Paths: []string{path}}, &out); err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(out.String()) {
		p, err := strconv.ParseFloat(strings.TrimSpace(line), 64)
		if err != nil || p <= 0 || p >= 1 {
			t.Fatalf("%q is not a probability", line)
		}
		probabilities = append(probabilities, p)
	}
	return probabilities
}

func TestPredictAgreesWithTraining(t *testing.T) {
	data, _ := rareIDWorld.write(t, 2000, 1)
	test, _ := rareIDWorld.write(t, 6000, 2) // more than a batch, and mostly of unseen ids
	got := train(t, config("fm", data, test), 1, nil)
	var labels []bool
	rewrite(t, test, func(lines []string) []string {
		for i, line := range lines {
			labels, lines[i] = append(labels, line[0] == '1'), line[2:]
		}
		return append(lines, "a1,b1"+strings.Repeat(",new", 10)+"\n", "a1,b1"+strings.Repeat(",other", 10)+"\n")
	})
	probabilities := predict(t, got.dir, test)
	if n := len(labels); len(probabilities) != n+2 || probabilities[n] != probabilities[n+1] {
		t.Fatalf("got %d predictions for %d examples, or unseen ids that matter", len(probabilities), n+2)
	}
	var scores metrics
	for i, positive := range labels {
		scores.add(math.Log(probabilities[i]/(1-probabilities[i])), positive)
	}
	if math.Abs(scores.auc()-*got.TestAUC) > 1e-5 || math.Abs(scores.logLoss()-*got.TestLogLoss) > 1e-5 {
		t.Errorf("the predictions have log loss %v and AUC %v", scores.logLoss(), scores.auc())
	}
}

func TestInterruptKeepsWhatWasLearned(t *testing.T) {
	data, _ := bentWorld.write(t, 3000, 1)
	for _, at := range []int64{0, 600} {
		got := train(t, config("lr", data, data), 1, func(_ *Model, run *models.Run) {
			ctx, interrupt := context.WithCancel(t.Context())
			run.Interrupted, run.Progress = ctx.Done(), func(done, _ int64, _ float64) {
				if done >= at {
					interrupt()
				}
			}
		})
		if got.examples > 3000*testEpochs/2 || (got.examples > 0) != (at > 0) || got.TestAUC != nil {
			t.Errorf("interrupted at %d, it trained on %d examples and reported %q", at, got.examples, got.Text)
		}
		if at > 0 && len(predict(t, got.dir, data)) != 3000 {
			t.Error("the interrupted model does not predict")
		}
	}
}

func TestPartsAndRunsMustAgree(t *testing.T) {
	data, _ := smallWorld.write(t, 600, 1)
	more, _ := smallWorld.write(t, 500, 2)
	wantError := func(err error, want string) {
		t.Helper()
		if !errors.Is(err, protocol.ErrInvalid) || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	_, err := job(t, startShard(t), config("lr", data, ""), 2, func(m *Model, run *models.Run) {
		m.cfg.Paths = []string{data, more}[run.Part:][:1]
	})
	wantError(err, "found 500 rows, but part 0 found 600")

	seed := startShard(t)
	if _, err := job(t, seed, config("lr", data, ""), 1, nil); err != nil {
		t.Fatal(err)
	}
	if got, err := job(t, seed, config("lr", more, data), 1, nil); err != nil || got.examples != 500*testEpochs || *got.TestAUC < 0.85 {
		t.Errorf("going on with other data: %d examples, %q, %v", got.examples, got.Text, err)
	}
	_, err = job(t, seed, config("fm", data, ""), 1, nil)
	wantError(err, "trains --model lr, and this trainer was given --model fm --dim 8")
	_, err = job(t, seed, config("lr", data, ""), 1, func(m *Model, _ *models.Run) { m.cfg.Positive = "0" })
	wantError(err, "otherwise than --positive 0 asks")

	_, err = job(t, "", config("lr", data, ""), 1, func(_ *Model, run *models.Run) {
		table, err := run.Comm.Table("vectors", sparse.Config{Dim: 1, Rule: optim.SGD{Rate: 1}})
		if err == nil {
			err = table.Pull(t.Context(), []uint64{1}, make([]float32, 1))
		}
		if err != nil {
			t.Error(err)
		}
	})
	wantError(err, "not a click model")
}
