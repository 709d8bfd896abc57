package link

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
)

const maxWaiting, maxAdmitted = 1024, 16384

// door is the gate of all listeners, since descriptors are the process's.
var door = newGate(openFiles())

func openFiles() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return 1024
	}
	return int(min(limit.Cur, 1<<20))
}

// gate bounds inbound connections. Those in their handshake are counted apart, and
// make room for newer ones, so that idle or slow strangers keep nobody out.
type gate struct {
	maxWaiting, maxAdmitted int

	mu       sync.Mutex
	waiting  []net.Conn // oldest first
	byHost   map[netip.Addr]int
	admitted map[net.Conn]bool
}

// newGate leaves descriptors for files and outbound connections.
func newGate(files int) *gate {
	return &gate{
		maxWaiting: max(1, min(maxWaiting, files/8)), maxAdmitted: min(maxAdmitted, files/2),
		byHost: map[netip.Addr]int{}, admitted: map[net.Conn]bool{},
	}
}

// enter closes, if need be, the oldest connection of the host that has most waiting.
func (g *gate) enter(c net.Conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.waiting) >= g.maxWaiting {
		most := 0
		for _, n := range g.byHost {
			most = max(most, n)
		}
		oldest := g.waiting[slices.IndexFunc(g.waiting, func(w net.Conn) bool { return g.byHost[hostOf(w)] == most })]
		g.stopWaiting(oldest)
		oldest.Close()
	}
	g.waiting = append(g.waiting, c)
	g.byHost[hostOf(c)]++
}

func (g *gate) admit(c net.Conn) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.admitted) >= g.maxAdmitted {
		return fmt.Errorf(`this node has its limit of %d connections; it is half of "ulimit -n", up to %d`, g.maxAdmitted, maxAdmitted)
	}
	if g.stopWaiting(c) {
		g.admitted[c] = true
	}
	return nil
}

func (g *gate) leave(c net.Conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stopWaiting(c)
	delete(g.admitted, c)
}

func (g *gate) stopWaiting(c net.Conn) bool {
	i := slices.Index(g.waiting, c)
	if i < 0 {
		return false
	}
	g.waiting = slices.Delete(g.waiting, i, i+1)
	host := hostOf(c)
	if g.byHost[host]--; g.byHost[host] == 0 {
		delete(g.byHost, host)
	}
	return true
}

// hostOf returns the zero address for a local socket.
func hostOf(c net.Conn) netip.Addr {
	tcp, _ := c.RemoteAddr().(*net.TCPAddr)
	return tcp.AddrPort().Addr()
}
