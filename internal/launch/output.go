package launch

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

const (
	// pause is how long a pipe is silent before a terminal shows its unfinished line.
	pause = 50 * time.Millisecond
	// maxPipe is the most that a pipe holds. More comes from a process that has escaped its rank's end.
	maxPipe = 1 << 20
)

// output carries what ranks print to the launcher's own two streams.
type output struct {
	stdout, stderr *sink
	relays         sync.WaitGroup
}

func newOutput(stdout, stderr *os.File) *output {
	o := &output{stdout: &sink{to: stdout, terminal: term.IsTerminal(int(stdout.Fd()))}}
	o.stderr = &sink{to: stderr, terminal: term.IsTerminal(int(stderr.Fd()))}
	a, _ := stdout.Stat()
	if b, _ := stderr.Stat(); os.SameFile(a, b) {
		o.stderr = o.stdout // or they would cut into each other's lines
	}
	return o
}

// err returns why a stream takes no more, or nil.
func (o *output) err() error {
	for _, s := range []*sink{o.stdout, o.stderr} {
		if err := s.failure.Load(); err != nil {
			return *err
		}
	}
	return nil
}

// relay copies a pipe to a sink until it ends or, once drain has been called, is empty. If the sink fails it closes
// the pipe, so that the writer learns of it as it would without a launcher.
func (o *output) relay(to *sink, prefix string, pipe *os.File) (drain func()) {
	var draining atomic.Bool
	o.relays.Go(func() {
		s := &source{sink: to, prefix: prefix}
		defer pipe.Close()
		defer s.close()
		buffer := make([]byte, 32<<10)
		for left := maxPipe; left > 0 && to.failure.Load() == nil; {
			var deadline time.Time
			if to.terminal && len(s.line) > 0 {
				deadline = time.Now().Add(pause)
			}
			_ = pipe.SetReadDeadline(deadline) // a pipe takes one
			// This comes second, so that drain's own deadline is never lost.
			last := draining.Load()
			if last {
				_ = pipe.SetReadDeadline(time.Now().Add(linger))
			}
			n, err := pipe.Read(buffer)
			if s.take(buffer[:n]); last {
				left -= n
			}
			if err != nil && (last || !errors.Is(err, os.ErrDeadlineExceeded)) {
				return
			}
			if err != nil && to.terminal {
				s.reveal()
			}
		}
	})
	return func() {
		draining.Store(true)
		_ = pipe.SetReadDeadline(time.Now().Add(linger)) // it may be closed by now
	}
}
