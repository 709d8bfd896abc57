package rowstore

import (
	"golang.org/x/sys/unix"

	"github.com/braid-ml/braid/internal/protocol"
)

const (
	// maxHeap is the largest piece of memory taken from the Go heap, where it need not fill pages.
	maxHeap = 32 << 10
	// pageBytes is a whole number of pages on common hosts. The real size would let two hosts
	// disagree on how many rows fit a limit.
	pageBytes = 16 << 10
	hugeBytes = 2 << 20
	// minHuge is the smallest piece worth huge pages, of which the last is only partly used.
	minHuge = 2 * hugeBytes
)

// allocate returns n zero bytes. Mapped ones take memory only once touched.
func allocate(n int) ([]byte, error) {
	if n <= maxHeap {
		return make([]byte, n), nil
	}
	b, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil, protocol.Errorf(protocol.ErrRefused, "map %d bytes for a table: %w; add shards or set MaxBytes", n, err)
	}
	return b, nil
}

// release gives back what allocate returned.
func release(b []byte) {
	if len(b) > maxHeap {
		_ = unix.Munmap(b) // fails only for what is not a mapping
	}
}

// cost returns the most memory that allocate(n) can take.
func cost(n int) int {
	if n <= maxHeap {
		return n + n/4 // the heap rounds up to a size class
	}
	return roundUp(n, pageBytes)
}

// resident returns the memory that allocate(n) takes when its first used bytes have been touched.
func resident(n, used, page int) int {
	if n <= maxHeap {
		return cost(n)
	}
	return min(cost(n), roundUp(used, page))
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
