package link

import (
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/braid-ml/braid/internal/kernel"
)

const (
	arenaSlots  = 32
	slotSize    = 256 << 10
	slotBytes   = 4 << 10 // the least that is quicker in a slot than through a ring
	arenaHeader = 4 << 10
	arenaSize   = arenaHeader + arenaSlots*slotSize
)

// arena is shared memory in which both ends of a link make their large payloads.
// Such a payload crosses as the number of its slot, without a copy. The memory
// stays mapped for as long as the arena, or a Buffer in it, is reachable.
type arena struct {
	holders *[arenaSlots]atomic.Int32 // how many ends hold each slot
	slots   []byte

	fills            atomic.Uint32
	cached, streamed atomic.Int64 // the last cost of each way to fill a slot, in ns for 1,024 values
}

var slotBuffers = sync.Pool{New: func() any { return new(Buffer) }}

func newArena(memory []byte) *arena {
	return &arena{holders: (*[arenaSlots]atomic.Int32)(unsafe.Pointer(&memory[0])), slots: memory[arenaHeader:arenaSize]}
}

// newBuffer is NewBuffer, in a slot if there is an arena, one is free, and n suits it.
func (a *arena) newBuffer(n int) *Buffer {
	if b := a.newSlot(n); b != nil {
		return b
	}
	return NewBuffer(n)
}

func (a *arena) newSlot(n int) *Buffer {
	if a != nil && n >= slotBytes && n <= slotSize {
		for slot := range a.holders {
			if a.holders[slot].Load() == 0 && a.holders[slot].CompareAndSwap(0, 1) {
				return a.open(slot, n)
			}
		}
	}
	return nil
}

// open returns a slot on which this end has a hold, which the last Release gives up.
func (a *arena) open(slot, n int) *Buffer {
	b := slotBuffers.Get().(*Buffer)
	b.B, b.arena, b.slot, b.pool = a.slots[slot*slotSize:][:n], a, slot, &slotBuffers
	b.refs.Store(1)
	return b
}

// lend takes a hold for the other end, if b lies in this arena.
func (a *arena) lend(b *Buffer) bool {
	if a == nil || b == nil || b.arena != a {
		return false
	}
	a.holders[b.slot].Add(1)
	return true
}

// Store copies values into the payload, from value at on.
//
// A slot was last read by the other end. If that core shares no cache with this one,
// taking its lines back is four times slower than writing past the cache. The system
// moves processes about, so every 32nd store tries the way that lost.
func (b *Buffer) Store(at int, values []float32) {
	dst, a := kernel.View[float32](b.B)[at:][:len(values)], b.arena
	if a == nil || 4*len(values) < smallBytes {
		copy(dst, values)
		return
	}
	began, cost := time.Now(), &a.cached
	// Streaming must win clearly, since it leaves the other end to read from memory.
	if stream, try := a.cached.Load() > 2*a.streamed.Load(), a.fills.Add(1)%32 == 0; stream != try {
		cost = &a.streamed
		kernel.Stream(dst, values)
	} else {
		copy(dst, values)
	}
	cost.Store(time.Since(began).Nanoseconds() << 10 / int64(len(values)))
}

// Slots is the arena of a Raw, or none. A payload in it may be overwritten with an answer, and lent back.
type Slots struct{ arena *arena }

// New returns n bytes in a slot, or nil if none is free or n does not suit one.
func (s Slots) New(n int) *Buffer {
	if n < smallBytes {
		return nil
	}
	return s.arena.newSlot(n)
}

// Lend takes a hold on b for the other end and returns the slot's number, from 1. It returns 0 if b lies elsewhere.
func (s Slots) Lend(b *Buffer) int {
	if !s.arena.lend(b) {
		return 0
	}
	return b.slot + 1
}

// InSlot reports whether b lies in shared memory.
func (b *Buffer) InSlot() bool { return b != nil && b.arena != nil }

// Borrow returns what the other end has lent, or nil if there is no such slot.
func (s Slots) Borrow(number, n int) *Buffer {
	if s.arena == nil || number < 1 || number > arenaSlots || n > slotSize {
		return nil
	}
	return s.arena.open(number-1, n)
}
