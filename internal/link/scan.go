package link

import (
	"os"

	"golang.org/x/sys/unix"
)

// Scanner spares a pass over many Raws the reads that would find nothing, each of which is a system call.
// A Raw that has been added reads only what had come by the last Scan, or came while it was reading.
type Scanner struct {
	sockets []*socket
	fds     []unix.PollFd
}

// Add includes r, if it is one whose reads cost anything.
func (s *Scanner) Add(r Raw) {
	if r, ok := r.(*rawSocket); ok {
		r.socket.scanned = true
		s.sockets, s.fds = append(s.sockets, r.socket), append(s.fds, unix.PollFd{Events: unix.POLLIN})
	}
}

// Scan begins a pass.
func (s *Scanner) Scan() {
	known := false
	if len(s.sockets) > 1 { // to ask about one costs as much as to read it
		for i, socket := range s.sockets {
			s.fds[i].Fd = int32(socket.descriptor)
		}
		_, err := pollNow(s.fds)
		known = err == nil
	}
	for i, socket := range s.sockets {
		socket.dry = known && s.fds[i].Revents == 0
	}
}

// socket is a TCP descriptor, and what a Scanner knows of it.
type socket struct {
	descriptor
	scanned, dry bool
}

func (s *socket) Read(p []byte) (int, error) {
	if s.dry {
		return 0, os.ErrDeadlineExceeded
	}
	n, err := s.descriptor.Read(p)
	s.dry = s.scanned && n < len(p)
	return n, err
}

// Close leaves a number that poll(2) ignores, since the old one may be given to another file.
func (s *socket) Close() error {
	d := s.descriptor
	s.descriptor = -1
	return d.Close()
}
