package rowcache

import (
	"math/bits"
	"slices"
	"unsafe"

	"github.com/braid-ml/braid/internal/kernel"
)

// index finds an id's slot, by linear probing. Go's map cannot be prefetched, and took a tenth of word2vec's time.
type index struct {
	cells []cell
	shift uint8
	len   int
}

type cell struct {
	id   uint64
	slot int32 // plus 1, so that 0 is free
}

func (x *index) home(id uint64) int {
	hi, lo := bits.Mul64(id, 0xa0761d6478bd642f)
	return int((hi ^ lo) * 0x9e3779b97f4a7c15 >> x.shift)
}

// probe returns id's cell, or the free one where it belongs.
func (x *index) probe(id uint64) int {
	for i := x.home(id); ; i = (i + 1) & (len(x.cells) - 1) {
		if c := &x.cells[i]; c.slot == 0 || c.id == id {
			return i
		}
	}
}

// find returns id's slot, or -1.
func (x *index) find(id uint64) int32 {
	if x.len == 0 {
		return -1
	}
	return x.cells[x.probe(id)].slot - 1
}

// findAll is find for each of ids, and reuses slots.
func (x *index) findAll(slots []int32, ids []uint64) []int32 {
	var addrs [64]unsafe.Pointer
	slots = slots[:0]
	for ids := range slices.Chunk(ids, len(addrs)) {
		if x.len > 0 {
			for i, id := range ids {
				addrs[i] = unsafe.Pointer(&x.cells[x.home(id)])
			}
			kernel.Prefetch(addrs[:len(ids)])
		}
		for _, id := range ids {
			slots = append(slots, x.find(id))
		}
	}
	return slots
}

// insert adds an id that is not there.
func (x *index) insert(id uint64, slot int32) {
	if x.len++; 4*x.len > 3*len(x.cells) {
		old := x.cells
		x.cells = make([]cell, max(16, 2*len(old)))
		x.shift = uint8(64 - bits.TrailingZeros(uint(len(x.cells))))
		for _, c := range old {
			if c.slot != 0 {
				x.cells[x.probe(c.id)] = c
			}
		}
	}
	x.cells[x.probe(id)] = cell{id, slot + 1}
}

// remove takes out an id that is there, and moves later cells back so that no search stops at the gap.
func (x *index) remove(id uint64) {
	gap, mask := x.probe(id), len(x.cells)-1
	for i := (gap + 1) & mask; x.cells[i].slot != 0; i = (i + 1) & mask {
		if (i-x.home(x.cells[i].id))&mask >= (i-gap)&mask {
			x.cells[gap], gap = x.cells[i], i
		}
	}
	x.cells[gap] = cell{}
	x.len--
}
