package codec

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// Ids are a varint of their number<<layoutBits + layout, and then:
const (
	asGaps   = iota // for each, how many ids it skips, as a varint
	asBitmap        // the first as a varint, then a bit for each id from the first to the last
	asWords         // 8 bytes each

	layoutBits = 2
)

var errOrder = invalid("compressed payload holds ids that are out of order or out of range")

// ascending is a row's id, or an index into a vector.
type ascending interface{ int32 | uint64 }

// AppendIDs writes ids, which must be ascending and distinct. They take at most 8 bytes each after
// a header of up to 10, about 1 where they are under 128 apart, and down to a bit where closer than 8.
func AppendIDs(dst []byte, ids []uint64) []byte { return appendAscending(dst, ids) }

// ReadIDs appends to dst[:0] what AppendIDs wrote. It refuses more than limit ids before it allocates.
func ReadIDs(src []byte, dst []uint64, limit int) (ids []uint64, rest []byte, err error) {
	return readAscending(src, dst, limit, math.MaxUint64)
}

// indexesBound returns the most bytes that up to k indexes below n take.
// A gap takes a byte, and at most one more for each 128 that it skips.
func indexesBound(k, n int) int {
	return numberSize(k<<layoutBits) + min(k, n/8+2) + min(n/128, k*(numberSize(n)-1))
}

func appendAscending[T ascending](dst []byte, ids []T) []byte {
	header := uint64(len(ids)) << layoutBits
	if len(ids) > 0 && uint64(ids[len(ids)-1]-ids[0])/8+2 <= uint64(len(ids)) {
		return appendBitmap(binary.AppendUvarint(dst, header+asBitmap), ids)
	}
	dst = binary.AppendUvarint(dst, header+asGaps)
	start, next := len(dst), uint64(0)
	for _, id := range ids {
		dst = binary.AppendUvarint(dst, uint64(id)-next)
		next = uint64(id) + 1
	}
	if len(dst)-start > 8*len(ids) {
		dst = binary.AppendUvarint(dst[:start-numberSize(int(header))], header+asWords)
		for _, id := range ids {
			dst = binary.LittleEndian.AppendUint64(dst, uint64(id))
		}
	}
	return dst
}

func appendBitmap[T ascending](dst []byte, ids []T) []byte {
	first := ids[0]
	dst = binary.AppendUvarint(dst, uint64(first))
	start := len(dst)
	dst = extend(dst, int((ids[len(ids)-1]-first)/8)+1)
	bitmap := dst[start:]
	clear(bitmap)
	for _, id := range ids {
		bit := uint64(id - first)
		bitmap[bit/8] |= 1 << (bit % 8)
	}
	return dst
}

// readAscending reads up to limit ids, none of them above top.
func readAscending[T ascending](src []byte, dst []T, limit int, top uint64) (ids []T, rest []byte, err error) {
	header, src, err := readNumber(src)
	n := header >> layoutBits
	switch {
	case err != nil:
		return nil, nil, err
	case n > uint64(max(limit, 0)):
		return nil, nil, invalid("compressed payload has %d ids, want at most %d", n, limit)
	case n > 8*uint64(len(src)):
		return nil, nil, errShort
	}
	ids = extend(dst[:0], int(n))
	switch layout := header & (1<<layoutBits - 1); layout {
	case asGaps:
		rest, err = readGaps(src, ids, top)
	case asBitmap:
		rest, err = readBitmap(src, ids, top)
	case asWords:
		rest, err = readWords(src, ids, top)
	default:
		err = invalid("compressed payload has ids in unknown layout %d; run one version of braid everywhere", layout)
	}
	if err != nil {
		return nil, nil, err
	}
	return ids, rest, nil
}

func readGaps[T ascending](src []byte, ids []T, top uint64) (rest []byte, err error) {
	var id, step uint64 // step is 1 after the first
	for i := range ids {
		gap, size := binary.Uvarint(src)
		if size <= 0 {
			return nil, errNumber
		}
		var carry uint64
		if id, carry = bits.Add64(id, gap, step); carry != 0 || id > top {
			return nil, errOrder
		}
		ids[i], step, src = T(id), 1, src[size:]
	}
	return src, nil
}

func readBitmap[T ascending](src []byte, ids []T, top uint64) (rest []byte, err error) {
	first, src, err := readNumber(src)
	if err != nil {
		return nil, err
	}
	// A word at a time, and so perhaps into what follows the last id's byte.
	var found, end int
	for at := 0; found < len(ids); at += 8 {
		if at >= len(src) {
			return nil, errShort
		}
		var padded [8]byte
		copy(padded[:], src[at:])
		for word := binary.LittleEndian.Uint64(padded[:]); word != 0 && found < len(ids); word &= word - 1 {
			bit := 8*at + bits.TrailingZeros64(word)
			id := first + uint64(bit)
			if id < first || id > top {
				return nil, errOrder
			}
			ids[found], end = T(id), bit/8+1
			found++
		}
	}
	return src[end:], nil
}

func readWords[T ascending](src []byte, ids []T, top uint64) (rest []byte, err error) {
	if len(src)/8 < len(ids) {
		return nil, errShort
	}
	for i := range ids {
		id := binary.LittleEndian.Uint64(src[8*i:])
		if id > top || i > 0 && id <= uint64(ids[i-1]) {
			return nil, errOrder
		}
		ids[i] = T(id)
	}
	return src[8*len(ids):], nil
}
