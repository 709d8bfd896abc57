package examples_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
)

// build compiles an example and returns its path.
func build(t *testing.T, name string) string {
	t.Helper()
	// Go caches a test's result until a file that the test itself looked at changes.
	if _, err := os.ReadDir(name); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), name)
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", path, "./"+name).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return path
}

func execute(t *testing.T, seeds, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), "BRAID_SEEDS="+seeds)
	out, err := cmd.CombinedOutput()
	t.Logf("%s:\n%s", filepath.Base(program), out)
	return string(out), err
}

func run(t *testing.T, seeds, program string, args ...string) string {
	t.Helper()
	out, err := execute(t, seeds, program, args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// number returns the number that stands for # in the last place where out has the text.
func number(t *testing.T, out, text string) float64 {
	t.Helper()
	pattern := regexp.MustCompile(strings.Replace(regexp.QuoteMeta(text), "#", `(-?[0-9.]+)`, 1))
	matches := pattern.FindAllStringSubmatch(out, -1)
	if matches == nil {
		t.Fatalf("the output lacks %q", text)
	}
	n, err := strconv.ParseFloat(matches[len(matches)-1][1], 64)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func wantText(t *testing.T, out, text string) {
	t.Helper()
	if !strings.Contains(out, text) {
		t.Errorf("the output lacks %q", text)
	}
}

func TestRegression(t *testing.T) {
	wantText(t, run(t, "", build(t, "regression")), "y = 3.000x + 1.000")
}

func TestSparse(t *testing.T) {
	if got := number(t, run(t, "", build(t, "sparse")), "accuracy # after 2000 pushes"); got < 0.95 {
		t.Errorf("accuracy is %v, want at least 0.95", got)
	}
}

func TestCluster(t *testing.T) {
	program := build(t, "cluster")
	wantTrained := func(t *testing.T, seeds string, shards int) {
		t.Helper()
		out := run(t, seeds, program)
		for id := range 3 {
			wantText(t, out, fmt.Sprintf("trainer %d: weights [2.00 -3.00 5.00] after 3000 pushes", id))
		}
		if got := strings.Count(out, "shard on "); got != shards {
			t.Errorf("it started %d shards, want %d", got, shards)
		}
	}
	t.Run("own shards", func(t *testing.T) { wantTrained(t, "", 2) })
	t.Run("BRAID_SEEDS", func(t *testing.T) {
		shard, err := actors.StartShard(t.Context(), actors.ShardConfig{Bind: "127.0.0.1:0"})
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = shard.Stop(t.Context()) }()
		wantTrained(t, shard.Addr(), 0)
		wantTrained(t, shard.Addr(), 0)
		if w := weightsOn(t, shard.Addr()); math.Abs(float64(w[2])-5) > 0.01 {
			t.Errorf("the shard holds %v", w)
		}
	})
}

func weightsOn(t *testing.T, seed string) []float32 {
	t.Helper()
	c, err := communicator.New(communicator.Config{Job: "cluster", Seeds: []string{seed}})
	if err != nil {
		t.Fatal(err)
	}
	w := make([]float32, 3)
	weights, err := c.Dense("weights", w, optim.SGD{Rate: 0.02})
	if err == nil {
		err = errors.Join(c.Start(t.Context()), weights.Pull(t.Context(), w), c.Stop(t.Context()))
	}
	if err != nil {
		t.Fatal(err)
	}
	return w
}

// wantOneModel wants four trainers with the same good model, each after at most so much traffic.
func wantOneModel(t *testing.T, out string, accuracy, kB float64) {
	t.Helper()
	lines := regexp.MustCompile(`(?m)^trainer \d: .*`).FindAllString(out, -1)
	if len(lines) != 4 {
		t.Fatalf("%d trainers reported, want 4", len(lines))
	}
	for _, line := range lines {
		if number(t, line, "accuracy #,") < accuracy || number(t, line, "loss #,") != number(t, lines[0], "loss #,") {
			t.Errorf("%s; want an accuracy of at least %v, and the same loss on all", line, accuracy)
		}
		if got := number(t, line, "# kB"); got == 0 || got > kB {
			t.Errorf("%s; want some traffic, and at most %v kB", line, kB)
		}
	}
}

func TestGeo(t *testing.T) {
	// 30 exchanges of 800 bytes each way. One in every step would be 4,800 kB.
	wantOneModel(t, run(t, "", build(t, "geo")), 0.96, 100)
}

func TestDiLoCo(t *testing.T) {
	// 40 rounds of 1,280 values each way, which as float32 would be 410 kB.
	wantOneModel(t, run(t, "", build(t, "diloco")), 0.93, 250)
}

func TestServing(t *testing.T) {
	out := run(t, "", build(t, "serving"))
	// The votes leave noise with a standard deviation of 0.025.
	if got := number(t, out, "item 7: #"); math.Abs(got-4.5) > 0.2 {
		t.Errorf("the last rating served is %v, want about 4.5", got)
	}
	wantText(t, out, "item 8: not rated yet")
}

func TestFashion(t *testing.T) {
	program := build(t, "fashion")
	t.Run("without the data", func(t *testing.T) {
		out, err := execute(t, "", program, "-data", t.TempDir())
		if err == nil {
			t.Error("it succeeded")
		}
		wantText(t, out, "dataset-fashion-mnist")
	})
	t.Run("training", func(t *testing.T) {
		if _, err := os.Stat("/usr/share/datasets/fashion-mnist"); err != nil {
			t.Skip("needs Debian's package dataset-fashion-mnist")
		}
		epochs, want := "1", 0.81
		if os.Getenv("BRAID_FULL") == "1" {
			epochs, want = "5", 0.855
		}
		if got := number(t, run(t, "", program, "-epochs", epochs), "epoch "+epochs+": test accuracy #"); got < want {
			t.Errorf("accuracy is %v, want at least %v", got, want)
		}
	})
}

func TestAllreduce(t *testing.T) {
	program := build(t, "allreduce")
	wantText(t, run(t, "", program), "rank 0 of 1: weights [2.00 -3.00 5.00]")
	out := run(t, "", "go", "run", "-buildvcs=false", "../cmd/braid", "run", "-n", "3", "--", program)
	for rank := range 3 {
		wantText(t, out, fmt.Sprintf("rank %d of 3: weights [2.00 -3.00 5.00] from rank 2", rank))
	}
}
