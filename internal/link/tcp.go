package link

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// readAhead gathers small frames into one system call. Larger reads bypass it.
const readAhead = 32 << 10

type tcpStream struct {
	*bufio.Reader
	conn net.Conn
	raw  syscall.RawConn // nil if conn is not a bare socket

	// The state of a write that does not wait, kept here so that it does not allocate.
	parts *net.Buffers
	try   func(fd uintptr) bool
}

func newTCPStream(c net.Conn, read []byte) stream {
	s := &tcpStream{Reader: bufio.NewReaderSize(io.MultiReader(bytes.NewReader(read), c), readAhead), conn: c}
	if socket, ok := c.(syscall.Conn); ok {
		s.raw, _ = socket.SyscallConn()
	}
	if s.raw != nil && hostOf(c).IsLoopback() {
		_ = s.raw.Control(unpace)
	}
	s.try = func(fd uintptr) bool {
		// Writev allocates for more than 8 parts. On any error, the write that waits will say which.
		for len(*s.parts) > 0 {
			n, err := unix.Writev(int(fd), (*s.parts)[:min(len(*s.parts), 8)])
			if err != nil {
				break
			}
			consume(s.parts, n)
		}
		return true
	}
	return polled(s, read)
}

func (s *tcpStream) write(parts *net.Buffers, wait bool) (err error) {
	if wait {
		_, err = parts.WriteTo(s.conn)
	} else if s.parts = parts; s.raw != nil {
		err = s.raw.Write(s.try)
	}
	return err
}

func (s *tcpStream) Close() error   { return s.conn.Close() }
func (s *tcpStream) shared() *arena { return nil }
