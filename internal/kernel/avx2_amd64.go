//go:build !purego

package kernel

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

var useAVX2 = cpu.X86.HasAVX2

// usePacking covers the further instructions of compression. Every CPU with AVX2 has them, but a hypervisor may hide them.
var usePacking = useAVX2 && cpu.X86.HasF16C && cpu.X86.HasPOPCNT

// Prefetch starts loading the cache lines at addrs, which must be readable.
func Prefetch(addrs []unsafe.Pointer) { prefetch(unsafe.SliceData(addrs), len(addrs)) }

//go:noescape
func prefetch(addrs *unsafe.Pointer, n int)

//go:noescape
func streamAVX2(dst, x *float32, lines int)

//go:noescape
func addRowsAVX2(rows **float32, picks *uint32, count int, x *float32, n int)

//go:noescape
func gatherRowsAVX2(rows **float32, picks *uint32, count int, x *float32, n int)

//go:noescape
func addAVX2(dst, x *float32, n int)

//go:noescape
func axpyAVX2(dst, x *float32, n int, a float32)

//go:noescape
func scaleAVX2(dst, x *float32, n int, a float32)

//go:noescape
func scaleClampedAVX2(dst, x *float32, n int, a, limit float32)

//go:noescape
func dotAVX2(x, y *float32, n int) float32

//go:noescape
func dotsAVX2(dst, x *float32, n int, rows *[]float32, count int)

//go:noescape
func attractAVX2(x *float32, n int, rows *[]float32, count int, steps *float32)

//go:noescape
func maxAbsAVX2(x *float32, n int) float32

//go:noescape
func sgdAVX2(w, grad *float32, n int, rate, decay float32)

//go:noescape
func momentumAVX2(w, velocity, grad *float32, n int, a *MomentumArgs)

//go:noescape
func adagradAVX2(w, squares, grad *float32, n int, rate, epsilon float32)

//go:noescape
func adamAVX2(w, mean, square, grad *float32, n int, a *AdamArgs)

//go:noescape
func ftrlAVX2(w, squares, held, grad *float32, n int, a *FTRLArgs)

//go:noescape
func packFP16AVX2(packed *byte, x *float32, n, groups int)

//go:noescape
func unpackFP16AVX2(packed *byte, x *float32, n, groups int)

//go:noescape
func packBF16AVX2(packed *byte, x *float32, n, groups int)

//go:noescape
func unpackBF16AVX2(packed *byte, x *float32, n, groups int)

//go:noescape
func packInt8AVX2(packed *byte, x *float32, n, groups int)

//go:noescape
func unpackInt8AVX2(packed *byte, x *float32, n, groups int)

//go:noescape
func packSignsAVX2(packed *byte, x *float32, n, groups int)

//go:noescape
func unpackSignsAVX2(packed *byte, x *float32, n, groups int)

//go:noescape
func reachingAVX2(dst *int32, x *float32, n int, below int32, setBits *[256][lanes]byte) int

//go:noescape
func sumAVX2(dst, x, y *float32, n int)

//go:noescape
func productAVX2(dst, x, y *float32, n int)

//go:noescape
func minAVX2(dst, x, y *float32, n int)

//go:noescape
func maxAVX2(dst, x, y *float32, n int)

//go:noescape
func ratioAVX2(dst, x *float32, n int, a, b float32)

//go:noescape
func sumRatioAVX2(dst, x, y *float32, n int, a, b float32)

//go:noescape
func narrowFloat16AVX2(halves *uint16, x *float32, n int)

//go:noescape
func widenFloat16AVX2(halves *uint16, x *float32, n int)

//go:noescape
func narrowBFloat16AVX2(halves *uint16, x *float32, n int)

//go:noescape
func widenBFloat16AVX2(halves *uint16, x *float32, n int)
