package timeline

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braid-ml/braid/internal/protocol"
)

// maxRunning bounds the memory of a program that starts recordings and never stops them.
const maxRunning = 256

var (
	changing sync.Mutex
	running  atomic.Pointer[[]*Recorder] // nil if there is none; the slice never changes
)

// Start begins a recording, which lasts until Stop. Several may run at once.
func Start() (*Recorder, error) {
	changing.Lock()
	defer changing.Unlock()
	if len(recorders()) == maxRunning {
		return nil, protocol.Errorf(protocol.ErrInvalid, "this process is recording %d timelines already; stop one first", maxRunning)
	}
	r := &Recorder{started: time.Now(), room: maxBytes, numbers: map[string]int32{}}
	all := append(slices.Clone(recorders()), r)
	running.Store(&all)
	return r, nil
}

func remove(r *Recorder) {
	changing.Lock()
	defer changing.Unlock()
	rest := slices.DeleteFunc(slices.Clone(recorders()), func(other *Recorder) bool { return other == r })
	if len(rest) == 0 {
		running.Store(nil)
	} else {
		running.Store(&rest)
	}
}

func recorders() []*Recorder {
	if all := running.Load(); all != nil {
		return *all
	}
	return nil
}

// On reports whether any recording runs. It costs one atomic load, which is far less than reading the clock.
func On() bool { return running.Load() != nil }

// Span adds a span to every recording that runs.
func Span(track, name string, began, ended time.Time, bytes int) {
	for _, r := range recorders() {
		r.Span(track, name, began, ended, bytes)
	}
}

// Batch names the track of a communicator's batch, by the number of its stream.
func Batch(stream uint32) string { return fmt.Sprint("batch ", stream) }
