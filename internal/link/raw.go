package link

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Raw is a pipe that never waits, so that one goroutine can run many. It is not safe for concurrent use.
type Raw interface {
	// Read returns 0 and no error if nothing has come.
	Read(p []byte) (int, error)
	// Write consumes the list as far as it can. What is left must begin the next list.
	Write(parts *net.Buffers) error
	// Watch appends what to poll(2) for so that a Read or a Write may get on, unless one can already.
	Watch(fds []unix.PollFd, read, write bool) (_ []unix.PollFd, ready bool)
	// Check ends a Watch. It must also be called now and then, for Read to notice that the other end has died.
	Check()
	// Flight returns about how many bytes keep the path busy: its latest rate times its round trip.
	Flight() int
	// Slots returns the memory that both ends see, of which TCP has none.
	Slots() Slots
	Close() error
}

// Raw takes over the pipe, which must not be in use. If it fails, the pipe is closed.
func (p *Pipe) Raw() (Raw, error) {
	defer p.Close() // the Raw has descriptors of its own
	return p.stream.(unblocker).unblock()
}

// unblocker is every stream that a handshake makes.
type unblocker interface{ unblock() (Raw, error) }

// descriptor is a socket outside Go's poller, which would wake a thread for every arrival.
type descriptor int

func detach(c any) (d descriptor, err error) {
	socket, ok := c.(syscall.Conn)
	if !ok {
		return 0, fmt.Errorf("a %T is not a socket", c)
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	var copied int
	closed := raw.Control(func(fd uintptr) { copied, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	return descriptor(copied), errors.Join(closed, err)
}

// Read says that nothing has come in the one way that crypto/tls recovers from.
func (d descriptor) Read(p []byte) (int, error) {
	switch n, err := d.read(p); {
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR):
		return 0, os.ErrDeadlineExceeded
	case err != nil:
		return 0, err
	case n == 0:
		return 0, io.EOF
	default:
		return n, nil
	}
}

func (d descriptor) Write(p []byte) (int, error) { return unix.Write(int(d), p) }
func (d descriptor) Close() error                { return unix.Close(int(d)) }

// rawTCP is a stream that never waits, whatever it is told.
type rawTCP struct {
	*bufio.Reader
	socket  *socket
	vectors []unix.Iovec // room for a write
}

func (s *tcpStream) unblock() (Raw, error) {
	d, err := detach(s.conn)
	if err != nil {
		return nil, err
	}
	_ = unix.SetsockoptInt(int(d), unix.SOL_SOCKET, unix.SO_RCVLOWAT, 1)
	socket := &socket{descriptor: d}
	ahead, _ := s.Peek(s.Buffered())
	return &rawSocket{&rawTCP{Reader: bufio.NewReaderSize(io.MultiReader(bytes.NewReader(ahead), socket), readAhead), socket: socket}, socket}, nil
}

func (s *rawTCP) write(parts *net.Buffers, _ bool) error {
	for len(*parts) > 0 {
		n, err := s.writev((*parts)[:min(len(*parts), 1024)])
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
			break
		} else if err != nil {
			return err
		}
		consume(parts, n)
	}
	return nil
}

func (s *rawTCP) Close() error   { return s.socket.Close() }
func (s *rawTCP) shared() *arena { return nil }

func (s *tlsStream) unblock() (Raw, error) {
	beneath, err := s.stream.(unblocker).unblock()
	if err != nil {
		return nil, err
	}
	raw := beneath.(*rawSocket)
	sealed := *s // the pipe goes on to close the stream that it had
	sealed.stream, sealed.under.stream, raw.stream = raw.stream, raw.stream, &sealed
	return raw, nil
}

// rawSocket is the Raw of TCP, with or without TLS.
type rawSocket struct {
	stream stream
	socket *socket
}

func (r *rawSocket) Read(p []byte) (int, error) {
	n, err := r.stream.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return n, nil
	}
	return n, err
}

func (r *rawSocket) Write(parts *net.Buffers) error { return r.stream.write(parts, false) }
func (r *rawSocket) Check()                         {}
func (r *rawSocket) Slots() Slots                   { return Slots{} }
func (r *rawSocket) Close() error                   { return r.socket.Close() }

// Watch relies on the caller having read until nothing came, since poll(2) does not see what was read ahead.
func (r *rawSocket) Watch(fds []unix.PollFd, read, write bool) ([]unix.PollFd, bool) {
	fd := unix.PollFd{Fd: int32(r.socket.descriptor)}
	if read {
		fd.Events |= unix.POLLIN
	}
	if write {
		fd.Events |= unix.POLLOUT
	}
	if fd.Events == 0 {
		return fds, false
	}
	return append(fds, fd), false
}
