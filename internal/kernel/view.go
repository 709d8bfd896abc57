//go:build amd64 || arm64 || riscv64 || ppc64le || loong64

package kernel

import "unsafe"

// Word is a type that travels and is stored as its little-endian bytes, which is why this
// file builds for little-endian hosts only.
type Word interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr |
		~float32 | ~float64 | ~complex64 | ~complex128
}

// Bytes returns the memory of x, without a copy.
func Bytes[T Word](x []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(x))), len(x)*int(unsafe.Sizeof(T(0))))
}

// View returns the whole words in b, without a copy.
func View[T Word](b []byte) []T {
	n := len(b) / int(unsafe.Sizeof(T(0)))
	if n == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&b[0])), n)
}
