package ctr

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/braid-ml/braid/internal/dataset"
	"github.com/braid-ml/braid/internal/models"
	_ "github.com/braid-ml/braid/internal/seeded"
)

func chunkRows(t rapid.TB, s *store, chunk int) (rows []string) {
	if err := s.each(chunk, func(row []byte) error {
		rows = append(rows, string(row))
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return rows
}

func TestChunksHoldEachRowOnceWhateverTheMemory(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	rapid.Check(t, func(t *rapid.T) {
		chunks := rapid.IntRange(1, 9).Draw(t, "chunks")
		small, large := newStore(chunks, rapid.IntRange(1, 200).Draw(t, "limit")), newStore(chunks, 1<<16)
		defer small.close()
		want := rapid.SliceOfN(rapid.StringN(0, 20, 40), 0, 100).Draw(t, "rows")
		for _, row := range want {
			if err := errors.Join(small.add([]byte(row)), large.add([]byte(row))); err != nil {
				t.Fatal(err)
			}
		}
		var got []string
		for chunk := range chunks {
			rows, others := chunkRows(t, small, chunk), chunkRows(t, large, chunk)
			if slices.Sort(rows); !slices.Equal(rows, slices.Sorted(slices.Values(others))) {
				t.Fatalf("chunk %d is %q in one trainer and %q in another", chunk, rows, others)
			}
			got = append(got, rows...)
		}
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Fatalf("got %q, want %q", got, want)
		}
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Fatalf("a killed trainer would leave %v", left)
		}
	})
}

func TestChunksAreFairSamples(t *testing.T) {
	s := newStore(20, 4000)
	defer s.close()
	for i := range 100003 {
		if err := s.add(fmt.Append(nil, "early:", i < 10000, " even:", i%2 == 0)); err != nil {
			t.Fatal(err)
		}
	}
	for chunk := range s.chunks {
		rows := chunkRows(t, s, chunk)
		for kind, want := range map[string]float64{"early:true": 0.1, "even:true": 0.5} {
			if share := float64(strings.Count(strings.Join(rows, ""), kind)) / float64(len(rows)); math.Abs(share-want) > 0.03 {
				t.Errorf("%.3f of chunk %d is %s, want %v", share, chunk, kind, want)
			}
		}
	}
}

func TestSpillNamesTheRemedy(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	s := newStore(1, 1)
	if err := s.add([]byte("row")); err != nil {
		t.Fatal(err)
	}
	if err := s.add([]byte("row")); err == nil || !strings.Contains(err.Error(), "set TMPDIR") {
		t.Errorf("got %v", err)
	}
}

func TestCurvesRiseAndStaySmall(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		number := rapid.OneOf(rapid.Float64(), rapid.Just(0.0), rapid.Float64Range(1e9, 1e9+1))
		values := slices.Sorted(slices.Values(rapid.SliceOfN(number, 1, 300).Draw(t, "values")))
		c := fitCurve(values, rapid.IntRange(0, 100).Draw(t, "buckets"))
		if _, err := json.Marshal(c); err != nil || len(c.Knots) > maxKnots+1 {
			t.Fatalf("%d knots: %v", len(c.Knots), err)
		}
		probes := slices.Concat(values, rapid.SliceOf(number).Draw(t, "probes"), []float64{math.Inf(-1), math.Inf(1)})
		lastBucket, lastScore := 0, -6.0
		for _, x := range slices.Sorted(slices.Values(probes)) {
			bucket, score := c.at(x)
			if bucket < lastBucket || !(score >= lastScore-1e-9 && score < 6) {
				t.Fatalf("%v has bucket %d and score %v, after %d and %v", x, bucket, score, lastBucket, lastScore)
			}
			lastBucket, lastScore = bucket, score
		}
	})
}

