package codec

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// bySorting returns the indexes of the k largest magnitudes, and the earlier of equals.
func bySorting(x []float32, k int) []int32 {
	order := make([]int32, len(x))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(math.Abs(float64(x[b])), math.Abs(float64(x[a]))) })
	return slices.Sorted(slices.Values(order[:k]))
}

func TestTopPicksWhatSortingWould(t *testing.T) {
	c := newCoder()
	rapid.Check(t, func(t *rapid.T) {
		n, percent := rapid.SampledFrom([]int{0, 1, 7, 100, 513, 5000}).Draw(t, "n"), rapid.IntRange(1, 100).Draw(t, "percent")
		x, s := finite(t, n), Spec{Raw, Top, float64(percent) / 100}
		want := bySorting(x, (n*percent+99)/100)
		if got := c.Choose(s, x); !slices.Equal(got, want) {
			t.Fatalf("chose %v, want %v", got, want)
		}
		kept := make([]float32, n)
		for _, i := range want {
			kept[i] = x[i]
		}
		if got := roundTrip(t, c, s, x); !slices.Equal(got, kept) {
			t.Fatalf("decodes to %v, want %v", got, kept)
		}
	})
}

func TestTopSurvivesAMisleadingSample(t *testing.T) {
	const n, k = 1024, 256
	c, x := newCoder(), make([]float32, n)
	for i := range x {
		x[i] = float32(i + 1)
	}
	// The guess is a sampled value. Raising each in turn leaves the sample above nearly all the rest.
	for {
		guess := math.Float32frombits(c.guessBar(x, k))
		if guess > n {
			break
		}
		x[int(guess)-1] += n
	}
	if got, want := c.Choose(Spec{Raw, Top, 0.25}, x), bySorting(x, k); !slices.Equal(got, want) {
		t.Errorf("chose %v, want %v", got, want)
	}
}

func TestAllPicksEverything(t *testing.T) {
	x := slices.Repeat([]float32{0, -1, float32(math.NaN())}, 7)
	if got := newCoder().Choose(Spec{Format: Int8}, x); !slices.Equal(got, bySorting(x, len(x))) {
		t.Errorf("chose %v", got)
	}
}

func TestRandomPicksEvenly(t *testing.T) {
	const n, k, calls = 100, 30, 4000
	c, counts, weights := newCoder(), [n]int{}, make([]float32, n)
	for range calls {
		picked := c.Choose(Spec{Raw, Random, 0.3}, weights)
		if !slices.IsSorted(picked) || len(picked) != k || len(slices.Compact(picked)) != k {
			t.Fatalf("chose %v", picked)
		}
		for _, i := range picked {
			counts[i]++
		}
	}
	// Each count has a mean of 1200 and a deviation of 29.
	if slices.Min(counts[:]) < 1080 || slices.Max(counts[:]) > 1320 {
		t.Errorf("items were chosen %v times", counts)
	}
}

func TestRandomSendsValuesAsTheyAreAndEachCoderOthers(t *testing.T) {
	x := make([]float32, 1000)
	for i := range x {
		x[i] = float32(i + 1)
	}
	s := Spec{Raw, Random, 0.1}
	got, sent := roundTrip(t, new(Coder), s, x), 0
	for i, v := range got {
		if v == x[i] {
			sent++
		} else if v != 0 {
			t.Fatalf("%v decodes to %v", x[i], v)
		}
	}
	if same := slices.Equal(got, roundTrip(t, new(Coder), s, x)); sent != 100 || same {
		t.Errorf("sent %d values, want 100; another Coder chose the same: %v", sent, same)
	}
}
