package launch

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"
)

// maxLine is how much of a line is held back until it ends. A longer one stays whole unless another cuts in.
const maxLine = 1 << 20

// sink is a stream that several sources share, a line at a time.
type sink struct {
	to       io.Writer
	terminal bool
	failure  atomic.Pointer[error]

	mu       sync.Mutex
	open     *source // whose line is shown and not finished
	returned bool    // whether the cursor is back at the start of that line
	pending  []byte
}

// source is one stream of one process.
type source struct {
	*sink
	prefix  string
	line    []byte // held back
	afterCR bool   // whether a carriage return was the last byte to end anything
}

// take passes on the lines that p completes. Progress bars end theirs with a carriage return: a terminal redraws
// those in place, and a file gets a line for each.
func (s *source) take(p []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		end := bytes.IndexAny(p, "\r\n")
		if end < 0 {
			break
		}
		s.line = append(s.line, p[:end]...)
		if cr := p[end] == '\r'; cr && s.terminal {
			s.show()
			if s.open == s {
				s.pending, s.returned = append(s.pending, '\r'), true
			}
		} else {
			if len(s.line) == 0 && !cr && !s.afterCR && s.open != s {
				s.begin() // an empty line
			}
			s.finish()
		}
		s.afterCR, p = p[end] == '\r', p[end+1:]
	}
	if s.line = append(s.line, p...); len(s.line) >= maxLine {
		s.show()
	}
	s.flush()
}

// reveal shows an unfinished line, such as a prompt.
func (s *source) reveal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.show()
	s.flush()
}

// close ends an unfinished line.
func (s *source) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finish()
	s.flush()
}

func (s *source) begin() {
	if s.open != nil && s.open != s {
		s.pending = append(s.pending, '\n')
	}
	s.pending, s.open, s.returned = append(s.pending, s.prefix...), s, false
}

func (s *source) show() {
	if len(s.line) == 0 {
		return
	}
	if s.open != s || s.returned {
		s.begin()
	}
	s.pending, s.line = append(s.pending, s.line...), s.line[:0]
}

func (s *source) finish() {
	if s.show(); s.open == s {
		s.pending, s.open = append(s.pending, '\n'), nil
	}
}

func (s *sink) flush() {
	if len(s.pending) > 0 && s.failure.Load() == nil {
		if _, err := s.to.Write(s.pending); err != nil {
			s.failure.Store(&err)
		}
	}
	s.pending = s.pending[:0]
}