func TestLogitAndGradientsMatchTheFormula(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var p pile
	p.add(example{header(true, 2, 1), 7, 0, 9, valueWord(-1.5)})
	var b batch
	b.fill(p.examples())
	m := machine{spec: &spec{Dim: 2, Offset: -1, Pairing: 0.5}}
	m.resize(len(b.ids))
	for _, values := range [][]float32{m.weights, m.factors} {
		for i := range values {
			values[i] = r.Float32()*2 - 1
		}
	}
	formula := func() float64 {
		x, logit := []float32{1, 1, 1, -1.5}, float32(m.Offset)
		for i := range x {
			logit += m.weights[i] * x[i]
			for j := 1; j < i; j++ {
				logit += 0.5 * (m.factors[2*i]*m.factors[2*j] + m.factors[2*i+1]*m.factors[2*j+1]) * x[i] * x[j]
			}
		}
		return logLoss(sigmoid(float64(logit)), true)
	}
	if got := m.gradients(&b, 1); math.Abs(got-formula()) > 1e-5 {
		t.Errorf("the loss is %v, want %v", got, formula())
	}
	check := func(values, grads []float32, decay float32) {
		for i, v := range values {
			values[i] = v + 0.01
			above := formula()
			values[i] = v - 0.01
			want := (above-formula())/0.02 + float64(decay*v)
			if values[i] = v; math.Abs(float64(grads[i])-want) > 1e-4 {
				t.Errorf("gradient %d is %v, want %v", i, grads[i], want)
			}
		}
	}
	check(m.weights, m.weightGrads, 0)
	check(m.factors[2:], m.factorGrads[2:], factorDecay*0.5)
}

func TestAUCCountsPairs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		logits := rapid.SliceOfN(rapid.IntRange(-5, 5), 1, 20)
		positives, negatives := logits.Draw(t, "positives"), logits.Draw(t, "negatives")
		var m metrics
		var wins float64
		for _, p := range positives {
			m.add(float64(p)/100, true)
			for _, n := range negatives {
				wins += float64(min(max(p-n, -1), 1)+1) / 2
			}
		}
		for _, n := range negatives {
			m.add(float64(n)/100, false)
		}
		if want := wins / float64(len(positives)*len(negatives)); math.Abs(m.auc()-want) > 1e-12 {
			t.Fatalf("got %v, want %v", m.auc(), want)
		}
	})
}

func TestDamagedSpecIsRefused(t *testing.T) {
	const whole = `{"version":1,"schema":{"format":"LIBSVM","positive":"1"},"size":1,"features":{"scale":1,"curves":{"3":{"knots":[1],"scores":[0],"buckets":[0]}}}}`
	if _, err := decodeSpec([]byte(whole)); err != nil {
		t.Fatal(err)
	}
	for _, change := range [][2]string{{`"version":1`, `"version":2`}, {"LIBSVM", "CSV or TSV"}, {`"knots":[1]`, `"knots":[]`}, {"}}}}", ""}} {
		if _, err := decodeSpec([]byte(strings.Replace(whole, change[0], change[1], 1))); err == nil {
			t.Errorf("a spec with %q was read", change[1])
		}
	}
}

func TestBatchScaleMultipliesBatchesAndKeepsTheExchanges(t *testing.T) {
	s, run := &spec{Size: 64}, models.Run{Parts: 1, Threads: 1, Epochs: 1}
	for scale, want := range map[float64]int{0: 1000, 0.5: 500, 4: 4000} {
		c := Config{BatchScale: scale}
		if got := s.batchSize(c, 1e6, 1); got != want {
			t.Errorf("at scale %v a batch has %d examples, want %d", scale, got, want)
		}
		if got := s.localDefaults(c, 1e6, run).Steps; got != 2e6/want/exchanges {
			t.Errorf("at scale %v an exchange comes every %d steps", scale, got)
		}
	}
}

func TestEncoderRemembersOnlyWhatItWouldCompute(t *testing.T) {
	f := &features{Scale: 1, Curves: map[uint64]*curve{0: fitCurve([]float64{0, 1, 2, 50}, 3), 1: fitCurve([]float64{-9, 3, 7}, 3)}}
	used, random := encoder{features: f}, rand.New(rand.NewPCG(1, 2))
	for i := range 3000 {
		e := &dataset.Example{Numbers: []dataset.Number{{ID: uint64(i % 3), Value: float64(random.IntN(1+i)) / 16}}}
		if got, want := used.encode(e), (&encoder{features: f}).encode(e); !slices.Equal(got, want) {
			t.Fatalf("%v gave %x, want %x", e.Numbers, got, want)
		}
	}
}
