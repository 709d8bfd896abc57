package link

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Calls on a socket that never waits need not tell Go's scheduler. Told, it gives the caller's
// processor away during a long copy, and its monitor then wakes every 20 µs to look for more.

func (d descriptor) read(p []byte) (int, error) {
	return result(unix.RawSyscall(unix.SYS_READ, uintptr(d), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p))))
}

func (s *rawTCP) writev(parts [][]byte) (int, error) {
	s.vectors = s.vectors[:0]
	for _, part := range parts {
		v := unix.Iovec{Base: unsafe.SliceData(part)}
		v.SetLen(len(part))
		s.vectors = append(s.vectors, v)
	}
	defer clear(s.vectors)
	return result(unix.RawSyscall(unix.SYS_WRITEV, uintptr(s.socket.descriptor), uintptr(unsafe.Pointer(&s.vectors[0])), uintptr(len(parts))))
}

func result(n, _ uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

func pollNow(fds []unix.PollFd) (int, error) {
	var now unix.Timespec
	return result(unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fds[0])), uintptr(len(fds)), uintptr(unsafe.Pointer(&now)), 0, 0, 0))
}
