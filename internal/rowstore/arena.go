package rowstore

import (
	"math/bits"
	"unsafe"
)

// arena is an array of items that grows without moving them: each chunk is twice the one before.
type arena struct {
	stride int // bytes an item
	first  int // items in the first chunk, a power of two
	shift  int // its logarithm
	limit  int // items at most; the last chunk is cut to it
	room   int // items that the chunks hold
	chunks [][]byte
}

func newArena(stride, limit int) arena {
	const firstBytes = 2048
	shift := bits.Len(uint(firstBytes / stride / 2))
	return arena{stride: stride, first: 1 << shift, shift: shift, limit: limit}
}

// at returns the address of item i, which must have been reserved.
func (a *arena) at(i uint32) unsafe.Pointer {
	n := uint(i) + uint(a.first)
	top := bits.Len(n) - 1
	return unsafe.Pointer(&a.chunks[top-a.shift][int(n&^(1<<(top&63)))*a.stride])
}

// reserve makes room for n items, or for the limit if that is less.
func (a *arena) reserve(n int) error {
	for a.room < min(n, a.limit) {
		items := a.chunkAfter(a.room)
		chunk, err := allocate(items * a.stride)
		if err != nil {
			return err
		}
		if len(chunk) >= minHuge {
			adviseHuge(chunk)
		}
		a.chunks = append(a.chunks, chunk)
		a.room += items
	}
	return nil
}

func (a *arena) chunkAfter(room int) int { return min(room+a.first, a.limit-room) }

// bytes returns the memory taken when the first n items have been touched, whether or not they are reserved yet.
func (a *arena) bytes(n int) (total int) {
	for room := 0; room < min(n, a.limit); room += a.chunkAfter(room) {
		size, page := a.chunkAfter(room)*a.stride, pageBytes
		if size >= minHuge {
			page = hugeBytes
		}
		total += resident(size, (n-room)*a.stride, page)
	}
	return total
}

// maxBytes returns the memory taken at the limit.
func (a *arena) maxBytes() int {
	total := 0
	for room := 0; room < a.limit; room += a.chunkAfter(room) {
		total += cost(a.chunkAfter(room) * a.stride)
	}
	return total
}

func (a *arena) close() {
	for _, chunk := range a.chunks {
		release(chunk)
	}
	a.chunks, a.room = nil, 0
}
