package membership

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/secure"
)

// port is one port number, TCP and UDP, shared by gossip and links. It is memberlist's Transport.
type port struct {
	tcp       *net.TCPListener
	udp       *net.UDPConn
	advertise netip.AddrPort
	keys      *secure.Keys
	tunnels   *tunnels // nil unless packets go over TLS
	links     func(c net.Conn, read []byte)
	packets   chan *memberlist.Packet
	streams   chan net.Conn
	ctx       context.Context
	cancel    context.CancelFunc
	wg        sync.WaitGroup
}

func listen(bind, advertise netip.AddrPort, keys *secure.Keys, links func(net.Conn, []byte)) (*port, error) {
	p := &port{keys: keys, links: links, packets: make(chan *memberlist.Packet), streams: make(chan net.Conn)}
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
	if keys != nil && keys.Gossip() == nil {
		p.tunnels = &tunnels{port: p, queues: map[string]chan []byte{}}
	}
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
		return err
	}
	link.Mark(p.tcp)
	link.Mark(p.udp)
	return nil
}

func (p *port) receive() {
	buffer := make([]byte, 1<<16)
	for {
		n, from, err := p.udp.ReadFrom(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil && p.takes(buffer[:n]) {
			p.deliver(bytes.Clone(buffer[:n]), from)
		}
	}
}

// sealed begins an encrypted packet: memberlist's label, and the version of its encryption. Nothing
// authenticates the version, and memberlist can panic on a real packet in which that is changed to 0.
var sealed = append(append([]byte{labelByte, byte(len(label))}, label...), 1)

// takes reports whether a datagram may go to memberlist.
func (p *port) takes(packet []byte) bool {
	if p.keys == nil {
		return len(packet) > 0
	}
	return p.tunnels == nil && bytes.HasPrefix(packet, sealed)
}

func (p *port) deliver(packet []byte, from net.Addr) {
	select {
	case p.packets <- &memberlist.Packet{Buf: packet, From: from, Timestamp: time.Now()}:
	case <-p.ctx.Done():
	}
}

func (p *port) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return p.advertise.Addr().AsSlice(), int(p.advertise.Port()), nil
}

func (p *port) WriteTo(b []byte, addr string) (time.Time, error) {
	if p.tunnels != nil {
		p.tunnels.send(b, addr)
		return time.Now(), nil
	}
	to, err := netip.ParseAddrPort(addr)
	switch {
	case err != nil:
	case to.Addr().Is4() == p.advertise.Addr().Is4():
		_, err = p.udp.WriteToUDPAddrPort(b, to)
	default:
		err = sendAcross(b, to)
	}
	return time.Now(), err
}

// sendAcross sends to the other IP family, which the port's socket may not reach. Answers go to the address in the packet.
func sendAcross(b []byte, to netip.AddrPort) error {
	c, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = c.Write(b)
	return err
}

func (p *port) PacketCh() <-chan *memberlist.Packet { return p.packets }
func (p *port) StreamCh() <-chan net.Conn           { return p.streams }

// Shutdown returns once the handlers of links have too.
func (p *port) Shutdown() error {
	p.cancel()
	err := errors.Join(p.tcp.Close(), p.udp.Close())
	if p.tunnels != nil {
		p.tunnels.wait()
	}
	p.wg.Wait()
	return err
}
