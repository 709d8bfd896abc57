package communicator_test

import (
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
)

// proxy is a firewall with one open port number, in front of a shard. It counts
// the bytes of links, and can cut each link after a seeded number of them.
type proxy struct {
	addr     string
	bytes    atomic.Int64
	up, down atomic.Int64 // the bytes toward the shard, and from it
	cuts     atomic.Int64
	most     atomic.Int64 // a link is cut within so many bytes in either direction; 0 for never

	mu   sync.Mutex
	rand *rand.Rand
}

// behindProxy starts a shard that is reached only through a proxy.
func behindProxy(t *testing.T, most int64) (*proxy, communicator.Config) {
	t.Setenv("BRAID_TRANSPORT", "tcp")
	p, inner := &proxy{addr: freeAddr(t), rand: rand.New(rand.NewPCG(1, 2))}, freeAddr(t)
	p.most.Store(most)
	tcp, udp := must(net.Listen("tcp", p.addr)), must(net.ListenPacket("udp", p.addr))
	var wg sync.WaitGroup
	t.Cleanup(func() {
		tcp.Close()
		udp.Close()
		wg.Wait()
	})
	wg.Go(func() {
		to, packet := must(net.ResolveUDPAddr("udp", inner)), make([]byte, 1<<16)
		for n, _, err := udp.ReadFrom(packet); err == nil; n, _, err = udp.ReadFrom(packet) {
			_, _ = udp.WriteTo(packet[:n], to)
		}
	})
	wg.Go(func() {
		for c, err := tcp.Accept(); err == nil; c, err = tcp.Accept() {
			wg.Go(func() { p.relay(c, inner) })
		}
	})
	shardHere(t, actors.ShardConfig{Bind: inner, Advertise: p.addr})
	return p, communicator.Config{Seeds: []string{p.addr}}
}

func (p *proxy) relay(outer net.Conn, addr string) {
	defer outer.Close()
	first := make([]byte, 1)
	if _, err := outer.Read(first); err != nil {
		return
	}
	inner, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	_, _ = inner.Write(first)
	pass := func(to, from net.Conn, way *atomic.Int64) {
		defer outer.Close()
		defer inner.Close()
		if first[0] != 'B' { // gossip
			_, _ = io.Copy(to, from)
		} else if _, err := io.CopyN(counted{counted{to, way}, &p.bytes}, from, p.allowance()); err == nil {
			p.cuts.Add(1)
		}
	}
	var wg sync.WaitGroup
	wg.Go(func() { pass(inner, outer, &p.up) })
	pass(outer, inner, &p.down)
	wg.Wait()
}

func (p *proxy) allowance() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if most := p.most.Load(); most > 0 {
		return p.rand.Int64N(most)
	}
	return 1 << 62
}

type counted struct {
	io.Writer
	bytes *atomic.Int64
}

func (c counted) Write(p []byte) (int, error) {
	c.bytes.Add(int64(len(p)))
	return c.Writer.Write(p)
}
