package link

import (
	"errors"
	"io"
	"net"
	"os"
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
	// ringLap is how far into the ring a writer goes before it starts over, if the reader
	// has caught up. Small messages then stay within memory that the caches and the TLB hold.
	ringLap = 64 << 10
)

// ringEnd is one end's state in shared memory, on cache lines of its own.
type ringEnd struct {
	position        atomic.Uint64
	origin          atomic.Uint64 // the position that lies at the data's start; the writer's, which moves it only in an empty ring
	_               [112]byte
	asleep, polling atomic.Bool
	_               [120]byte
}

// bell is a socket on which an end sleeps.
type bell interface {
	io.ReadWriteCloser
	SetReadDeadline(time.Time) error
}

// ring is a byte queue in shared memory, as seen by its one reader or its one writer.
type ring struct {
	mapping        *arena // keeps the memory mapped
	reader, writer *ringEnd
	data           []byte
	bell           bell
	chime          [16]byte
	closed         atomic.Bool
	spinner        spinner
}

func newRing(mapping *arena, memory []byte, b bell) *ring {
	ends := (*[2]ringEnd)(unsafe.Pointer(&memory[0]))
	return &ring{mapping: mapping, reader: &ends[0], writer: &ends[1], data: memory[ringHeader:], bell: b}
}

func (r *ring) filled() uint64 {
	read := r.reader.position.Load()
	return min(r.writer.position.Load()-read, ringSize)
}

// offset is where in the data a position lies. The reader may ask only while the ring is not empty.
func (r *ring) offset(position uint64) uint64 { return (position - r.writer.origin.Load()) % ringSize }

func (r *ring) readable() bool { return r.filled() > 0 }
func (r *ring) writable() bool { return r.filled() < ringSize }

func (r *ring) read(p []byte) (int, error) {
	if err := r.await(r.reader, r.readable); err != nil {
		return 0, err
	}
	at := r.reader.position.Load()
	filled := r.filled()
	from := r.offset(at)
	copied := copy(p, r.data[from:][:min(filled, ringStride, ringSize-from)])
	r.reader.position.Store(at + uint64(copied))
	r.wake(r.writer)
	return copied, nil
}

func (r *ring) peek(p []byte) bool {
	if r.filled() < uint64(len(p)) {
		return false
	}
	copy(p[copy(p, r.data[r.offset(r.reader.position.Load()):ringSize]):], r.data)
	return true
}

func (r *ring) write(parts *net.Buffers, wait bool) error {
	for len(*parts) > 0 && (wait || r.writable()) {
		if err := r.await(r.writer, r.writable); err != nil {
			return err
		}
		at, filled := r.writer.position.Load(), r.filled()
		if filled == 0 && r.offset(at) >= ringLap {
			r.writer.origin.Store(at)
		}
		to := r.offset(at)
		copied := copy(r.data[to:][:min(ringSize-filled, ringStride, ringSize-to)], (*parts)[0])
		consume(parts, copied)
		r.writer.position.Store(at + uint64(copied))
		r.wake(r.reader)
	}
	return nil
}

// await spins, then sleeps, until ready.
func (r *ring) await(self *ringEnd, ready func() bool) error {
	if r.closed.Load() {
		return net.ErrClosed
	}
	if ready() || !r.spinner.rests() && r.spinner.spin(ready) {
		return nil
	}
	return r.sleep(self, ready)
}

func (r *ring) sleep(self *ringEnd, ready func() bool) error {
	defer self.asleep.Store(false)
	for err := error(nil); ; _, err = r.bell.Read(r.chime[:]) {
		if errors.Is(err, os.ErrDeadlineExceeded) { // from poll
			err = r.bell.SetReadDeadline(time.Time{})
		}
		if self.asleep.Store(true); ready() {
			return nil // what a dead process wrote is still read
		}
		if err != nil {
			return err
		}
	}
}

var chime = []byte{0}

func (r *ring) wake(other *ringEnd) {
	if other.asleep.Load() && !other.polling.Load() && other.asleep.Swap(false) {
		_, _ = r.bell.Write(chime) // a broken bell shows at the next wait
	}
}

func (r *ring) poll(on bool) {
	if r.reader.polling.Store(on); !on && r.readable() {
		r.rouse() // nobody rang for this
	}
}

// rouse ends this end's own sleep.
func (r *ring) rouse() { _ = r.bell.SetReadDeadline(time.Unix(1, 0)) }

func (r *ring) close() error {
	r.closed.Store(true)
	return r.bell.Close()
}
