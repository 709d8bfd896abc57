package ctr

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/braid-ml/braid/internal/dataset"
)

// features turns numbers of any scale into features of about unit size.
type features struct {
	Curves map[uint64]*curve  `json:"curves,omitempty"` // numeric columns, and LIBSVM ids that act like them
	Scales map[uint64]float64 `json:"scales,omitempty"` // the usual size of other ids, if it is not Scale
	Scale  float64            `json:"scale"`

	Contrasts []contrast `json:"contrasts,omitempty"`
}

const (
	denseShare = 10      // a LIBSVM id acts like a column if one example in so many has it
	maxScales  = 1 << 16 // keeps the spec small

	// Each bucket must be paid for by so many examples of the rarer label, or its noise outweighs what it adds.
	examplesPerBucket = 25
)

func fitFeatures(summary *dataset.Summary) features {
	values := map[uint64][]float64{}
	for _, e := range summary.Sample {
		for _, n := range e.Numbers {
			if !math.IsInf(n.Value, 0) {
				values[n.ID] = append(values[n.ID], n.Value)
			}
		}
	}
	var dense, sparse []uint64
	var sizes []float64
	for _, id := range slices.Sorted(maps.Keys(values)) {
		v := values[id]
		slices.Sort(v)
		if summary.Schema.Format == dataset.Table || v[0] != v[len(v)-1] && denseShare*len(v) >= len(summary.Sample) {
			dense = append(dense, id)
		} else {
			sparse = append(sparse, id)
		}
		sizes = append(sizes, usualSize(v))
	}

	f := features{Curves: map[uint64]*curve{}, Scales: map[uint64]float64{}, Scale: 1}
	rarer := min(summary.Positives, summary.Examples-summary.Positives)
	for _, id := range dense {
		f.Curves[id] = fitCurve(values[id], int(rarer/int64(examplesPerBucket*len(dense))))
	}
	f.fitContrasts(dense, summary.Sample)
	if len(sizes) > 0 {
		f.Scale = usualSize(sizes)
	}
	slices.SortStableFunc(sparse, func(a, b uint64) int { return cmp.Compare(len(values[b]), len(values[a])) })
	for _, id := range sparse {
		if size := usualSize(values[id]); size != f.Scale && len(f.Scales) < maxScales {
			f.Scales[id] = size
		}
	}
	return f
}

// usualSize returns the median magnitude, or 1 in place of 0.
func usualSize(values []float64) float64 {
	sizes := make([]float64, len(values))
	for i, v := range values {
		sizes[i] = math.Abs(v)
	}
	slices.Sort(sizes)
	return cmp.Or(sizes[len(sizes)/2], 1)
}

// encoder packs examples. It is not safe for concurrent use.
type encoder struct {
	*features
	words, pairs []uint64
	scores       map[uint64]float64 // of the current example, if there are contrasts
	recent       [1 << recentBits]encoded
}

// encoded is what a curve made of a number. Counts and prices repeat, and the search takes longer than remembering.
type encoded struct {
	number        dataset.Number
	bucket, score uint64
}

const recentBits = 12

// encode returns an example that is valid until the next call.
func (c *encoder) encode(e *dataset.Example) example {
	words, pairs := append(append(c.words[:0], 0), e.Categories...), c.pairs[:0]
	for _, n := range e.Numbers {
		known := &c.recent[(n.ID^math.Float64bits(n.Value)>>32)*0x9e37_79b9_7f4a_7c15>>(64-recentBits)]
		if known.number == n && known.bucket != 0 {
			words, pairs = append(words, known.bucket), append(pairs, n.ID, known.score)
		} else if curve := c.Curves[n.ID]; curve != nil {
			bucket, score := curve.at(n.Value)
			*known = encoded{n, bucketID(n.ID, bucket), valueWord(score)}
			words, pairs = append(words, known.bucket), append(pairs, n.ID, known.score)
		} else if x := n.Value / cmp.Or(c.Scales[n.ID], c.Scale); x == 1 {
			words = append(words, n.ID)
		} else {
			pairs = append(pairs, n.ID, valueWord(squash(x)))
		}
	}
	if len(c.Contrasts) > 0 {
		pairs = c.appendContrasts(pairs)
	}
	words[0] = header(e.Positive, len(words)-1, len(pairs)/2)
	words = append(words, pairs...)
	c.words, c.pairs = words, pairs
	return words
}

// squash leaves usual values alone, and keeps an outlier from swamping its example.
func squash(x float64) float64 {
	if size := math.Abs(x); size > 2 {
		return math.Copysign(min(2+math.Log(size-1), 8), x)
	}
	return x
}

// Saved models depend on these ids. LIBSVM may use any id, so they lie where no file's ids are likely to.
const biasID = 0xb1a5_9e37_79b9_7f4a

func bucketID(id uint64, bucket int) uint64 {
	return (id^0x6275_636b_6574_7321)*0x9e37_79b9_7f4a_7c15 + uint64(bucket)
}

func contrastID(id uint64) uint64 { return bucketID(id, -1) }
