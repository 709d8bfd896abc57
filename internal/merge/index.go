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
	// unhashed says that IDs are not in the slots. Most indexes get one AddAll, and no search.
	unhashed bool
}

// Place is where in Index.IDs an id is.
type Place struct{ Partition, At uint32 }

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
	x.len, x.unhashed = 0, false
	if x.stamp++; x.stamp == 0 {
		x.slots, x.stamp = nil, 1
	}
}

// AddAll adds ids that differ from each other, and returns their places, in the memory of room.
func (x *Index) AddAll(ids []uint64, room []Place) []Place {
	places := sized(room, len(ids))
	if x.len > 0 {
		for i, id := range ids {
			p, at, _ := x.Add(id)
			places[i] = Place{uint32(p), uint32(at)}
		}
		return places
	}
	for i, id := range ids {
		p := rowstore.PartitionOf(id, len(x.IDs))
		places[i] = Place{uint32(p), uint32(len(x.IDs[p]))}
		x.IDs[p] = append(x.IDs[p], id)
	}
	x.len, x.unhashed = len(ids), true
	return places
}

// Add returns where id is in IDs, and whether this call put it there.
func (x *Index) Add(id uint64) (partition, at int, added bool) {
	if x.unhashed || 2*x.len >= len(x.slots) {
		x.hash()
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
	if x.unhashed {
		x.hash()
	}
	s := x.find(id)
	return int(s.at), s.stamp == x.stamp
}

// find returns id's slot, or the free one where it belongs.
func (x *Index) find(id uint64) *slot {
	for i := scatter(id) >> x.shift; ; i = (i + 1) & uint64(len(x.slots)-1) {
		if s := &x.slots[i]; s.stamp != x.stamp || s.id == id {
			return s
		}
	}
}

// hash puts every id in a slot, of which it leaves over half free.
func (x *Index) hash() {
	if x.unhashed = false; 2*x.len >= len(x.slots) {
		width := max(6, bits.Len(uint(2*x.len)))
		x.slots, x.shift = make([]slot, 1<<width), uint8(64-width)
	}
	for _, ids := range x.IDs {
		for at, id := range ids {
			*x.find(id) = slot{id, x.stamp, uint32(at)}
		}
	}
}
