package meet

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// socketOwner returns the process that made the socket with this descriptor, or 0.
// Unlike the parent, it is the same behind a wrapper script.
func socketOwner(descriptor string) int {
	if fd, err := strconv.Atoi(descriptor); err == nil {
		if owner, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			return int(owner.Pid)
		}
	}
	return 0
}
