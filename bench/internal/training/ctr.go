package training

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gonum.org/v1/gonum/integrate"
	"gonum.org/v1/gonum/stat"

	"github.com/braid-ml/braid/bench/internal/race"
)

const trainRows, testRows = 1_000_000, 200_000

func trainFile(b *race.Bench) string { return filepath.Join(b.Temp, "train.tsv") }

func testFile(b *race.Bench) string { return filepath.Join(b.Temp, "test.tsv") }

// writeTSV writes braid's files, unless an earlier part has.
func writeTSV(b *race.Bench) error {
	if _, err := os.Stat(testFile(b)); err == nil {
		return nil
	}
	if err := writeClicks(trainFile(b), tsv, trainSeed, trainRows); err != nil {
		return err
	}
	return writeClicks(testFile(b), tsv, testSeed, testRows)
}

// trainClicks makes one pass, as the peers do.
func trainClicks(ctx context.Context, b *race.Bench, data string, flags ...string) (outcome, error) {
	return trainBraid(ctx, b, append([]string{"ctr", data, "--epochs", "1", "--rate", "0.14", "--l2", "3", "--batch-scale", "16"}, flags...)...)
}

func scoreBraid(ctx context.Context, b *race.Bench) (float64, error) {
	predictions, _, err := timed(ctx, "bin/braid", "predict", modelFolder(b), testFile(b))
	if err != nil {
		return 0, err
	}
	return auc(string(predictions), testLabels())
}

func scoreFile(path string) (float64, error) {
	predictions, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	return auc(string(predictions), testLabels())
}

var testLabels = sync.OnceValue(func() (labels []bool) {
	random := clickSource(testSeed)
	for range testRows {
		labels = append(labels, draw(random).label == '1')
	}
	return labels
})

// auc scores every tool alike, from its list of probabilities or logits.
func auc(predictions string, labels []bool) (float64, error) {
	var values []float64
	for field := range strings.FieldsSeq(predictions) {
		x, err := strconv.ParseFloat(field, 64)
		if err != nil || math.IsNaN(x) {
			return 0, fmt.Errorf("the prediction %q is not a number", field)
		}
		values = append(values, x)
	}
	if len(values) != len(labels) {
		return 0, fmt.Errorf("got %d predictions for %d examples", len(values), len(labels))
	}
	labels = slices.Clone(labels)
	stat.SortWeightedLabeled(values, labels, nil)
	hits, falseAlarms, _ := stat.ROC(nil, values, labels, nil)
	return integrate.Trapezoidal(falseAlarms, hits), nil
}
