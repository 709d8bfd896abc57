package kernel

import (
	"math"
	"testing"
)

var halves = map[string]struct {
	to     func(float32) uint16
	from   func(uint16) float32
	narrow func([]uint16, []float32)
	widen  func([]float32, []uint16)
	inf    uint16
}{
	"float16":  {ToFloat16, FromFloat16, NarrowFloat16, WidenFloat16, 0x7c00},
	"bfloat16": {ToBFloat16, FromBFloat16, NarrowBFloat16, WidenBFloat16, 0x7f80},
}

func TestHalvesRoundToNearestEven(t *testing.T) {
	for name, h := range halves {
		for bits := range h.inf {
			low, gap := h.from(bits), h.from(bits+1)-h.from(bits)
			if bits+1 == h.inf {
				gap = low - h.from(bits-1)
			}
			tie := low + gap/2
			for x, want := range map[float32]uint16{
				low: bits, math.Nextafter32(tie, 0): bits, tie: bits + bits&1, -math.Nextafter32(tie, 2*tie): (bits + 1) | 0x8000,
			} {
				if got := h.to(x); got != want {
					t.Fatalf("%v as a %s is %#x, want %#x", x, name, got, want)
				}
			}
		}
		for _, nan := range []uint32{0x7f800001, 0x7fffffff, 0xffffffff} {
			if got := h.from(h.to(math.Float32frombits(nan))); !math.IsNaN(float64(got)) {
				t.Errorf("the NaN %#x as a %s is %v", nan, name, got)
			}
		}
	}
}

func TestSlicesOfHalvesConvertAsScalarsDo(t *testing.T) {
	const n = 1<<16 + 3
	for name, h := range halves {
		bits, x := make([]uint16, n), make([]float32, n)
		for i := range bits {
			bits[i] = uint16(i)
		}
		h.widen(x, bits)
		for i, got := range x {
			if want := h.from(bits[i]); math.Float32bits(got) != math.Float32bits(want) {
				t.Fatalf("the %s %#x widens to %v, want %v", name, bits[i], got, want)
			}
		}
		for _, low := range []uint32{0, 1, 0xfff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001, 0xffff} {
			for i := range x {
				x[i] = math.Float32frombits(uint32(i)<<16 | low)
			}
			h.narrow(bits, x)
			for i, got := range bits {
				if want := h.to(x[i]); got != want {
					t.Fatalf("%#x narrows to the %s %#x, want %#x", math.Float32bits(x[i]), name, got, want)
				}
			}
		}
	}
}
