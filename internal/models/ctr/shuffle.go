package ctr

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/protocol"
)

// shuffleWords is the memory in which a trainer shuffles: 32 MiB.
const shuffleWords = 4 << 20

// shuffler gives examples back in random order, in bounded memory. Each time its memory fills it
// writes a shuffled run to a temporary file. An epoch is then as many piles as there are runs, and
// each pile takes an equal slice of every run, so it is a fair sample however the data was sorted.
type shuffler struct {
	limit    int // words
	random   *rand.Rand
	examples int64

	pile
	file *os.File // nil while everything fits in memory
	runs []int64  // where each run ends in the file, in words
}

// pile is examples in memory.
type pile struct {
	words  []uint64
	starts []uint32
}

func (p *pile) example(i int) example { return p.words[p.starts[i]:] }

func (p *pile) add(e example) {
	p.starts, p.words = append(p.starts, uint32(len(p.words))), append(p.words, e...)
}

func (p *pile) reset() { p.words, p.starts = p.words[:0], p.starts[:0] }

func (s *shuffler) add(e example) error {
	if len(s.words)+len(e) > s.limit && len(s.words) > 0 {
		if err := s.spill(); err != nil {
			return err
		}
	}
	if s.words == nil {
		s.words = make([]uint64, 0, s.limit+s.limit/8) // untouched pages cost nothing; piles vary a little
	}
	s.pile.add(e)
	s.examples++
	return nil
}

func (s *shuffler) shuffle() {
	s.random.Shuffle(len(s.starts), func(i, j int) { s.starts[i], s.starts[j] = s.starts[j], s.starts[i] })
}

func (s *shuffler) spill() (err error) {
	end := int64(len(s.words))
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "braid-shuffle-"); err != nil {
			return spillError(err)
		}
		// Unlinked, the file goes with the process however that ends.
		if err := os.Remove(s.file.Name()); err != nil {
			return spillError(err)
		}
	} else {
		end += s.runs[len(s.runs)-1]
	}
	s.shuffle()
	var buffer []uint64
	for i := range s.starts {
		e := s.example(i)
		if buffer = append(buffer, e[:e.words()]...); len(buffer) >= 1<<15 || i == len(s.starts)-1 {
			if _, err := s.file.Write(kernel.Bytes(buffer)); err != nil {
				return spillError(err)
			}
			buffer = buffer[:0]
		}
	}
	s.runs = append(s.runs, end)
	s.reset()
	return nil
}

func spillError(err error) error {
	return protocol.Errorf(protocol.ErrInvalid, "shuffle the examples: %w; set TMPDIR to a folder with room for about three times the uncompressed data", err)
}

// finish ends the adding.
func (s *shuffler) finish() error {
	if s.file == nil {
		return nil
	}
	return s.spill()
}

// epoch yields every example once. A pile is valid until the next.
func (s *shuffler) epoch() iter.Seq2[*pile, error] {
	return func(yield func(*pile, error) bool) {
		piles := max(len(s.runs), 1)
		begins := append([]int64{0}, s.runs...)
		cursors := slices.Clone(begins)
		for p := range piles {
			if s.file != nil {
				s.reset()
			}
			for r, end := range s.runs {
				taken, err := s.load(cursors[r], begins[r]+(end-begins[r])*int64(p+1)/int64(piles))
				if err != nil {
					yield(nil, fmt.Errorf("read shuffled examples back: %w", err))
					return
				}
				cursors[r] += taken
			}
			s.shuffle()
			if !yield(&s.pile, nil) {
				return
			}
		}
	}
}

// load adds the whole examples between two words of the file to the pile, and returns their words.
func (s *shuffler) load(from, to int64) (int64, error) {
	first := len(s.words)
	words := slices.Grow(s.words, int(to-from))[:first+int(to-from)]
	if _, err := s.file.ReadAt(kernel.Bytes(words[first:]), 8*from); err != nil {
		return 0, err
	}
	at := first
	for at < len(words) && at+example(words[at:]).words() <= len(words) {
		s.starts = append(s.starts, uint32(at))
		at += example(words[at:]).words()
	}
	s.words = words[:at]
	return int64(at - first), nil
}

func (s *shuffler) close() {
	if s.file != nil {
		s.file.Close()
	}
}
