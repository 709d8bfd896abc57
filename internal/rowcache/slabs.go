package rowcache

import (
	"math/bits"
	"unsafe"
)

const (
	slabValues = 1 << 16
	lineValues = 16
	// maxLines of a row are prefetched; the CPU follows a longer row by itself.
	maxLines = 16
)

// slabs is an array of rows that grows without moving them.
type slabs struct {
	stride, shift int
	chunks        [][]float32
}

func newSlabs(stride, limit int) slabs {
	return slabs{stride: stride, shift: bits.Len(uint(max(min(slabValues/stride, limit/8), 1))) - 1}
}

func (s *slabs) at(slot int32) []float32 {
	return s.chunks[slot>>s.shift][int(slot)&(1<<s.shift-1)*s.stride:][:s.stride]
}

func (s *slabs) reserve(rows int) {
	if rows > len(s.chunks)<<s.shift {
		s.chunks = append(s.chunks, make([]float32, s.stride<<s.shift))
	}
}

// lines appends the addresses of a row's cache lines.
func (s *slabs) lines(addrs []unsafe.Pointer, slot int32) []unsafe.Pointer {
	row := s.at(slot)
	last := min(len(row), maxLines*lineValues) - 1
	for i := 0; i < last; i += lineValues {
		addrs = append(addrs, unsafe.Pointer(&row[i]))
	}
	return append(addrs, unsafe.Pointer(&row[last]))
}
