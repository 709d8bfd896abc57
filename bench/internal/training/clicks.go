package training

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/rand/v2"
	"strconv"
)

const numbers, categories = 13, 26

// distinct is about how many values each category has in the 45 million rows of Criteo's Display Advertising Challenge.
var distinct = [categories]float64{
	1500, 580, 1e7, 2.2e6, 300, 24, 12500, 630, 3, 93000, 5700, 8.4e6, 3200, 27, 15000, 5.5e6, 10, 5700, 2200, 4, 7e6, 18, 15, 290000, 100, 140000,
}

// click is a generated row of Criteo's shape: counts with heavy tails, and ids whose frequencies follow Zipf's law.
type click struct {
	label  byte // '0' or '1'
	counts [numbers]int
	ids    [categories]uint32
}

// An empty cell is a count of -1 or an id of 0.
const noCount, noID = -1, 0

// draw plants the signal: every id has a weight, every count a trend and a wave, and the label follows their sum.
func draw(random *rand.Rand) (c click) {
	logit := -1.3
	for i := range c.counts {
		if c.counts[i] = noCount; random.IntN(8) < i%4 {
			continue
		}
		z := random.NormFloat64()
		c.counts[i] = int(math.Exp(float64(1+i%5) + 1.2*z))
		logit += 0.25*weight(mix(uint64(i)))*z + 0.1*math.Sin(2*z+float64(i))
	}
	for i := range c.ids {
		if i%5 == 3 && random.IntN(4) == 0 {
			continue
		}
		const tail = 0.1 // Zipf's exponent, less 1
		rank := math.Pow(1-random.Float64()*(1-lightest[i]), -1/tail)
		hash := mix(uint64(i+1)<<32 | uint64(rank))
		c.ids[i] = uint32(hash) | 1
		logit += 0.4 * weight(hash)
	}
	if c.label = '0'; random.Float64()*(1+math.Exp(-logit)) < 1 {
		c.label = '1'
	}
	return c
}

// lightest is where the distribution of each category's ranks ends.
var lightest = func() (ends [categories]float64) {
	for i, n := range distinct {
		ends[i] = math.Pow(n+1, -0.1)
	}
	return ends
}()

func mix(x uint64) uint64 { return rand.NewPCG(x, x).Uint64() }

// weight is even between -1 and 1.
func weight(hash uint64) float64 { return float64(int32(hash>>32)) / (1 << 31) }

// A format appends a row, as one tool reads it.
type format func(line []byte, c *click) []byte

const trainSeed, testSeed = 1, 2

func clickSource(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

// writeClicks writes the first rows that a seed gives.
func writeClicks(path string, f format, seed uint64, rows int) error {
	random := clickSource(seed)
	return writeLines(path, rows, func(line []byte, _ int) []byte { return f(line, new(draw(random))) })
}

// tsv is Criteo's own format, which braid reads as it is.
func tsv(line []byte, c *click) []byte {
	line = append(line, c.label)
	for _, n := range c.counts {
		if line = append(line, '\t'); n != noCount {
			line = strconv.AppendInt(line, int64(n), 10)
		}
	}
	for _, id := range c.ids {
		if line = append(line, '\t'); id != noID {
			line = appendID(line, id)
		}
	}
	return line
}

func appendID(line []byte, id uint32) []byte {
	return hex.AppendEncode(line, binary.BigEndian.AppendUint32(make([]byte, 0, 4), id))
}

// bucket is the usual one for Criteo's counts. braid finds its own, while the peers' files come with these worked out.
func bucket(count int) int {
	if count <= 2 {
		return count + 1
	}
	return 3 + int(math.Pow(math.Log(float64(count)), 2))
}

// vwText gives a count as its bucket. The ids differ between columns, so they need no prefix.
func vwText(line []byte, c *click) []byte {
	if c.label == '0' {
		line = append(line, '-')
	}
	line = append(line, "1 |"...)
	for i, n := range c.counts {
		if n != noCount {
			line = strconv.AppendInt(append(line, ' ', byte('a'+i)), int64(bucket(n)), 10)
		}
	}
	for _, id := range c.ids {
		if id != noID {
			line = appendID(append(line, ' '), id)
		}
	}
	return line
}
