package shards

import (
	"net"

	"golang.org/x/sys/unix"
)

// unpace gives a socket the congestion control that braid's choose on loopback.
func unpace(c net.Conn) {
	if raw, err := c.(*net.TCPConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") })
	}
}
