package membership

import (
	"encoding/binary"
	"io"
	"net"
	"sync"
	"time"
)

const (
	tunnelPurpose = "braid-packets"
	// tunnelLife bounds how long a tunnel outlasts its use, a network's split, or a certificate.
	tunnelLife = 20 * time.Second
	// tunnelDepth is how many packets, of at most 1,400 bytes, wait for one peer. More are dropped, as UDP would.
	tunnelDepth = 32
	tunnelWait  = 2 * time.Second
)

// tunnels carry gossip's packets over TLS, one way, for nodes that have certificates but no secret to encrypt them with.
type tunnels struct {
	port *port
	wg   sync.WaitGroup

	mu     sync.Mutex
	queues map[string]chan []byte
}

// send never waits.
func (t *tunnels) send(packet []byte, addr string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.port.ctx.Err() != nil {
		return
	}
	queue := t.queues[addr]
	if queue == nil {
		queue = make(chan []byte, tunnelDepth)
		t.queues[addr] = queue
		t.wg.Go(func() { t.drain(addr, queue) })
	}
	select {
	case queue <- append(binary.LittleEndian.AppendUint16(nil, uint16(len(packet))), packet...):
	default:
	}
}

// drain opens one tunnel after another, until one ends with nothing queued.
func (t *tunnels) drain(addr string, queue chan []byte) {
	for more := true; more; {
		reached := t.carry(addr, queue)
		t.mu.Lock()
		if more = reached && len(queue) > 0 && t.port.ctx.Err() == nil; !more {
			delete(t.queues, addr)
		}
		t.mu.Unlock()
	}
}

// carry reports whether its tunnel served its whole life.
func (t *tunnels) carry(addr string, queue chan []byte) bool {
	c, err := t.port.dial(addr, tunnelWait, tunnelPurpose)
	if err != nil {
		return false
	}
	defer c.Close()
	_ = c.SetDeadline(time.Now().Add(tunnelLife + tunnelWait))
	hungUp := make(chan struct{})
	t.wg.Go(func() {
		_, _ = c.Read(make([]byte, 1))
		close(hungUp)
	})
	for end := time.After(tunnelLife); ; {
		select {
		case packet := <-queue:
			if _, err := c.Write(packet); err != nil {
				return false
			}
		case <-hungUp:
			return false
		case <-end:
			return true
		}
	}
}

func (t *tunnels) receive(c net.Conn) {
	_ = c.SetDeadline(time.Now().Add(2 * tunnelLife))
	for {
		var size uint16
		if binary.Read(c, binary.LittleEndian, &size) != nil || size == 0 {
			return
		}
		packet := make([]byte, size)
		if _, err := io.ReadFull(c, packet); err != nil {
			return
		}
		t.port.deliver(packet, c.RemoteAddr())
	}
}

// wait returns once the tunnels of a port that has been shut down have ended.
func (t *tunnels) wait() {
	t.mu.Lock()
	clear(t.queues) // and no send is still starting one
	t.mu.Unlock()
	t.wg.Wait()
}
