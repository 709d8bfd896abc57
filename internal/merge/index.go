package merge

import (
	"math/bits"

	"github.com/braid-ml/braid/internal/rowstore"
)

// Index sorts ids by partition and numbers the distinct ones. Unlike a map, it empties in constant time.
type Index struct {
	// IDs holds each partition's ids, in the order of first adding.
	IDs [][]uint64

	slots []slot
	shift uint8
	stamp uint32 // slots with another are free
	len   int
}

type slot struct {
	id        uint64
	stamp, at uint32
}

// Reset empties the index, for a table of so many partitions.
func (x *Index) Reset(partitions int) {
	if len(x.IDs) != partitions {
		x.IDs = make([][]uint64, partitions)
	}
	for p := range x.IDs {
		x.IDs[p] = x.IDs[p][:0]
	}
	x.len = 0
	if x.stamp++; x.stamp == 0 {
		x.slots, x.stamp = nil, 1
	}
}

// Add returns where id is in IDs, and whether this call put it there.
func (x *Index) Add(id uint64) (partition, at int, added bool) {
	if 2*x.len >= len(x.slots) {
		x.grow()
	}
	partition = rowstore.PartitionOf(id, len(x.IDs))
	s := x.find(id)
	if s.stamp == x.stamp {
		return partition, int(s.at), false
	}
	at = len(x.IDs[partition])
	*s = slot{id, x.stamp, uint32(at)}
	x.IDs[partition] = append(x.IDs[partition], id)
	x.len++
	return partition, at, true
}

// Find returns where in its partition id is, if it is there.
func (x *Index) Find(id uint64) (at int, ok bool) {
	if x.len == 0 {
		return 0, false
	}
	s := x.find(id)
	return int(s.at), s.stamp == x.stamp
}

// find returns id's slot, or the free one where it belongs.
func (x *Index) find(id uint64) *slot {
	hi, lo := bits.Mul64(id, 0x9e3779b97f4a7c15)
	for i := (hi ^ lo) * 0xd6e8feb86659fd93 >> x.shift; ; i = (i + 1) & uint64(len(x.slots)-1) {
		if s := &x.slots[i]; s.stamp != x.stamp || s.id == id {
			return s
		}
	}
}

func (x *Index) grow() {
	x.slots = make([]slot, max(64, 2*len(x.slots)))
	x.shift = uint8(64 - bits.TrailingZeros(uint(len(x.slots))))
	for _, ids := range x.IDs {
		for at, id := range ids {
			*x.find(id) = slot{id, x.stamp, uint32(at)}
		}
	}
}
