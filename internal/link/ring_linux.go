package link

import (
	"io"
	"net"
	"sync/atomic"
	"time"
	"unsafe"
)

const (
	ringHeader = 4 << 10
	ringSize   = 1 << 20
	// ringStride is how much is copied between updates of a position, so that the
	// other end works on one part of a payload while this end copies the next.
	ringStride = 32 << 10
	// spinTime covers the other end's work on a partition, and its wake-up.
	spinTime = 200 * time.Microsecond
	// maxRest is the most waits that go straight to sleep after a spin that found nothing.
	maxRest = 128
)

// ringEnd is one end's state in shared memory, each word on a cache line of its own.
type ringEnd struct {
	position atomic.Uint64
	_        [120]byte
	asleep   atomic.Bool
	_        [124]byte
}

// ring is a byte queue in shared memory, as seen by its one reader or its one writer.
type ring struct {
	mapping        *arena // keeps the memory mapped
	reader, writer *ringEnd
	data           []byte
	bell           io.ReadWriteCloser
	chime          [16]byte
	closed         atomic.Bool
	// Spinning hurts once processes outnumber cores, so each failure doubles the rest from it.
	rest, resting int
}

func newRing(mapping *arena, memory []byte, bell io.ReadWriteCloser) *ring {
	ends := (*[2]ringEnd)(unsafe.Pointer(&memory[0]))
	return &ring{mapping: mapping, reader: &ends[0], writer: &ends[1], data: memory[ringHeader:], bell: bell}
}

func (r *ring) read(p []byte) (int, error) {
	at := r.reader.position.Load()
	if err := r.await(r.reader, r.writer, at); err != nil {
		return 0, err
	}
	n := min(r.writer.position.Load()-at, ringStride, ringSize-at%ringSize)
	copied := copy(p, r.data[at%ringSize:][:n])
	r.reader.position.Store(at + uint64(copied))
	r.wake(r.writer)
	return copied, nil
}

func (r *ring) write(parts *net.Buffers, wait bool) error {
	at := r.writer.position.Load()
	for len(*parts) > 0 {
		full := at - ringSize
		if !wait && r.reader.position.Load() == full {
			return nil
		}
		if err := r.await(r.writer, r.reader, full); err != nil {
			return err
		}
		n := min(r.reader.position.Load()-full, ringStride, ringSize-at%ringSize)
		copied := copy(r.data[at%ringSize:][:n], (*parts)[0])
		consume(parts, copied)
		at += uint64(copied)
		r.writer.position.Store(at)
		r.wake(r.reader)
	}
	return nil
}

func (r *ring) filled() uint64 { return r.writer.position.Load() - r.reader.position.Load() }

// await returns once the other end has moved from position.
func (r *ring) await(self, other *ringEnd, position uint64) error {
	if r.closed.Load() {
		return net.ErrClosed
	}
	if other.position.Load() != position || r.spin(other, position) {
		return nil
	}
	for {
		self.asleep.Store(true)
		var err error
		if other.position.Load() == position {
			_, err = r.bell.Read(r.chime[:])
		}
		self.asleep.Store(false)
		if other.position.Load() != position {
			return nil // what a dead process wrote is still read
		}
		if err != nil {
			return err
		}
	}
}

func (r *ring) spin(other *ringEnd, position uint64) bool {
	if r.resting > 0 {
		r.resting--
		return false
	}
	for start := time.Now(); time.Since(start) < spinTime; {
		if other.position.Load() != position {
			r.rest /= 2
			return true
		}
	}
	r.resting = r.rest
	r.rest = min(2*r.rest+1, maxRest)
	return false
}

func (r *ring) wake(other *ringEnd) {
	if other.asleep.Load() && other.asleep.Swap(false) {
		_, _ = r.bell.Write(r.chime[:1]) // a broken bell shows at the next wait
	}
}

func (r *ring) close() error {
	r.closed.Store(true)
	return r.bell.Close()
}
