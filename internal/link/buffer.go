package link

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// Buffer is a payload, shared by counting its holders. A nil Buffer is empty.
// One that is never released is merely collected instead of reused.
type Buffer struct {
	B    []byte
	refs atomic.Int32
	pool *sync.Pool

	arena *arena // nil unless B is one of its slots
	slot  int
	loan  *loan // if not nil, only B's length may be used
}

// Pool i holds buffers of 2^i bytes.
var pools [21]sync.Pool

// NewBuffer returns n bytes of any content, aligned for 64-bit words.
func NewBuffer(n int) *Buffer {
	class := bits.Len(uint(max(n, 256) - 1))
	if class >= len(pools) {
		return Wrap(make([]byte, n))
	}
	b, ok := pools[class].Get().(*Buffer)
	if !ok {
		b = &Buffer{B: make([]byte, 1<<class), pool: &pools[class]}
	}
	b.B = b.B[:n]
	b.refs.Store(1)
	return b
}

// Wrap makes a Buffer of data, which nobody may change afterwards.
func Wrap(data []byte) *Buffer { return &Buffer{B: data} }

// Bytes returns the payload, valid until Release.
func (b *Buffer) Bytes() []byte {
	if b == nil {
		return nil
	}
	return b.B
}

// Release gives up the caller's hold.
func (b *Buffer) Release() {
	if b == nil || b.pool == nil || b.refs.Add(-1) != 0 {
		return
	}
	if b.arena != nil {
		b.arena.holders[b.slot].Add(-1)
		b.B, b.arena = nil, nil
	}
	if b.loan != nil {
		b.loan.kept.Release()
		b.B, b.loan.kept = nil, nil
	}
	b.pool.Put(b)
}

// Retain takes another hold.
func (b *Buffer) Retain() {
	if b != nil {
		b.refs.Add(1)
	}
}
