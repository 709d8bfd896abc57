package cli_test

import (
	"encoding/json"
	"math"
	"os"
	"strconv"
	"strings"
	"testing"
)

func TestCTRReferenceScores(t *testing.T) {
	const data = "../../../shared/data/"
	for _, set := range []struct {
		name, ext, flags  string
		examples          int64
		reference, margin float64
		long              bool
	}{
		{"a9a", ".svm", "", 32561, 0.9025, 0.005, true},
		{"adult", ".csv", "--label income --positive >50K", 32561, 0.920, 0.005, true},
		{"imdb", ".svm.gz", "", 25000, 0.9514, 0.005, true},
		{"criteo", ".tsv", "", 7200, 0.72, 0.02, false},
	} {
		t.Run(set.name, func(t *testing.T) {
			train, test, out := data+set.name+"/train"+set.ext, data+set.name+"/test"+set.ext, t.TempDir()
			if _, err := os.Stat(train); err != nil {
				t.Skipf("no data: %v", err)
			}
			if set.long && os.Getenv("BRAID_FULL") != "1" {
				t.Skip("a long check; set BRAID_FULL=1")
			}
			p := braid(t, append(strings.Fields("train ctr --json --trainers 4 --shards 2 "+set.flags), train, "--test", test, "--out", out)...)
			p.exits(0)
			var scores struct {
				AUC     float64 `json:"test_auc"`
				LogLoss float64 `json:"test_logloss"`
			}
			if err := json.Unmarshal([]byte(p.stdout.String()), &scores); err != nil {
				t.Fatal(err)
			}
			r := p.result()
			t.Logf("AUC %.4f, log loss %.4f, in %.1f s", scores.AUC, scores.LogLoss, r.Seconds)
			if scores.AUC < set.reference-set.margin || r.Examples != 3*set.examples {
				t.Errorf("trained on %d examples; want 3 epochs of %d, and an AUC within %v of %v", r.Examples, set.examples, set.margin, set.reference)
			}
			if set.name == "criteo" {
				if got := predictedLogLoss(t, out, test); math.Abs(got-scores.LogLoss) > 1e-6 {
					t.Errorf("the predictions have a log loss of %v", got)
				}
			}
		})
	}
}

// predictedLogLoss scores "braid predict" on a file whose lines begin with 0 or 1.
func predictedLogLoss(t *testing.T, model, path string) (loss float64) {
	p := braid(t, "predict", model, path)
	p.exits(0)
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	lines, predictions := strings.Split(strings.TrimSpace(string(text)), "\n"), strings.Fields(p.stdout.String())
	if len(predictions) != len(lines) {
		t.Fatalf("got %d predictions for %d lines", len(predictions), len(lines))
	}
	for i, line := range lines {
		chance, err := strconv.ParseFloat(predictions[i], 64)
		if err != nil {
			t.Fatal(err)
		}
		if line[0] == '0' {
			chance = 1 - chance
		}
		loss -= math.Log(chance) / float64(len(lines))
	}
	return loss
}
