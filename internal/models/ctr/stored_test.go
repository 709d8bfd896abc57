package ctr

import (
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/braid-ml/braid/internal/dataset"
)

// testdata/v1 is never written again: every later braid must give its probabilities.
func TestAModelOfVersion1KeepsItsPredictions(t *testing.T) {
	var got strings.Builder
	if err := Predict(t.Context(), "testdata/v1/model", dataset.Source{Paths: []string{"testdata/v1/new.csv"}}, &got); err != nil {
		t.Fatal(err)
	}
	want, err := os.ReadFile("testdata/v1/probabilities.txt")
	if err != nil {
		t.Fatal(err)
	}
	near := func(a, b string) bool {
		x, errX := strconv.ParseFloat(a, 64)
		y, errY := strconv.ParseFloat(b, 64)
		return errX == nil && errY == nil && math.Abs(x-y) < 1e-5
	}
	if !slices.EqualFunc(strings.Fields(got.String()), strings.Fields(string(want)), near) {
		t.Errorf("got\n%swant\n%s", &got, want)
	}
}
