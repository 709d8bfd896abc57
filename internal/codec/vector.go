package codec

import (
	"encoding/binary"
	"math"
	"math/rand/v2"

	"github.com/braid-ml/braid/internal/kernel"
)

// A vector is a byte of pick<<4 | format, its length as a varint, and then:
//
//	All     the values
//	Top     the indexes, written as ids are, and their values
//	Random  how many were picked as a varint, the seed that picks them, and their values
//
// A format that is too large for its four bits is written as longFormat, and follows in a byte of its own.
const (
	longFormat  = 15
	vectorGroup = 256 // values to a scale
	seedBytes   = 8
)

// Coder holds scratch and a random source. Its zero value works, on one goroutine at a time.
type Coder struct {
	seeds   rand.PCG
	indexes []int32
	values  []float32
	keys    []uint32
	taken   []uint64 // a bit for each index
}

// Bound returns the most bytes that AppendSeeded adds for n values.
func Bound(s Spec, n int) int {
	k := s.count(n)
	size := 1 + numberSize(n) + valuesSize(s.Format, k, vectorGroup)
	if s.Format >= longFormat {
		size++
	}
	switch s.Pick {
	case Top:
		size += indexesBound(k, n)
	case Random:
		size += numberSize(k) + seedBytes
	}
	return size
}

// AppendSeeded writes the vector x as s says, which must pass Check. The seed is for random-k and dithering, and one seed gives the same bytes every time.
func (c *Coder) AppendSeeded(dst []byte, s Spec, x []float32, seed uint64) []byte {
	if dst = append(dst, byte(s.Pick)<<4|byte(min(s.Format, longFormat))); s.Format >= longFormat {
		dst = append(dst, byte(s.Format))
	}
	dst = binary.AppendUvarint(dst, uint64(len(x)))
	switch k := s.count(len(x)); s.Pick {
	case Top:
		indexes := c.heaviest(x, k, 1) // which leaves zeros out
		dst = appendAscending(dst, indexes)
		x = c.gather(x, indexes)
	case Random:
		top := kernel.MaxAbs(x)
		dst = binary.LittleEndian.AppendUint64(binary.AppendUvarint(dst, uint64(k)), seed)
		x = c.gather(x, c.draw(seed, k, len(x)))
		if finite := top <= math.MaxFloat32; !finite {
			x[0] = top // the reader must see it, picked or not
		}
	}
	return appendValues(dst, s.Format, x, vectorGroup, seed)
}

func (c *Coder) gather(x []float32, indexes []int32) []float32 {
	values := extend(c.values[:0], len(indexes))
	for i, index := range indexes {
		values[i] = x[index]
	}
	c.values = values
	return values
}

// Read overwrites dst with a vector of the same length. Values that were not picked are 0.
func (c *Coder) Read(src []byte, dst []float32) (rest []byte, err error) {
	if len(src) == 0 {
		return nil, errShort
	}
	pick, format := Pick(src[0]>>4), Format(src[0]&15)
	if format == longFormat && len(src) > 1 {
		format, src = Format(src[1]), src[1:]
	}
	if src, err = expect(src[1:], len(dst), "values"); err != nil {
		return nil, err
	}
	var indexes []int32
	switch pick {
	case All:
		return readValues(src, format, dst, vectorGroup)
	case Top:
		indexes, src, err = c.readIndexes(src, len(dst))
	case Random:
		indexes, src, err = c.readDraw(src, len(dst))
	default:
		err = Spec{Format: format, Pick: pick}.Check()
	}
	if err != nil {
		return nil, err
	}
	c.values = extend(c.values[:0], len(indexes))
	if rest, err = readValues(src, format, c.values, vectorGroup); err != nil {
		return nil, err
	}
	clear(dst)
	for i, v := range c.values {
		dst[indexes[i]] = v
	}
	return rest, nil
}

func (c *Coder) readIndexes(src []byte, n int) (indexes []int32, rest []byte, err error) {
	if indexes, rest, err = readAscending(src, c.indexes, n, uint64(max(n-1, 0))); err == nil {
		c.indexes = indexes
	}
	return indexes, rest, err
}

func (c *Coder) readDraw(src []byte, n int) (indexes []int32, rest []byte, err error) {
	k, src, err := readNumber(src)
	switch {
	case err != nil:
		return nil, nil, err
	case k > uint64(n):
		return nil, nil, invalid("compressed payload picks %d of %d values", k, n)
	case len(src) < seedBytes:
		return nil, nil, errShort
	}
	return c.draw(binary.LittleEndian.Uint64(src), int(k), n), src[seedBytes:], nil
}
