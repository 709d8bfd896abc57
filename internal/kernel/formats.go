package kernel

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

const (
	scaleBytes = 2
	infBits    = 0x7f800000
	maxBF16    = 0x1.fep127  // the largest float of 8 significant bits
	maxFP16    = 0x1.ffcp127 // and of 11
)

func putBF16(dst []byte, bits uint32) { binary.LittleEndian.PutUint16(dst, uint16(bits>>16)) }

func getBF16(src []byte) float32 {
	return math.Float32frombits(uint32(binary.LittleEndian.Uint16(src)) << 16)
}

// topBits returns the bits of the largest magnitude in x, but no less than floor and no more than +Inf.
func topBits(x []float32, floor float32) uint32 {
	return min(max(math.Float32bits(MaxAbs(x)), math.Float32bits(floor)), infBits)
}

func packFP16(dst []byte, x []float32) {
	// The floor keeps the scale normal, and so its inverse finite.
	scale := math.Float32frombits(topBits(x, 0x1p-112)&infBits) * 0x1p-14
	putBF16(dst, math.Float32bits(scale))
	inverse := 1 / scale
	for i, v := range x {
		binary.LittleEndian.PutUint16(dst[scaleBytes+2*i:], float16.Fromfloat32(clamp(v, maxFP16)*inverse).Bits())
	}
}

func unpackFP16(dst []float32, src []byte) {
	scale := getBF16(src)
	for i := range dst {
		dst[i] = float16.Frombits(binary.LittleEndian.Uint16(src[scaleBytes+2*i:])).Float32() * scale
	}
}

func packBF16(dst []byte, x []float32) {
	for i, v := range x {
		bits := math.Float32bits(v)
		// Rounding anything larger could make it infinite, or a NaN finite.
		if bits&^signBit < math.Float32bits(maxBF16) {
			bits += 0x7fff + bits>>16&1
		}
		putBF16(dst[2*i:], bits)
	}
}

func unpackBF16(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = getBF16(src[2*i:])
	}
}

func packInt8(dst []byte, x []float32) {
	// Rounding the scale up keeps every step within ±127. Of the largest scale,
	// 2^121 * 130/128, no float takes more than 126 steps, which is still finite.
	step := math.Float32frombits(topBits(x, 0x1p-119)) * (1.0 / 127)
	putBF16(dst, math.Float32bits(step)+0xffff)
	inverse, steps := 1/getBF16(dst), dst[scaleBytes:][:len(x)]
	for i, v := range x {
		// The sum has no bits left for a fraction, so its lowest hold the nearest whole number.
		bits := math.Float32bits(float32(v*inverse) + 0x1.8p23)
		if bits&^signBit > infBits {
			bits = 0x80 // as the assembly converts a NaN
		}
		steps[i] = byte(bits)
	}
}

func unpackInt8(dst []float32, src []byte) {
	scale := getBF16(src)
	for i, steps := range src[scaleBytes:][:len(dst)] {
		dst[i] = float32(int8(steps)) * scale
	}
}

func packInt4(dst []byte, x []float32) {
	const largest = 0x1.24p125 // seven such steps are still finite
	top, scale := topBits(x, 0x1p-119), uint32(infBits)
	if top != infBits {
		scale = math.Float32bits(min(math.Float32frombits(top)*(1.0/7), largest)) + 0xffff
	}
	putBF16(dst, scale)
	inverse, steps := 1/getBF16(dst), dst[scaleBytes:]
	if clear(steps); top == infBits {
		return
	}
	for i, v := range x {
		steps[i/2] |= byte(math.Float32bits(float32(v*inverse)+0x1.8p23)) & 15 << (i % 2 * 4)
	}
}

func unpackInt4(dst []float32, src []byte) {
	scale, steps := getBF16(src), src[scaleBytes:]
	for i := range uint(len(dst)) {
		dst[i] = float32(int8(steps[i/2]<<(4-i%2*4))>>4) * scale
	}
}

func packSigns(dst []byte, x []float32) {
	var sums [lanes]float32
	for i := 0; i < len(x); i += lanes {
		var signs uint32
		for j, v := range x[i:min(i+lanes, len(x))] {
			bits := math.Float32bits(v)
			signs |= bits >> 31 << (j % lanes)
			sums[j%lanes] += math.Float32frombits(bits &^ signBit)
		}
		dst[scaleBytes+i/lanes] = byte(signs)
	}
	sum := ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
	// Any scale up to twice the mean leaves less error than sending nothing, so a sum that overflows may be cut.
	scale := math.Float32bits(atMost(sum, maxBF16)/float32(len(x))) + 0x7fff
	if topBits(x, 0) == infBits {
		scale = infBits
	}
	putBF16(dst, scale)
}

func unpackSigns(dst []float32, src []byte) {
	scale, signs := math.Float32bits(getBF16(src)), src[scaleBytes:]
	for i := range uint(len(dst)) {
		dst[i] = math.Float32frombits(scale ^ uint32(signs[i/lanes]>>(i%lanes))<<31)
	}
}
