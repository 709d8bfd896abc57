package link

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// socketMark is BRAID_MARK in cmd/libbraid/entry.c. It is set as the signal of asynchronous I/O, which is
// never turned on. Unlike a list of descriptors, that follows a socket through copies and ends with it.
const socketMark = 61

// Mark has the C library close a socket in forked children, which would otherwise hold its port and hide this process's death.
func Mark(socket any) {
	if c, ok := socket.(syscall.Conn); ok {
		if raw, err := c.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { mark(int(fd)) })
		}
	}
}

// If it fails, silence shows the death later.
func mark(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETSIG, socketMark) }
