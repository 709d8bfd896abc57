package training

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/braid-ml/braid/bench/internal/race"
)

func besideVW(ctx context.Context, b *race.Bench) error {
	train, test := filepath.Join(b.Temp, "train.vw"), filepath.Join(b.Temp, "test.vw")
	defer os.Remove(train)
	err := errors.Join(writeTSV(b), writeClicks(train, vwText, trainSeed, trainRows), writeClicks(test, vwText, testSeed, testRows))
	if err != nil {
		return err
	}
	version, _, err := timed(ctx, b.Python("vw"), "-c", "import vowpalwabbit; print(vowpalwabbit.__version__)")
	if err != nil {
		return err
	}
	b.Version("Vowpal Wabbit", string(version))
	model, predictions := filepath.Join(b.Temp, "model.vw"), filepath.Join(b.Temp, "predictions")
	vw := func(settings string, args ...string) (float64, error) {
		_, seconds, err := timed(ctx, slices.Concat([]string{b.Python("vw"), "-m", "vowpalwabbit", "--quiet", "--hash", "all"}, strings.Fields(settings), args)...)
		return seconds, err
	}
	return contest{"CTR, whole command", "AUC", race.AtLeast(1), race.AtLeast(1)}.run(b, rounds(b),
		entrant{"braid", func() (float64, error) {
			o, err := trainClicks(ctx, b, trainFile(b), "--threads", cores)
			return o.whole, err
		}, func() (float64, error) { return scoreBraid(ctx, b) }},
		entrant{"Vowpal Wabbit", func() (float64, error) {
			return vw("--loss_function logistic -b 24 --ftrl --ftrl_alpha 0.1 --ftrl_beta 1", "-d", train, "-f", model)
		}, func() (float64, error) {
			if _, err := vw("-t", "-d", test, "-i", model, "-p", predictions); err != nil {
				return 0, err
			}
			return scoreFile(predictions)
		}})
}
