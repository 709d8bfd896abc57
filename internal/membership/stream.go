package membership

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/secure"
)

const (
	// labelByte begins memberlist's packets, and its streams where they are in the clear.
	labelByte     = 244
	streamPurpose = "braid-gossip"
	handshakeWait = 10 * time.Second
	// maxStream is what a gossip stream may bring: the list of maxMembers, and as many that have died.
	maxStream = 8 << 20
)

// sort hands a connection to the links or to gossip, by its first byte, and returns when they are done with it.
func (p *port) sort(c net.Conn) {
	g := p.gossipConn(c)
	given := false
	defer func() {
		if !given {
			g.Close()
		}
	}()
	first := make([]byte, 1)
	_ = c.SetDeadline(time.Now().Add(handshakeWait))
	if _, err := io.ReadFull(c, first); err != nil {
		return
	}
	g.reader = io.MultiReader(bytes.NewReader(first), c)
	switch {
	case first[0] == link.Magic[0]:
		if _ = c.SetDeadline(time.Time{}); g.detach() && p.links != nil {
			given = true
			p.links(c, first)
		}
	case p.keys == nil && first[0] == labelByte:
		p.exchange(g) // it proves nothing, so it is never admitted
	case p.keys == nil || first[0] != secure.Hello:
		_ = p.keys.Refuse(c)
	default:
		t, err := p.keys.Server(g, streamPurpose, tunnelPurpose)
		if err != nil || link.Admit(c) != nil {
			return
		}
		if t.ConnectionState().NegotiatedProtocol == streamPurpose {
			p.exchange(t)
		} else if p.tunnels != nil {
			p.tunnels.receive(t)
		}
	}
}

// exchange lends a stream to memberlist, which gives it a deadline.
func (p *port) exchange(c net.Conn) {
	ctx, done := context.WithCancel(p.ctx)
	defer done()
	select {
	case p.streams <- &boundedConn{c, io.LimitReader(c, maxStream), done}:
		<-ctx.Done()
	case <-ctx.Done():
	}
}

// boundedConn is a stream as memberlist gets it.
type boundedConn struct {
	net.Conn
	reader io.Reader
	closed func()
}

func (c *boundedConn) Read(b []byte) (int, error) { return c.reader.Read(b) }

func (c *boundedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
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

func (p *port) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	c, err := p.dial(addr, timeout, streamPurpose)
	if err != nil {
		return nil, err
	}
	return &boundedConn{c, io.LimitReader(c, maxStream), func() {}}, nil
}

// dial returns a connection whose deadline is the end of the timeout, over TLS if the node has keys.
func (p *port) dial(addr string, timeout time.Duration, purpose string) (net.Conn, error) {
	deadline := time.Now().Add(timeout)
	c, err := (&net.Dialer{Deadline: deadline}).DialContext(p.ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	g := p.gossipConn(c)
	if _ = c.SetDeadline(deadline); p.keys == nil {
		return g, nil
	}
	t, err := p.keys.Client(g, purpose)
	if err != nil {
		g.Close()
		return nil, err
	}
	return t, nil
}

// diagnose says why gossip with an address has failed.
func (p *port) diagnose(addr string) error {
	c, err := p.dial(addr, time.Second, streamPurpose)
	if err == nil {
		defer c.Close()
	}
	if err == nil && p.keys == nil {
		// A node answers a first byte that means nothing by naming its kinds of keys.
		answer := make([]byte, secure.RefusalSize)
		_, _ = c.Write([]byte{0})
		_, _ = io.ReadFull(c, answer)
		err = p.keys.Denial(answer)
	}
	op, _ := errors.AsType[*net.OpError](err)
	errno, isErrno := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, ErrDenied):
		return err
	case op == nil || op.Op != "dial":
		return errors.New("it accepts connections but does not answer as braid")
	case isErrno:
		return errno
	}
	return errors.New("no answer")
}
