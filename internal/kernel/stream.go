package kernel

import "unsafe"

// Stream copies x to dst, which must not overlap it, without first reading dst into the
// cache. That is the quicker way into memory that is too large to be there already.
func Stream(dst, x []float32) {
	if len(dst) != len(x) {
		panic(badLengths)
	}
	const line = 16 // floats
	if useAVX2 && len(x) >= 2*line {
		head := int(-uintptr(unsafe.Pointer(&dst[0])) / 4 % line)
		lines := (len(x) - head) / line
		if uintptr(unsafe.Pointer(&dst[0]))%4 == 0 {
			copy(dst[:head], x)
			streamAVX2(&dst[head], &x[head], lines)
			dst, x = dst[head+lines*line:], x[head+lines*line:]
		}
	}
	copy(dst, x)
}
