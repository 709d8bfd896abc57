package link

import (
	"errors"
	"net"
	"sync"
	"time"
)

// Accept handles each of a listener's connections on a goroutine of wg, until the listener closes.
func Accept(l net.Listener, wg *sync.WaitGroup, handle func(net.Conn)) {
	for {
		c, err := l.Accept()
		switch {
		case err == nil:
			wg.Go(func() { handle(c) })
		case errors.Is(err, net.ErrClosed):
			return
		default: // out of file descriptors, which passes
			time.Sleep(50 * time.Millisecond)
		}
	}
}
