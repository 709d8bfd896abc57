package dataset

import (
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"
)

const (
	sampleExamples = 1 << 15
	sampleNumbers  = 1 << 20
)

// sample keeps a uniform sample of a stream: the examples whose random keys begin with enough zeros.
type sample struct {
	examples []sampled
	numbers  int
	zeros    int
}

type sampled struct {
	Example
	key uint64
}

func (s *sample) offer(key uint64, positive bool, numbers []Number) {
	if s.rejects(key) {
		return
	}
	s.examples = append(s.examples, sampled{Example{Positive: positive, Numbers: slices.Clone(numbers)}, key})
	s.numbers += len(numbers)
	for len(s.examples) > sampleExamples || s.numbers > sampleNumbers && len(s.examples) > 8 {
		s.zeros++
		s.examples = slices.DeleteFunc(s.examples, func(e sampled) bool {
			if s.rejects(e.key) {
				s.numbers -= len(e.Numbers)
			}
			return s.rejects(e.key)
		})
	}
}

func (s *sample) rejects(key uint64) bool { return key>>(64-s.zeros) != 0 }

// scramble returns the random key of the nth example.
func scramble(n int64) uint64 {
	var b [8]byte
	binary.LittleEndian.PutUint64(b[:], uint64(n))
	return xxh3.Hash(b[:])
}
