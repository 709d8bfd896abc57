package link

import (
	"errors"
	"net"
	"sync"
	"time"
)

// Accept handles each of a listener's connections on a goroutine of wg, until the listener closes.
// Until a connection is admitted, it may be closed to make room. It counts until handle returns.
func Accept(l net.Listener, wg *sync.WaitGroup, handle func(net.Conn)) {
	Mark(l)
	for {
		c, err := l.Accept()
		switch {
		case err == nil:
			Mark(c)
			door.enter(c)
			wg.Go(func() {
				defer door.leave(c)
				handle(c)
			})
		case errors.Is(err, net.ErrClosed):
			return
		default: // out of file descriptors, which passes
			time.Sleep(50 * time.Millisecond)
		}
	}
}

// Admit marks a connection from Accept as past its handshake. It fails if there are too many.
func Admit(c net.Conn) error { return door.admit(c) }
