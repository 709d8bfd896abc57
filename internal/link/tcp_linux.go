package link

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// hushBytes is a low-water mark that arrivals seldom reach.
const hushBytes = 2 * maxChunk

// polledTCP is a TCP stream that spins before it sleeps, and that callers can poll.
// Its fields belong to whoever has the reader's turn, but for those of await.
type polledTCP struct {
	*tcpStream
	spinner spinner
	serving bool // whether this is the shard's end, which nobody polls

	// These hold the arguments and results of the closures, which are made once so that no call allocates.
	into               []byte
	n, lowWater        int
	err                error
	recv, count, limit func(fd uintptr)

	ended bool // of await
	probe func(fd uintptr) bool
}

func polled(tcp *tcpStream, read []byte) stream {
	if tcp.raw == nil {
		return tcp
	}
	s := &polledTCP{tcpStream: tcp, serving: len(read) > 0, lowWater: 1}
	s.Reader = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(read), readerFunc(s.receive)), readAhead)
	s.recv = func(fd uintptr) { s.n, s.err = unix.Read(int(fd), s.into) }
	s.count = func(fd uintptr) { s.n, _ = unix.IoctlGetInt(int(fd), unix.SIOCINQ) }
	s.limit = func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVLOWAT, s.lowWater) }
	s.probe = func(fd uintptr) bool {
		fds := [1]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN | unix.POLLRDHUP}}
		_, err := unix.Poll(fds[:], 0)
		s.ended = fds[0].Revents&^unix.POLLIN != 0
		return err != nil || fds[0].Revents != 0
	}
	return s
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (s *polledTCP) receive(p []byte) (int, error) {
	s.into, s.n = p, 0
	arrived := func() bool { return s.raw.Control(s.recv) != nil || !errors.Is(s.err, unix.EAGAIN) }
	if (arrived() || !s.spinner.rests() && s.spinner.spin(arrived)) && s.n > 0 {
		n := s.n
		if s.serving && n >= smallBytes {
			s.hush(true)
		}
		return n, nil
	}
	s.hush(false)
	for { // this read also reports the end, or the error
		n, err := s.conn.Read(p)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		_ = s.conn.SetReadDeadline(time.Time{})
	}
}

func (s *polledTCP) await() error {
	err := s.raw.Read(s.probe)
	if errors.Is(err, os.ErrDeadlineExceeded) { // from poll
		return s.conn.SetReadDeadline(time.Time{})
	}
	if err == nil && s.ended {
		return io.EOF
	}
	return err
}

func (s *polledTCP) holds(n int) bool {
	if s.n = 0; s.Buffered() < n {
		_ = s.raw.Control(s.count)
	}
	return s.Buffered()+s.n >= n
}

func (s *polledTCP) peek(p []byte) bool {
	if !s.holds(len(p)) {
		return false
	}
	head, _ := s.Peek(len(p))
	return copy(p, head) == len(p)
}

// hush keeps arrivals from waking a thread, which would only take a core from the one that is reading.
func (s *polledTCP) hush(on bool) {
	lowWater := 1
	if on {
		lowWater = hushBytes
	}
	if lowWater != s.lowWater {
		s.lowWater = lowWater
		_ = s.raw.Control(s.limit)
	}
}

func (s *polledTCP) poll(on bool) {
	// Lowering the mark wakes the reader for what the socket holds, but not for what was read ahead.
	if s.hush(on); !on && s.Buffered() > 0 {
		s.wake()
	}
}

func (s *polledTCP) wake() { _ = s.conn.SetReadDeadline(time.Unix(1, 0)) }

func (s *polledTCP) rest() { s.spinner.skip() }
