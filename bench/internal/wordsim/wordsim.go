package wordsim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

// Ratings returns the file of people's ratings in the folder of data sets.
func Ratings(data string) string { return filepath.Join(data, "wordsim", "wordsim353.tsv") }

// Corpus returns the text of the dictionary, by the script in the folder of data sets.
func Corpus(ctx context.Context, data string) ([]byte, error) {
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, "sh", filepath.Join(data, "gcide.sh"))
	cmd.Stderr = &complaint
	text, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("no corpus: %s: %w: %s", cmd, err, bytes.TrimSpace(complaint.Bytes()))
	}
	return text, nil
}

// Score returns Spearman's correlation of people's ratings with the cosines, over the pairs whose words are known.
func Score(ratingsFile, vectorsFile string) (score float64, pairs int, err error) {
	ratings, err := os.ReadFile(ratingsFile)
	if err != nil {
		return 0, 0, err
	}
	text, err := os.ReadFile(vectorsFile)
	if err != nil {
		return 0, 0, err
	}
	_, body, _ := strings.Cut(string(text), "\n") // after the counts
	vectors := map[string]string{}
	for line := range strings.Lines(body) {
		word, numbers, _ := strings.Cut(line, " ")
		vectors[word] = numbers
	}
	var people, cosines []float64
	for line := range strings.Lines(strings.ToLower(string(ratings))) {
		f := strings.Fields(line)
		if len(f) != 3 || vectors[f[0]] == "" || vectors[f[1]] == "" {
			continue
		}
		rating, err := strconv.ParseFloat(f[2], 64)
		if err != nil {
			return 0, 0, fmt.Errorf("%s: %w", ratingsFile, err)
		}
		similarity, err := cosine(vectors[f[0]], vectors[f[1]])
		if err != nil {
			return 0, 0, fmt.Errorf("%s: %q and %q: %w", vectorsFile, f[0], f[1], err)
		}
		people, cosines = append(people, rating), append(cosines, similarity)
	}
	if len(people) < 3 {
		return 0, 0, fmt.Errorf("%s has vectors for %d of the rated pairs, which is too few to score", vectorsFile, len(people))
	}
	return stat.Correlation(ranks(people), ranks(cosines), nil), len(people), nil
}

func cosine(first, second string) (float64, error) {
	var v [2][]float64
	for i, numbers := range []string{first, second} {
		for field := range strings.FieldsSeq(numbers) {
			x, err := strconv.ParseFloat(field, 64)
			if err != nil {
				return 0, err
			}
			v[i] = append(v[i], x)
		}
	}
	if len(v[0]) != len(v[1]) {
		return 0, fmt.Errorf("they have %d and %d numbers", len(v[0]), len(v[1]))
	}
	c := floats.Dot(v[0], v[1]) / floats.Norm(v[0], 2) / floats.Norm(v[1], 2)
	if math.IsNaN(c) {
		return 0, errors.New("a vector is zero or not finite")
	}
	return c, nil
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
