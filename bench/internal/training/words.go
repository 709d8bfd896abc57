package training

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"github.com/klauspost/cpuid/v2"

	"github.com/braid-ml/braid/bench/internal/race"
	"github.com/braid-ml/braid/bench/internal/wordsim"
)

const dataSets = "../shared/data"

func dictionary(ctx context.Context) ([]byte, error) {
	text, err := wordsim.Corpus(ctx, dataSets)
	if err == nil {
		_, err = os.Stat(wordsim.Ratings(dataSets))
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", race.ErrSkip, err)
	}
	return text, nil
}

func corpusFile(b *race.Bench) string { return filepath.Join(b.Temp, "corpus.txt") }

func scoreWords(dir, vectors string) func() (float64, error) {
	return func() (float64, error) {
		score, _, err := wordsim.Score(wordsim.Ratings(dataSets), filepath.Join(dir, vectors))
		return score, err
	}
}

// cores is the threads that a whole command gets.
var cores = strconv.Itoa(runtime.NumCPU())

func besideGensim(ctx context.Context, b *race.Bench) error {
	text, err := dictionary(ctx)
	if err == nil {
		err = os.WriteFile(corpusFile(b), text, 0o600)
	}
	if err != nil {
		return err
	}
	// Either side's score varies by 2% between runs, so one within 3% counts as equal.
	return contest{"word2vec, whole command", "WordSim-353", race.AtLeast(1.5), race.AtLeast(0.97)}.run(b, rounds(b),
		entrant{"braid", func() (float64, error) {
			o, err := trainBraid(ctx, b, "word2vec", corpusFile(b), "--threads", cores)
			return o.whole, err
		}, scoreWords(modelFolder(b), "vectors.txt")},
		entrant{"gensim", func() (float64, error) {
			version, seconds, err := timed(ctx, append(blasSettings(),
				"/usr/bin/python3", "bench/python/gensim_words.py", corpusFile(b), filepath.Join(b.Temp, "gensim.txt"), cores)...)
			b.Version("gensim", string(version))
			return seconds, err
		}, scoreWords(b.Temp, "gensim.txt")})
}

// blasSettings names OpenBLAS's kernels. It takes a CPU that is newer than itself for one of 2004, which costs gensim a third.
func blasSettings() []string {
	settings := []string{"env", "OPENBLAS_NUM_THREADS=1"}
	if cpuid.CPU.Supports(cpuid.AVX2, cpuid.FMA3) {
		settings = append(settings, "OPENBLAS_CORETYPE=Haswell")
	}
	return settings
}
