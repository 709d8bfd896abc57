//go:build !linux

package link

import "golang.org/x/sys/unix"

func (d descriptor) read(p []byte) (int, error) { return unix.Read(int(d), p) }

func (s *rawTCP) writev(parts [][]byte) (int, error) {
	return unix.Writev(int(s.socket.descriptor), parts)
}

func pollNow(fds []unix.PollFd) (int, error) { return unix.Poll(fds, 0) }
