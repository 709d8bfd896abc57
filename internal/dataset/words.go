package dataset

import (
	"encoding/binary"
	"math/bits"
)

// These look at eight bytes at once. A loop over a cell's bytes mispredicts its end, which was most
// of the cost of a row.
const (
	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte
	lowBits  = 0x7f * eachByte
)

// word returns the first eight bytes of text, with filler past its end.
func word(text []byte, filler byte) uint64 {
	if len(text) >= 8 {
		return binary.LittleEndian.Uint64(text)
	}
	w := uint64(filler) * eachByte
	for i := len(text) - 1; i >= 0; i-- {
		w = w<<8 | uint64(text[i])
	}
	return w
}

// atLeast sets the high bit of each byte that is floor or more, for a floor from 1 to 128.
func atLeast(w uint64, floor byte) uint64 {
	return (w&lowBits + uint64(0x80-floor)*eachByte | w) & highBits
}

// leadingDigits returns the number that a word's first n bytes spell.
func leadingDigits(w uint64) (value uint64, n int) {
	w ^= '0' * eachByte
	n = bits.TrailingZeros64(atLeast(w, 10)) / 8
	w <<= uint(64 - 8*n)
	w = (w*10 + w>>8) & 0x00ff00ff00ff00ff
	w = (w*100 + w>>16) & 0x0000ffff0000ffff
	return (w*10000 + w>>32) & 0xffffffff, n
}

// lowerASCII reports whether text, of four bytes or more, is ASCII with no capital.
func lowerASCII(text []byte) bool {
	n := len(text)
	var last uint64
	if n >= 8 {
		last = binary.LittleEndian.Uint64(text[n-8:])
	} else {
		last = uint64(binary.LittleEndian.Uint32(text))<<32 | uint64(binary.LittleEndian.Uint32(text[n-4:]))
	}
	for w := last; ; text = text[8:] {
		if atLeast(w, 'A')&^atLeast(w, 'Z'+1)|w&highBits != 0 {
			return false
		} else if len(text) <= 8 {
			return true
		}
		w = binary.LittleEndian.Uint64(text)
	}
}
