package ctr

import (
	"math"
	"unsafe"
)

// example is an encoded example at the start of a slice of words: a header, the ids of the
// features whose value is 1, and then an id and a value for each of the others.
type example []uint64

func header(positive bool, units, pairs int) uint64 {
	word := uint64(units)<<32 | uint64(pairs)<<1
	if positive {
		word |= 1
	}
	return word
}

func (e example) positive() bool { return e[0]&1 == 1 }

func (e example) words() int { return 1 + int(e[0]>>32) + int(uint32(e[0])&^1) }

func (e example) units() []uint64 { return e[1 : 1+e[0]>>32] }

func (e example) pairs() []uint64 { return e[1+e[0]>>32 : e.words()] }

// appendLines appends the addresses of the example's first cache lines. The CPU follows a longer one by itself.
func (e example) appendLines(lines []unsafe.Pointer) []unsafe.Pointer {
	for i := 0; i < min(e.words(), 128); i += 8 {
		lines = append(lines, unsafe.Pointer(&e[i]))
	}
	return lines
}

func valueWord(value float64) uint64 { return uint64(math.Float32bits(float32(value))) }

func wordValue(word uint64) float32 { return math.Float32frombits(uint32(word)) }

// pile is examples in memory.
type pile struct {
	words []uint64
	list  []example
}

func (p *pile) add(e example) { p.words = append(p.words, e...) }

func (p *pile) reset() { p.words = p.words[:0] }

// examples lists them in a slice that is valid until the pile changes.
func (p *pile) examples() []example {
	p.list = p.list[:0]
	for rest := example(p.words); len(rest) > 0; rest = rest[rest.words():] {
		p.list = append(p.list, rest)
	}
	return p.list
}
