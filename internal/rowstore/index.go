package rowstore

import (
	"math/rand/v2"
	"slices"
	"unsafe"

	"github.com/braid-ml/braid/internal/kernel"
)

const (
	segmentSlots = 1 << 13
	minSlots     = 1 << 5
	slotBytes    = 4
	// Segments split one by one while their load rises from the first of these to the second.
	lowLoad, highLoad, fullLoad = 10, 13, 16

	noRow   = ^uint32(0)
	maxRows = 1 << 31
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
	first []uint32 // segment 0, which starts small
	rest  arena    // the other segments
}

// shape is the size of an index. It depends only on the highest row number so far.
type shape struct {
	slots int // in a segment; segmentSlots once there are two
	round int // segments when this round of splits began, a power of two
	split int // segments split in this round
}

// holds returns the number of rows after which the index grows.
func (s shape) holds() int {
	if s.slots < segmentSlots {
		return s.slots * highLoad / fullLoad
	}
	return s.slots * (s.round*lowLoad + (s.split+1)*(highLoad-lowLoad)) / fullLoad
}

func (s shape) next() shape {
	switch {
	case s.slots < segmentSlots:
		s.slots *= 2
	case s.split+1 < s.round:
		s.split++
	default:
		s.round, s.split = 2*s.round, 0
	}
	return s
}

func (s shape) segments() int { return s.round + s.split }

// shapeFor returns the shape of an index of so many rows.
func shapeFor(rows int) shape {
	s := shape{slots: minSlots, round: 1}
	for s.holds() < rows {
		if last := (shape{s.slots, s.round, s.round - 1}); last.holds() < rows {
			s = last // skips a whole round
		}
		s = s.next()
	}
	return s
}

func newIndex(rows *arena) index {
	return index{
		rows: rows, salt: rand.Uint64(), shape: shapeFor(0), first: make([]uint32, minSlots),
		rest: newArena(segmentSlots*slotBytes, shapeFor(rows.limit).segments()-1),
	}
}

// place is where the search for an id starts.
type place struct {
	slots   []uint32 // its segment
	home    uint32
	tag     uint32
	rowMask uint32 // the bits of a slot that are not the tag
}

// place takes the home from the low bits of the hash, the segment from the next, and the tag from the top.
func (x *index) place(id uint64) place {
	h := mix(id ^ x.salt)
	segments := uint64(x.shape.round)
	if h/segmentSlots&(segments-1) < uint64(x.shape.split) {
		segments *= 2
	}
	slots := x.segment(uint32(h / segmentSlots & (segments - 1)))
	rowMask := uint32(segments*segmentSlots - 1)
	return place{slots: slots, home: uint32(h) & uint32(len(slots)-1), tag: uint32(h>>32) &^ rowMask, rowMask: rowMask}
}

func (x *index) segment(i uint32) []uint32 {
	if i == 0 {
		return x.first
	}
	return (*[segmentSlots]uint32)(x.rest.at(i - 1))[:]
}

func (p *place) after(i uint32) uint32 { return (i + 1) & uint32(len(p.slots)-1) }

// match returns the first slot from i on that is empty or has p's tag, and its row or noRow.
func (p *place) match(i uint32) (slot, row uint32) {
	for p.slots[i] != 0 && p.slots[i]^p.tag > p.rowMask {
		i = p.after(i)
	}
	return i, p.slots[i]&p.rowMask - 1
}

// find returns id's row and slot, or noRow and the empty slot where it would go.
func (x *index) find(p *place, id uint64) (slot, row uint32) {
	slot, row = p.match(p.home)
	for row != noRow && *idAt(x.rows.at(row)) != id {
		slot, row = p.match(p.after(slot))
	}
	return slot, row
}

func (x *index) lookup(id uint64) uint32 {
	p := x.place(id)
	_, row := x.find(&p, id)
	return row
}

// insert adds an id that is not there. The index must have been grown to hold row.
func (x *index) insert(id uint64, row uint32) {
	p := x.place(id)
	i := p.home
	for p.slots[i] != 0 {
		i = p.after(i)
	}
	p.slots[i] = p.tag | (row + 1)
}

// remove takes out an id that is there, and moves later entries back so that no search stops at the gap.
func (x *index) remove(id uint64) {
	p := x.place(id)
	gap, _ := x.find(&p, id)
	mask := uint32(len(p.slots) - 1)
	for i := p.after(gap); p.slots[i] != 0; i = p.after(i) {
		home := uint32(mix(*idAt(x.rows.at(p.slots[i]&p.rowMask - 1)) ^ x.salt))
		if (i-home)&mask >= (i-gap)&mask {
			p.slots[gap], gap = p.slots[i], i
		}
	}
	p.slots[gap] = 0
}

// reserve makes sure that growing to so many rows cannot fail.
func (x *index) reserve(rows int) error {
	s := x.shape
	for s.holds() < rows {
		s = s.next()
	}
	return x.rest.reserve(s.segments() - 1)
}

// grow doubles the only segment or splits the next, and inserts its entries again.
func (x *index) grow() {
	var buffer [segmentSlots]uint32
	rows := buffer[:0]
	old := x.segment(uint32(x.shape.split))
	rowMask := uint32(x.shape.round*segmentSlots - 1)
	for _, slot := range old {
		if slot != 0 {
			rows = append(rows, slot&rowMask-1)
		}
	}
	clear(old)
	if x.shape = x.shape.next(); x.shape.slots > len(x.first) {
		x.first = make([]uint32, x.shape.slots)
	}
	var addrs [batchLen]unsafe.Pointer
	for batch := range slices.Chunk(rows, batchLen) {
		for i, row := range batch {
			addrs[i] = x.rows.at(row)
		}
		kernel.Prefetch(addrs[:len(batch)])
		for i, row := range batch {
			x.insert(*idAt(addrs[i]), row)
		}
	}
}

func (x *index) bytes() int {
	return len(x.first)*slotBytes + x.rest.bytes(x.shape.segments()-1)
}

// maxIndexBytes returns the most memory that an index of so many rows takes.
func maxIndexBytes(rows int) int {
	s := shapeFor(rows)
	rest := newArena(segmentSlots*slotBytes, s.segments()-1)
	return s.slots*slotBytes + rest.maxBytes()
}
