package codec

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/braid-ml/braid/internal/kernel"
)

// A dithered group is its scale as a bfloat16, and then a code for each value, from the low bits of each byte up.
// A code is level<<1 | sign. Level 0 is zero, and the top level is the scale.
const (
	// With two bits a value can be off by as much as the largest, and error feedback then diverges.
	minBits, defaultBits, maxBits = 3, 4, 8

	scaleBytes = 2
	maxScale   = 0x1.fep127 // the largest bfloat16
)

// ladder is the levels of one format, as shares of the scale.
type ladder struct {
	bits, top int
	natural   bool
	steps     float64 // top, with 52 bits of fraction
	shares    [1 << (maxBits - 1)]float64
}

func (l *ladder) init(f Format) {
	l.bits, l.natural = int(f&bitsMask), f&natural != 0
	l.top = 1<<(l.bits-1) - 1
	l.steps = float64(l.top) * 0x1p52
	for level := 1; level <= l.top; level++ {
		if l.shares[level] = float64(level) / float64(l.top); l.natural {
			l.shares[level] = math.Ldexp(1, level-l.top)
		}
	}
}

// round returns one of the two levels around a share of the scale. It adds noise below the level's
// lowest bit, which carries into it as often as makes the mean right.
func (l *ladder) round(share float64, noise uint64) int {
	const fractionBits, bias = 52, 1023
	if noise >>= 64 - fractionBits; !l.natural {
		return int((int64(share*l.steps) + int64(noise)) >> fractionBits)
	}
	level := l.top - bias // and the share's exponent
	if share < l.shares[1] {
		share, level = share+l.shares[1], level-1
	}
	return level + int((math.Float64bits(share)+noise)>>fractionBits)
}

func ditheredSize(f Format, n, group int) int {
	bits := int(f & bitsMask)
	size := n / group * (scaleBytes + (group*bits+7)/8)
	if rest := n % group; rest > 0 {
		size += scaleBytes + (rest*bits+7)/8
	}
	return size
}

// dither fills dst with x. A value takes the level above it as often as makes its mean the value itself.
func dither(dst []byte, f Format, x []float32, group int, seed uint64) {
	var l ladder
	var source rand.PCG
	l.init(f)
	source.Seed(seed, ^seed) // not draw's numbers, which have picked these values
	for values := range slices.Chunk(x, group) {
		packed := dst[:ditheredSize(f, len(values), group)]
		dst = dst[len(packed):]
		clear(packed)
		top := kernel.MaxAbs(values)
		if finite := top <= math.MaxFloat32; !finite {
			binary.LittleEndian.PutUint16(packed, kernel.ToBFloat16(float32(math.Inf(1))))
			continue
		}
		scale := uint16((math.Float32bits(min(top, maxScale)) + 0xffff) >> 16) // rounded up
		if binary.LittleEndian.PutUint16(packed, scale); scale != 0 {
			l.write(packed[scaleBytes:], values, 1/float64(kernel.FromBFloat16(scale)), &source)
		}
	}
}

func (l *ladder) write(dst []byte, values []float32, inverse float64, source *rand.PCG) {
	var pending uint64
	var held int
	for _, v := range values {
		level := l.round(float64(math.Abs(float64(v))*inverse), source.Uint64()) // the conversion prevents fusing
		pending |= (uint64(min(level, l.top))<<1 | uint64(math.Float32bits(v)>>31)) << (held & 63)
		if held += l.bits; held >= 32 {
			binary.LittleEndian.PutUint32(dst, uint32(pending))
			dst, pending, held = dst[4:], pending>>32, held-32
		}
	}
	for i := range dst {
		dst[i] = byte(pending >> (8 * i))
	}
}

// undither reads what dither wrote. Any bytes of the right length will do.
func undither(dst []float32, f Format, src []byte, group int) {
	var l ladder
	l.init(f)
	mask := uint32(1)<<l.bits - 1
	for values := range slices.Chunk(dst, group) {
		scale := float64(kernel.FromBFloat16(binary.LittleEndian.Uint16(src)))
		src = src[scaleBytes:]
		var pending uint32
		var held int
		for i := range values {
			if held < l.bits {
				pending, held, src = pending|uint32(src[0])<<(held&31), held+8, src[1:]
			}
			code := pending & mask
			pending, held = pending>>(l.bits&31), held-l.bits
			values[i] = math.Float32frombits(math.Float32bits(float32(scale*l.shares[code>>1])) ^ code<<31)
		}
		if finite := math.Abs(scale) <= maxScale; !finite {
			for i := range values {
				values[i] = float32(math.Inf(1)) // 0 * Inf is a NaN whose sign depends on the CPU
			}
		}
	}
}
