package rowstore

import (
	"math/rand/v2"
	"slices"
	"unsafe"

	"github.com/braid-ml/braid/internal/kernel"
)

const (
	slotBytes = 4
	noRow     = ^uint32(0)
	maxRows   = 1 << 31
)

// index finds a row's number by its id. It is a hash table with linear probing, cut into
// segments and grown by linear hashing: one segment splits at a time, so growth neither
// pauses nor holds two copies.
//
// A slot is 0 if empty. Otherwise its low bits are the row's number plus 1, and the bits that
// so small a number leaves over are a tag, from the hash. The id itself is in the row.
type index struct {
	rows  *arena
	salt  uint64 // random, so that no choice of ids can fill a segment
	shape shape
	// directory has two entries for each segment that the round began with, alike until it splits.
	directory []segment
	memory    arena // of every segment but the first, which starts small and is on the heap
}

type segment struct {
	slots   []uint32
	rowMask uint32 // the bits of a slot that are not the tag
}

func newIndex(rows *arena) index {
	first := segment{slots: make([]uint32, minSlots), rowMask: segmentSlots - 1}
	return index{
		rows: rows, salt: rand.Uint64(), shape: shapeFor(0), directory: []segment{first, first},
		memory: newArena(segmentSlots*slotBytes, shapeFor(rows.limit).segments()-1),
	}
}

// A hash gives an id its home slot by its low bits, its segment by the next, and its tag by the top ones.
func (x *index) hash(id uint64) uint64 { return mix(id ^ x.salt) }

func (x *index) segment(hash uint64) *segment {
	return &x.directory[hash/segmentSlots&uint64(len(x.directory)-1)]
}

// wrap returns the slot for a hash or a position.
func (s *segment) wrap(i uint64) uint64 { return i & uint64(len(s.slots)-1) }

func (s *segment) tag(hash uint64) uint32 { return uint32(hash>>32) &^ s.rowMask }

// row returns the row in slot i, or noRow.
func (s *segment) row(i uint64) uint32 { return s.slots[i]&s.rowMask - 1 }

// match returns the first slot from i on that is empty or has tag.
func (s *segment) match(i uint64, tag uint32) uint64 {
	for ; ; i++ {
		if slot := s.slots[s.wrap(i)]; slot^tag <= s.rowMask || slot == 0 {
			return s.wrap(i)
		}
	}
}

// find returns id's slot, which is empty if it has no row.
func (x *index) find(id uint64) (*segment, uint64) {
	hash := x.hash(id)
	s := x.segment(hash)
	for i := hash; ; i++ {
		i = s.match(i, s.tag(hash))
		if row := s.row(i); row == noRow || *idAt(x.rows.at(row)) == id {
			return s, i
		}
	}
}

// insert adds an id that is not there. The index must have grown to hold row.
func (x *index) insert(id uint64, row uint32) {
	hash := x.hash(id)
	s := x.segment(hash)
	i := s.wrap(hash)
	for s.slots[i] != 0 {
		i = s.wrap(i + 1)
	}
	s.slots[i] = s.tag(hash) | (row + 1)
}

// remove takes out an id that is there, and moves later entries back so that no search stops at the gap.
func (x *index) remove(id uint64) {
	s, gap := x.find(id)
	var rows [batchLen]unsafe.Pointer
	for next, n := gap+1, len(rows); n == len(rows); next += uint64(n) {
		for n = 0; n < len(rows) && s.slots[s.wrap(next+uint64(n))] != 0; n++ {
			rows[n] = x.rows.at(s.row(s.wrap(next + uint64(n))))
		}
		kernel.Prefetch(rows[:n])
		for k, row := range rows[:n] {
			i, home := s.wrap(next+uint64(k)), x.hash(*idAt(row))
			if s.wrap(i-home) >= s.wrap(i-gap) {
				s.slots[gap], gap = s.slots[i], i
			}
		}
	}
	s.slots[gap] = 0
}

// reserve makes sure that growing to so many rows cannot fail.
func (x *index) reserve(rows int) error { return x.memory.reserve(x.shapeAt(rows).segments() - 1) }

// shapeAt returns the shape that the index has once it holds so many rows.
func (x *index) shapeAt(rows int) shape {
	s := x.shape
	for s.holds() < rows {
		s = s.next()
	}
	return s
}

// grow doubles the only segment or splits the next, and inserts its entries again.
func (x *index) grow() {
	was, old := x.shape, x.directory[x.shape.split]
	var rows [segmentSlots]uint32
	n := 0
	for _, slot := range old.slots {
		rows[n] = slot&old.rowMask - 1
		n += int(min(slot, 1))
	}

	x.shape = was.next()
	if x.shape.slots > was.slots {
		old.slots = make([]uint32, x.shape.slots)
		x.directory[0], x.directory[1] = old, old
	} else {
		clear(old.slots)
		added, rowMask := was.segments(), old.rowMask<<1|1
		x.directory[was.split].rowMask = rowMask
		x.directory[added] = segment{(*[segmentSlots]uint32)(x.memory.at(uint32(added - 1)))[:], rowMask}
		if x.shape.round > was.round {
			x.directory = slices.Repeat(x.directory, 2)
		}
	}

	var addrs [batchLen]unsafe.Pointer
	for start := 0; start < n; start += batchLen {
		batch := rows[start:min(start+batchLen, n)]
		for i, row := range batch {
			addrs[i] = x.rows.at(row)
		}
		kernel.Prefetch(addrs[:len(batch)])
		for i, row := range batch {
			x.insert(*idAt(addrs[i]), row)
		}
	}
}

// bytes returns the memory taken with so many rows.
func (x *index) bytes(rows int) int {
	s := x.shapeAt(rows)
	return heapBytes(s) + x.memory.bytes(s.segments()-1)
}

// maxIndexBytes returns the most memory that an index of so many rows takes.
func maxIndexBytes(rows int) int {
	s := shapeFor(rows)
	memory := newArena(segmentSlots*slotBytes, s.segments()-1)
	return heapBytes(s) + memory.maxBytes()
}

// heapBytes counts the first segment and the directory.
func heapBytes(s shape) int { return s.slots*slotBytes + 2*s.round*int(unsafe.Sizeof(segment{})) }
