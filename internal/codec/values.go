package codec

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/braid-ml/braid/internal/kernel"
)

var packings = [...]*kernel.Packing{FP16: kernel.FP16, BF16: kernel.BF16, Int8: kernel.Int8, Int4: kernel.Int4, OneBit: kernel.Signs}

var (
	errShort  = invalid("compressed payload is cut short")
	errNumber = invalid("compressed payload holds a number that is cut short or too large")
)

// valuesSize returns the bytes that n values take, with a scale for each group.
func valuesSize(f Format, n, group int) int {
	if f == Raw {
		return 4 * n
	}
	if f.dithers() {
		return ditheredSize(f, n, group)
	}
	return packings[f].Size(n, group)
}

// appendValues uses the seed only to dither.
func appendValues(dst []byte, f Format, x []float32, group int, seed uint64) []byte {
	if f == Raw {
		return append(dst, kernel.Bytes(x)...)
	}
	start := len(dst)
	dst = extend(dst, valuesSize(f, len(x), group))
	if f.dithers() {
		dither(dst[start:], f, x, group, seed)
	} else {
		packings[f].Pack(dst[start:], x, group)
	}
	return dst
}

func readValues(src []byte, f Format, dst []float32, group int) (rest []byte, err error) {
	if !f.known() {
		return nil, Spec{Format: f}.Check()
	}
	size := valuesSize(f, len(dst), group)
	if len(src) < size {
		return nil, errShort
	}
	switch {
	case f == Raw:
		copy(kernel.Bytes(dst), src)
	case f.dithers():
		undither(dst, f, src[:size], group)
	default:
		packings[f].Unpack(dst, src[:size], group)
	}
	return src[size:], nil
}

// extend lengthens s by n elements, which may hold anything.
func extend[T any](s []T, n int) []T { return slices.Grow(s, n)[:len(s)+n] }

func readNumber(src []byte) (v uint64, rest []byte, err error) {
	v, size := binary.Uvarint(src)
	if size <= 0 {
		return 0, nil, errNumber
	}
	return v, src[size:], nil
}

// expect reads a number that the reader knows already.
func expect(src []byte, want int, what string) (rest []byte, err error) {
	got, rest, err := readNumber(src)
	if err == nil && got != uint64(want) {
		return nil, invalid("compressed payload has %d %s, want %d", got, what, want)
	}
	return rest, err
}

func numberSize(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }
