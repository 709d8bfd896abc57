package membership

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
)

// port is one port number, TCP and UDP, shared by gossip and links. It is memberlist's Transport.
type port struct {
	tcp       *net.TCPListener
	udp       *net.UDPConn
	advertise netip.AddrPort
	links     func(c net.Conn, read []byte)
	packets   chan *memberlist.Packet
	streams   chan net.Conn
	ctx       context.Context
	cancel    context.CancelFunc
	wg        sync.WaitGroup
}

func listen(bind, advertise netip.AddrPort, links func(net.Conn, []byte)) (*port, error) {
	p := &port{links: links, packets: make(chan *memberlist.Packet), streams: make(chan net.Conn)}
	err := p.bind(bind)
	// The system picks a free TCP port without looking at its UDP twin.
	for try := 0; errors.Is(err, syscall.EADDRINUSE) && bind.Port() == 0 && try < 20; try++ {
		err = p.bind(bind)
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, protocol.Errorf(protocol.ErrInvalid, "%w; stop what uses port %d, or choose another with --bind (Config.Bind)", err, bind.Port())
	}
	if err != nil {
		return nil, protocol.Errorf(protocol.ErrInvalid, "%w; check --bind (Config.Bind)", err)
	}
	if p.advertise = advertise; advertise.Port() == 0 {
		p.advertise = netip.AddrPortFrom(advertise.Addr(), p.tcp.Addr().(*net.TCPAddr).AddrPort().Port())
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.wg.Go(p.receive)
	p.wg.Go(func() { link.Accept(p.tcp, &p.wg, p.sort) })
	return p, nil
}

func (p *port) bind(addr netip.AddrPort) (err error) {
	if p.tcp, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr)); err != nil {
		return err
	}
	bound := netip.AddrPortFrom(addr.Addr(), p.tcp.Addr().(*net.TCPAddr).AddrPort().Port())
	if p.udp, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(bound)); err != nil {
		p.tcp.Close()
	}
	return err
}

// sort hands a connection to the links or to gossip, by its first byte.
func (p *port) sort(c net.Conn) {
	g := p.gossipConn(c)
	first := make([]byte, 1)
	_ = c.SetReadDeadline(time.Now().Add(10 * time.Second))
	if _, err := io.ReadFull(c, first); err != nil {
		g.Close()
		return
	}
	_ = c.SetReadDeadline(time.Time{})
	if first[0] == link.Magic[0] {
		if g.detach() && p.links != nil {
			p.links(c, first)
		}
		c.Close()
		return
	}
	g.reader = io.MultiReader(bytes.NewReader(first), c)
	select {
	case p.streams <- g:
	case <-p.ctx.Done():
	}
}

func (p *port) receive() {
	buffer := make([]byte, 1<<16)
	for {
		n, from, err := p.udp.ReadFrom(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil || n == 0 {
			continue
		}
		select {
		case p.packets <- &memberlist.Packet{Buf: bytes.Clone(buffer[:n]), From: from, Timestamp: time.Now()}:
		case <-p.ctx.Done():
		}
	}
}

// gossipConn closes with the port, since memberlist would wait out a frozen peer.
type gossipConn struct {
	net.Conn
	reader io.Reader
	detach func() bool
}

func (p *port) gossipConn(c net.Conn) *gossipConn {
	return &gossipConn{c, c, context.AfterFunc(p.ctx, func() { c.Close() })}
}

func (c *gossipConn) Read(b []byte) (int, error) { return c.reader.Read(b) }

func (c *gossipConn) Close() error {
	c.detach()
	return c.Conn.Close()
}

func (p *port) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return p.advertise.Addr().AsSlice(), int(p.advertise.Port()), nil
}

func (p *port) WriteTo(b []byte, addr string) (time.Time, error) {
	to, err := netip.ParseAddrPort(addr)
	if err == nil {
		_, err = p.udp.WriteToUDPAddrPort(b, to)
	}
	return time.Now(), err
}

func (p *port) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	c, err := (&net.Dialer{Timeout: timeout}).DialContext(p.ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return p.gossipConn(c), nil
}

func (p *port) PacketCh() <-chan *memberlist.Packet { return p.packets }
func (p *port) StreamCh() <-chan net.Conn           { return p.streams }

// Shutdown returns once the handlers of links have too.
func (p *port) Shutdown() error {
	p.cancel()
	err := errors.Join(p.tcp.Close(), p.udp.Close())
	p.wg.Wait()
	return err
}
