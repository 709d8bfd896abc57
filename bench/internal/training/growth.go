package training

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/braid-ml/braid/bench/internal/race"
)

// moreData times whole commands on some data and on ten times as much.
func moreData(ctx context.Context, b *race.Bench) error {
	text, err := dictionary(ctx)
	if err != nil {
		return err
	}
	small, large := filepath.Join(b.Temp, "small"), filepath.Join(b.Temp, "large")
	defer os.Remove(large)
	compare := func(work string, train func(data string) (outcome, error)) error {
		perExample := func(name, data string) race.Contender {
			return race.Contender{Name: name, Turn: func() (float64, error) {
				o, err := train(data)
				return o.whole / float64(o.Examples), err
			}}
		}
		times, err := race.Alternate(rounds(b), perExample("braid", large), perExample("A tenth of the data", small))
		if err == nil {
			b.Ratio(work, race.Seconds, times[0], times[1], race.AtMost(1.5))
		}
		return err
	}

	// The small text is every tenth line, so the vocabulary grows as a real one does.
	var tenth []byte
	for i, line := range bytes.SplitAfter(text, []byte("\n")) {
		if i%10 == 0 {
			tenth = append(tenth, line...)
		}
	}
	if err := errors.Join(os.WriteFile(small, tenth, 0o600), os.WriteFile(large, text, 0o600)); err != nil {
		return err
	}
	err = compare("word2vec, a word of 4 M", func(data string) (outcome, error) { return trainBraid(ctx, b, "word2vec", data, "--epochs", "2") })
	if err != nil {
		return err
	}

	if err := errors.Join(writeClicks(small, tsv, trainSeed, 300_000), writeClicks(large, tsv, trainSeed, 3_000_000)); err != nil {
		return err
	}
	return compare("CTR, an example of 3 M", func(data string) (outcome, error) { return trainClicks(ctx, b, data) })
}
