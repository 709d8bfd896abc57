//go:build !amd64 || purego

package kernel

import (
	"runtime"
	"unsafe"
)

const useAVX2, usePacking = false, false

// Never called: these let the branches behind those constants compile.
var (
	streamAVX2       func(dst, x *float32, lines int)
	addRowsAVX2      func(rows **float32, picks *uint32, count int, x *float32, n int)
	gatherRowsAVX2   func(rows **float32, picks *uint32, count int, x *float32, n int)
	addAVX2          func(dst, x *float32, n int)
	axpyAVX2         func(dst, x *float32, n int, a float32)
	scaleAVX2        func(dst, x *float32, n int, a float32)
	scaleClampedAVX2 func(dst, x *float32, n int, a, limit float32)
	dotAVX2          func(x, y *float32, n int) float32
	dotsAVX2         func(dst, x *float32, n int, rows *[]float32, count int)
	attractAVX2      func(x *float32, n int, rows *[]float32, count int, steps *float32)
	maxAbsAVX2       func(x *float32, n int) float32
	sgdAVX2          func(w, grad *float32, n int, rate, decay float32)
	momentumAVX2     func(w, velocity, grad *float32, n int, a *MomentumArgs)
	adagradAVX2      func(w, squares, grad *float32, n int, rate, epsilon float32)
	adamAVX2         func(w, mean, square, grad *float32, n int, a *AdamArgs)
	ftrlAVX2         func(w, squares, held, grad *float32, n int, a *FTRLArgs)
	packFP16AVX2     func(packed *byte, x *float32, n, groups int)
	unpackFP16AVX2   func(packed *byte, x *float32, n, groups int)
	packBF16AVX2     func(packed *byte, x *float32, n, groups int)
	unpackBF16AVX2   func(packed *byte, x *float32, n, groups int)
	packInt8AVX2     func(packed *byte, x *float32, n, groups int)
	unpackInt8AVX2   func(packed *byte, x *float32, n, groups int)
	packSignsAVX2    func(packed *byte, x *float32, n, groups int)
	unpackSignsAVX2  func(packed *byte, x *float32, n, groups int)
	reachingAVX2     func(dst *int32, x *float32, n int, below int32, setBits *[256][lanes]byte) int
)

// Never called either. A call through a variable would move its caller's buffers to the heap.
func sumAVX2(_, _, _ *float32, _ int)                    {}
func productAVX2(_, _, _ *float32, _ int)                {}
func minAVX2(_, _, _ *float32, _ int)                    {}
func maxAVX2(_, _, _ *float32, _ int)                    {}
func ratioAVX2(_, _ *float32, _ int, _, _ float32)       {}
func sumRatioAVX2(_, _, _ *float32, _ int, _, _ float32) {}
func narrowFloat16AVX2(_ *uint16, _ *float32, _ int)     {}
func widenFloat16AVX2(_ *uint16, _ *float32, _ int)      {}
func narrowBFloat16AVX2(_ *uint16, _ *float32, _ int)    {}
func widenBFloat16AVX2(_ *uint16, _ *float32, _ int)     {}

// Prefetch starts loading the cache lines at addrs, which must be readable.
func Prefetch(addrs []unsafe.Pointer) {
	// Loads that do not depend on each other overlap almost as well as prefetches.
	var sum byte
	for _, p := range addrs {
		sum += *(*byte)(p)
	}
	runtime.KeepAlive(sum)
}
