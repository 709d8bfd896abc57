package cli_test

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

func TestWordSim353(t *testing.T) {
	if os.Getenv("BRAID_FULL") != "1" {
		t.Skip("takes minutes; set BRAID_FULL=1")
	}
	const data = "../../../shared/data"
	ratings, err := os.ReadFile(data + "/wordsim/wordsim353.tsv")
	if err != nil {
		t.Skipf("no ratings: %v", err)
	}
	text, err := exec.Command("sh", data+"/gcide.sh").Output()
	if err != nil {
		t.Skipf("no corpus; it needs Debian's dict-gcide: %v", err)
	}
	corpus := filepath.Join(t.TempDir(), "gcide.txt")
	if err := os.WriteFile(corpus, text, 0o600); err != nil {
		t.Fatal(err)
	}
	var scores []float64
	for _, seed := range []string{"1", "2", "3"} {
		out := t.TempDir()
		p := braid(t, append(strings.Fields("train word2vec --json --trainers 2 --shards 1 --dim 100 --window 5 --negatives 5 "+
			"--sample 1e-4 --min-count 5 --rate 0.05 --epochs 5"), corpus, "--seed", seed, "--out", out)...)
		<-p.exited
		p.exits(0)
		score, pairs := wordSim(t, string(ratings), readVectors(t, out))
		t.Logf("seed %s: %.3f on %d pairs, trained in %.1f s", seed, score, pairs, p.result().Seconds)
		scores = append(scores, score)
	}
	if mean := stat.Mean(scores, nil); !(mean >= 0.61) {
		t.Errorf("the mean score is %.3f, want at least 0.61", mean)
	}
}

// wordSim returns Spearman's correlation of the ratings with the cosines, over the known pairs.
func wordSim(t *testing.T, ratings string, vectors map[string][]float64) (score float64, pairs int) {
	var people, cosines []float64
	for line := range strings.Lines(strings.ToLower(ratings)) {
		if f := strings.Fields(line); len(f) == 3 && vectors[f[0]] != nil && vectors[f[1]] != nil {
			rating, err := strconv.ParseFloat(f[2], 64)
			if err != nil {
				t.Fatal(err)
			}
			people, cosines = append(people, rating), append(cosines, floats.Dot(vectors[f[0]], vectors[f[1]]))
		}
	}
	return stat.Correlation(ranks(people), ranks(cosines), nil), len(people)
}

// ranks gives tied values the mean of their ranks.
func ranks(values []float64) (ranks []float64) {
	sorted := slices.Sorted(slices.Values(values))
	for _, v := range values {
		below, through := sort.SearchFloat64s(sorted, v), sort.SearchFloat64s(sorted, math.Nextafter(v, math.Inf(1)))
		ranks = append(ranks, float64(below+through+1)/2)
	}
	return ranks
}
