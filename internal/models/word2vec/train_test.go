package word2vec

import (
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/models"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestPairFollowsTheGradient(t *testing.T) {
	start := [][]float32{{0.5, -0.3}, {0.2, 0.9}, {0.7, 0.1}, {-0.4, 0.6}} // a vector, its target, two negatives
	loss := func(rows [][]float32) (sum float64) {
		for i, sign := range []float64{1, -1, -1} {
			sum += math.Log1p(math.Exp(-sign * float64(kernel.Dot(rows[0], rows[i+1]))))
		}
		return sum
	}
	clone := func() (rows [][]float32) {
		for _, row := range start {
			rows = append(rows, slices.Clone(row))
		}
		return rows
	}
	trained := clone()
	if got := trainPair(trained[0], trained[1:], make([]float32, 3), 1); math.Abs(float64(got)-loss(start)) > 0.02 {
		t.Errorf("loss %v, want %v", got, loss(start))
	}
	for i := range start {
		for k := range start[i] {
			nudged := clone()
			nudged[i][k] += 1e-3
			want := (loss(start) - loss(nudged)) / 1e-3
			if got := float64(trained[i][k] - start[i][k]); math.Abs(got-want) > 0.01 {
				t.Errorf("row %d moved by %v in dimension %d, want %v", i, got, k, want)
			}
		}
	}
}

func TestWindowStaysOnItsLine(t *testing.T) {
	b := block{text: []int32{0, 1, lineEnd, 2, 3, 4, 5, 6}}
	for _, c := range [][4]int{{0, 5, 0, 1}, {3, 2, 3, 5}, {5, 1, 4, 6}, {7, 9, 3, 7}} {
		if first, last := b.window(c[0], c[1]); first != c[2] || last != c[3] {
			t.Errorf("window(%d, %d) = %d, %d; want %d, %d", c[0], c[1], first, last, c[2], c[3])
		}
	}
}

func TestDampingFollowsRecentBlocks(t *testing.T) {
	v := &vocabulary{Words: []string{"common", "rare", "topical"}, Counts: []int64{1e9, 5, 5}}
	p := newPlan(Config{Window: 5, Negatives: 5}, v, models.Run{Parts: 4, Threads: 1, Epochs: 1})
	d := damper{plan: p, recent: make([]recency, 3)}
	weigh := func(text ...int32) []float32 {
		return d.weigh(&block{ids: []uint64{0, 1, 2}, inText: 3, text: text}, 0.05, 8)
	}
	for range 10 {
		weigh(2, 2, 2, 2)
	}
	if got, want := weigh(0, 1, 2), []float32{1. / 8, 1, 1. / 8}; !slices.Equal(got, want) {
		t.Errorf("with 8 blocks in flight, got %v, want %v", got, want)
	}
	for range 100 {
		weigh(0)
	}
	if got := weigh(2)[2]; got != 1 {
		t.Errorf("after its topic has passed, a word's factor is %v, want 1", got)
	}
}

func TestOnlyManyGeoTrainersTakeTurnsToFlush(t *testing.T) {
	turn := func(run models.Run) float64 {
		run.Threads, run.Epochs = 1, 1
		return newPlan(Config{}, &vocabulary{Words: []string{"a"}, Counts: []int64{1e9}}, run).flushTurn(run)
	}
	for part, last := 0, 0.0; part < 16; part++ {
		at := turn(models.Run{Mode: communicator.Geo{}, Part: part, Parts: 16})
		if at <= last || at >= 1 {
			t.Errorf("part %d flushes at %v, after one at %v", part, at, last)
		}
		last = at
	}
	for _, run := range []models.Run{
		{Mode: communicator.Geo{}, Parts: 4}, {Mode: communicator.Async{}, Parts: 16},
		{Mode: communicator.Geo{}, Parts: 16, Compression: &communicator.Compression{}},
	} {
		if at := turn(run); at <= 1 {
			t.Errorf("%+v flushes at %v", run, at)
		}
	}
}

// Without damping, these runs blow up.
func TestManyWorkersOnFewWordsStayBounded(t *testing.T) {
	for name, topics := range map[string]int{"ten words": 1, "ten words at a time": 20} {
		t.Run(name, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(1, 2))
			var text strings.Builder
			const lines = 5000
			for line := range lines {
				half := 5 * rng.IntN(2)
				for range 10 {
					fmt.Fprintf(&text, "w%c%c ", 'a'+line*topics/lines, 'a'+half+rng.IntN(5))
				}
				text.WriteString("\n")
			}
			m := New(Config{Data: []string{writeFiles(t, map[string]string{"text": text.String()})}, Dim: 16, Window: 3, Negatives: 5, MinCount: 1, Rate: 0.1})
			t.Setenv("BRAID_SEEDS", "")
			quiet := slog.New(slog.DiscardHandler)
			comm, err := communicator.New(communicator.Config{Logger: quiet})
			if err == nil {
				err = comm.Start(t.Context())
			}
			if err != nil {
				t.Fatal(err)
			}
			defer func() {
				if err := comm.Stop(t.Context()); err != nil {
					t.Error(err)
				}
			}()
			run := models.Run{Comm: comm, Parts: 1, Threads: 8, Epochs: 1, Log: quiet, Progress: func(int64, int64, float64) {}}
			feed, err := models.Open(t.Context(), m, &run)
			if err != nil {
				t.Fatal(err)
			}
			words, err := m.Train(t.Context(), run, feed)
			if err != nil || words != 10*lines {
				t.Fatalf("trained on %d words, want %d: %v", words, 10*lines, err)
			}
			var largest float32
			if err := m.vectors.Range(t.Context(), func(_ uint64, row []float32) bool {
				largest = max(largest, kernel.MaxAbs(row))
				return true
			}); err != nil {
				t.Fatal(err)
			}
			if t.Logf("largest value %v", largest); !(largest > 0.2 && largest < 6) {
				t.Errorf("the largest value is %v, want a trained one, near 1", largest)
			}
		})
	}
}

func TestNegativesFollowTheirCounts(t *testing.T) {
	v := &vocabulary{Words: strings.Fields("a b c d e"), Counts: []int64{10000, 81, 16, 1, 1}}
	p := newPlan(Config{}, v, models.Run{Parts: 1, Threads: 1, Epochs: 1})
	const draws = 103_700
	got, rng := make([]float64, len(v.Words)), rand.New(rand.NewPCG(1, 2))
	for range draws {
		got[p.negative(rng)]++
	}
	for i, want := range []float64{100_000, 2700, 800, 100, 100} {
		if math.Abs(got[i]-want) > 4*math.Sqrt(want) {
			t.Errorf("%q came %v times, want about %v", v.Words[i], got[i], want)
		}
	}
}
