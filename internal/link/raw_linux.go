package link

import (
	"errors"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// rawShared is the Raw of shared memory.
type rawShared struct {
	in, out *ring
	ended   bool
}

// rawBell is a bell that is only rung and polled.
type rawBell struct{ descriptor }

func (rawBell) SetReadDeadline(time.Time) error { return errors.ErrUnsupported }

func (s *sharedStream) unblock() (Raw, error) {
	in, err := detach(s.in.bell)
	if err != nil {
		return nil, err
	}
	out, err := detach(s.out.bell)
	if err != nil {
		in.Close()
		return nil, err
	}
	return &rawShared{in: s.in.with(rawBell{in}), out: s.out.with(rawBell{out})}, nil
}

func (r *ring) with(b bell) *ring {
	return &ring{mapping: r.mapping, reader: r.reader, writer: r.writer, data: r.data, bell: b}
}

func (r *rawShared) Read(p []byte) (int, error) {
	switch {
	case r.in.readable():
		return r.in.read(p)
	case r.ended:
		return 0, io.EOF
	}
	return 0, nil
}

func (r *rawShared) Write(parts *net.Buffers) error { return r.out.write(parts, false) }

func (r *rawShared) Watch(fds []unix.PollFd, read, write bool) (_ []unix.PollFd, ready bool) {
	if r.ended {
		return fds, read
	}
	if read {
		r.in.reader.asleep.Store(true)
		fds = append(fds, unix.PollFd{Fd: int32(r.in.bell.(rawBell).descriptor), Events: unix.POLLIN})
	}
	if write {
		r.out.writer.asleep.Store(true)
		fds = append(fds, unix.PollFd{Fd: int32(r.out.bell.(rawBell).descriptor), Events: unix.POLLIN})
	}
	return fds, read && r.in.readable() || write && r.out.writable()
}

func (r *rawShared) Check() {
	r.in.reader.asleep.Store(false)
	r.out.writer.asleep.Store(false)
	for _, ring := range [...]*ring{r.in, r.out} {
		var err error
		for err == nil {
			_, err = ring.bell.Read(ring.chime[:])
		}
		r.ended = r.ended || !errors.Is(err, os.ErrDeadlineExceeded)
	}
}

func (r *rawShared) Slots() Slots { return Slots{r.in.mapping} }
func (r *rawShared) Flight() int  { return ringSize / 2 }
func (r *rawShared) Close() error { return errors.Join(r.in.close(), r.out.close()) }

func (r *rawSocket) Flight() int {
	info, err := unix.GetsockoptTCPInfo(int(r.socket.descriptor), unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0
	}
	// A millisecond more covers waking the processes at both ends.
	return int(info.Delivery_rate * (uint64(min(info.Min_rtt, 1e6)) + 1e3) / 1e6)
}

// unpace picks a congestion control for loopback, where there is no congestion. Pacing, as under BBR, costs a sixth of the speed.
func unpace(fd uintptr) {
	_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
}
