package merge

import (
	"sync"

	"github.com/braid-ml/braid/internal/kernel"
)

// Snapshot is the newest values of a dense variable that have reached this trainer.
// Each partition's span is read and written whole.
type Snapshot struct {
	mu     *sync.RWMutex // shared by fused variables
	values []float32
}

// NewSnapshot copies values.
func NewSnapshot(values []float32) *Snapshot {
	return &Snapshot{new(sync.RWMutex), copyInto(nil, values)}
}

// EmptySnapshot has n zeros.
func EmptySnapshot(n int) *Snapshot { return &Snapshot{new(sync.RWMutex), make([]float32, n)} }

// Len returns the number of values.
func (s *Snapshot) Len() int { return len(s.values) }

// Read fills dst from the value at offset on, which is the start of a span.
func (s *Snapshot) Read(offset int, dst []float32) {
	for from, to := range spans(len(dst)) {
		s.mu.RLock()
		copy(dst[from:to], s.values[offset+from:])
		s.mu.RUnlock()
	}
}

// Write replaces the span at offset.
func (s *Snapshot) Write(offset int, span []float32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	store(s.values, offset, span)
}

// add adds a change to the span at offset.
func (s *Snapshot) add(offset int, change []float32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kernel.Add(s.values[offset:][:len(change)], change)
}

// streamValues is the size from which a variable is unlikely to be in the cache when it is next written.
const streamValues = 1 << 19

// store copies a span into the values of a variable. As a call, it lets the scheduler in between spans.
//
//go:noinline
func store(values []float32, offset int, span []float32) {
	if dst := values[offset:][:len(span)]; len(values) >= streamValues {
		kernel.Stream(dst, span)
	} else {
		copy(dst, span)
	}
}
