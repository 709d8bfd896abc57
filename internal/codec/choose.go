package codec

import (
	"math"
	"math/bits"
	"math/rand/v2"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/protocol"
)

// Choose returns the ascending indexes of the Share of the items, rounded up, that s picks.
// Under Top those are the weights of largest magnitude: NaN first, and the earlier of equals.
// The slice is the Coder's, until its next Choose, AppendSeeded or Read.
func (c *Coder) Choose(s Spec, weights []float32) []int32 {
	n := len(weights)
	switch s.Pick {
	case Top:
		return c.heaviest(weights, s.count(n), 0)
	case Random:
		return c.draw(c.seed(), s.count(n), n)
	}
	c.indexes = extend(c.indexes[:0], n)
	return kernel.Reaching(c.indexes, weights, 0)
}

// heaviest returns the indexes of the k largest magnitudes, less any below floor, in linear time.
// One quick pass drops most of x, and the exact choice is made among the rest.
func (c *Coder) heaviest(x []float32, k int, floor uint32) []int32 {
	c.indexes = extend(c.indexes[:0], len(x))
	bar := max(c.guessBar(x, k), floor)
	found := kernel.Reaching(c.indexes, x, bar)
	if len(found) < k && bar > floor {
		found = kernel.Reaching(c.indexes, x, floor)
	}
	if len(found) <= k {
		return found
	}
	keys := extend(c.keys[:0], len(found))
	for i, index := range found {
		keys[i] = kernel.Magnitude(x[index])
	}
	c.keys = keys
	bar, ties := kthLargest(keys, k)
	kept := 0
	for _, index := range found {
		key := kernel.Magnitude(x[index])
		if key == bar && ties > 0 {
			key++
			ties--
		}
		found[kept] = index
		if key > bar {
			kept++
		}
	}
	return found[:kept]
}

// guessBar returns a magnitude that, going by a sample, a little over k values of x reach.
func (c *Coder) guessBar(x []float32, k int) uint32 {
	const minSamples, maxSamples, minStride = 32, 2048, 16
	samples := min(len(x)/minStride, maxSamples)
	if samples < minSamples {
		return 0
	}
	expected := float64(k) * float64(samples) / float64(len(x))
	rank := int(expected+3*math.Sqrt(expected)) + 2
	if rank >= samples {
		return 0
	}
	// Each sample's place within its stride varies, lest all fall in one column of a matrix.
	var places rand.PCG
	c.keys = extend(c.keys[:0], samples)
	for i := range c.keys {
		place := (uint64(i)<<16 | places.Uint64()>>48) * uint64(len(x)/samples) >> 16
		c.keys[i] = kernel.Magnitude(x[place])
	}
	bar, _ := kthLargest(c.keys, rank)
	return bar
}

// kthLargest returns the k-th largest of keys, and how many of the k largest equal it.
// It finds a byte at a time, from the exponent down, and overwrites keys.
func kthLargest(keys []uint32, k int) (key uint32, ties int) {
	for _, shift := range [...]uint8{23, 15, 7, 0} {
		var counts [256]int32
		for _, key := range keys {
			counts[byte(key>>(shift&31))]++
		}
		digit := byte(255)
		for ; int(counts[digit]) < k; digit-- {
			k -= int(counts[digit])
		}
		kept := 0
		for _, key := range keys {
			keys[kept] = key
			if byte(key>>(shift&31)) == digit {
				kept++
			}
		}
		if keys = keys[:kept]; kept == 1 {
			break
		}
	}
	return keys[0], k
}

// seed returns a new seed for draw or dither. Coders start apart, so that trainers pick different values.
func (c *Coder) seed() uint64 {
	if c.seeds == (rand.PCG{}) {
		c.seeds.Seed(protocol.Unique(), protocol.Unique())
	}
	return c.seeds.Uint64()
}

// draw returns k ascending indexes below n, by Floyd's sampling. Writer and reader must agree on
// them, so it relies on PCG's fixed output alone, and not on how rand.Rand narrows it.
func (c *Coder) draw(seed uint64, k, n int) []int32 {
	var source rand.PCG
	source.Seed(seed, seed)
	taken := extend(c.taken[:0], (n+63)/64)
	clear(taken)
	for last := uint64(n - k); last < uint64(n); last++ {
		i, _ := bits.Mul64(source.Uint64(), last+1)
		if taken[i/64]>>(i%64)&1 != 0 {
			i = last
		}
		taken[i/64] |= 1 << (i % 64)
	}
	indexes := extend(c.indexes[:0], k)[:0]
	for i, word := range taken {
		for ; word != 0; word &= word - 1 {
			indexes = append(indexes, int32(64*i+bits.TrailingZeros64(word)))
		}
	}
	c.taken, c.indexes = taken, indexes
	return indexes
}
