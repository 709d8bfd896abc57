package link

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/secure"
	"github.com/braid-ml/braid/internal/wire"
)

const (
	// Magic begins every greeting. Its first byte tells a link from gossip on a shared port,
	// and so goes before a link's TLS too.
	Magic = "BRAID"

	// The versions cover the layout of shared memory too.
	minVersion, maxVersion = 3, 3
	handshakeWait          = 10 * time.Second
	maxGreeting            = 4 << 10
	// maxBeat bounds how long a caller can stay silent and keep its connection.
	maxBeat = 10 * time.Second
)

// These mark a greeting that shows that dialling again is useless.
var (
	// ErrReplaced means that another node, or one of another cluster, has the shard's address.
	ErrReplaced = errors.New("its address has another owner")
	// ErrRefused means that the shard is there, but of another version, or with other keys.
	ErrRefused = errors.New("handshake refused")
)

var errEncrypted = errors.New("the other end speaks TLS")

// Dialer opens connections for one node.
type Dialer struct {
	Node string
	// Beat is the time between heartbeats, in both directions.
	Beat time.Duration
	// TCPOnly keeps off shared memory.
	TCPOnly bool
	// Traffic, if not nil, counts the frames of all its connections.
	Traffic *Traffic
	Keys    *secure.Keys
}

// TCPOnly reads the value of BRAID_TRANSPORT, for the Dialer's field.
func TCPOnly(transport string) (bool, error) {
	if transport != "" && transport != "tcp" {
		return false, protocol.Errorf(protocol.ErrInvalid, "BRAID_TRANSPORT is %q; set it to tcp, or unset it to use shared memory on one host", transport)
	}
	return transport == "tcp", nil
}

// Dial connects to a shard: through shared memory if it runs on this host as
// this user, and otherwise over TCP.
func (d Dialer) Dial(ctx context.Context, shard *wire.Shard) (*Conn, error) {
	o, err := d.open(ctx, shard, "")
	if err != nil {
		return nil, err
	}
	c := newConn(o.stream, o.theirs.Node, d.Beat, max(1, int(o.theirs.Credit)), nil)
	c.traffic, c.roundTrip = d.Traffic, o.roundTrip
	return c, nil
}

// opened is a stream whose greetings are over.
type opened struct {
	stream    stream
	theirs    *wire.Greeting
	roundTrip time.Duration
}

func (d Dialer) open(ctx context.Context, shard *wire.Shard, topic string) (opened, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeWait)
	defer cancel()
	if !d.TCPOnly {
		if s := dialShared(ctx, shard.Name, d.Keys); s != nil {
			// A shard that hangs up here, as one with keys does on a caller without, says why over TCP.
			if theirs, err := d.greet(ctx, s, shard, topic); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
				return opened{stream: s, theirs: theirs}, err
			}
		}
	}
	began := time.Now()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", shard.Addr)
	if err != nil {
		return opened{}, err
	}
	Mark(socket)
	s, roundTrip := newTCPStream(socket, nil), time.Since(began)
	if topic != "" {
		tune(socket)
	}
	if d.Keys != nil {
		err := guarded(ctx, socket, func() (err error) {
			if _, err = io.WriteString(socket, Magic[:1]); err == nil {
				s, err = encrypt(s, socket, func(c net.Conn) (*tls.Conn, error) { return d.Keys.Client(c, tcpPurpose) })
			}
			return refused(err)
		})
		if err != nil {
			return opened{}, err
		}
	}
	theirs, err := d.greet(ctx, s, shard, topic)
	return opened{s, theirs, roundTrip}, err
}

// refused marks a failure to prove the keys.
func refused(err error) error {
	if errors.Is(err, secure.ErrDenied) {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return err
}

func (d Dialer) greet(ctx context.Context, s stream, shard *wire.Shard, topic string) (*wire.Greeting, error) {
	mine := &wire.Greeting{
		MinVersion: minVersion, MaxVersion: maxVersion,
		Node: d.Node, Cluster: shard.Cluster, Target: shard.Name, Beat: int64(d.Beat), Topic: topic,
	}
	theirs := new(wire.Greeting)
	return theirs, guarded(ctx, s, func() error {
		if err := writeGreeting(s, mine); err != nil {
			return err
		}
		if err := readGreeting(s, theirs); err != nil {
			return err
		}
		return agree(mine, theirs)
	})
}

// Acceptor answers greetings for one node.
type Acceptor struct {
	Node string
	// Cluster, if not nil, returns the shard's cluster, or "" while it has none.
	Cluster func() string
	// Serve takes each call on its connection's reader, and must see it finished. If nil, only pipes are taken.
	Serve func(*Call)
	// Pipes, if not nil, takes over each pipe. The method that accepted it then returns no Conn and no error.
	Pipes func(*Pipe)
	Keys  *secure.Keys
}

// TCP takes over a connection, of which the bytes in read have been read.
func (a Acceptor) TCP(ctx context.Context, c net.Conn, read []byte) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeWait)
	defer cancel()
	s := newTCPStream(c, read)
	if a.Keys != nil {
		err := guarded(ctx, c, func() (err error) {
			if _, err = io.ReadFull(s, make([]byte, 1)); err == nil {
				s, err = encrypt(s, c, func(c net.Conn) (*tls.Conn, error) { return a.Keys.Server(c, tcpPurpose) })
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return a.greet(ctx, s, c)
}

// greet answers the greeting on s, which came of accepting c.
func (a Acceptor) greet(ctx context.Context, s stream, c net.Conn) (*Conn, error) {
	theirs := new(wire.Greeting)
	err := guarded(ctx, s, func() error {
		err := readGreeting(s, theirs)
		if errors.Is(err, errEncrypted) && a.Keys == nil {
			return a.Keys.Refuse(c)
		}
		if err == nil {
			err = Admit(c)
		}
		if err != nil {
			return err
		}
		mine := &wire.Greeting{MinVersion: minVersion, MaxVersion: maxVersion, Node: a.Node, Credit: credit}
		if a.Cluster != nil {
			mine.Cluster = a.Cluster()
		}
		if a.Pipes != nil {
			mine.Topic = theirs.Topic
		}
		if a.Serve == nil && theirs.Topic == "" {
			return fmt.Errorf("%s took this node for a shard", theirs.Node)
		}
		// The caller gets a greeting even when refused, to tell its user why.
		return cmp.Or(writeGreeting(s, mine), agree(theirs, mine))
	})
	if err != nil {
		return nil, err
	}
	if theirs.Topic != "" {
		tune(c)
		a.Pipes(&Pipe{Node: theirs.Node, Topic: theirs.Topic, stream: s})
		return nil, nil
	}
	return newConn(s, theirs.Node, max(time.Duration(theirs.Beat), time.Millisecond), credit, a.Serve), nil
}

// agree is the judgement that both ends make of the two greetings.
func agree(caller, shard *wire.Greeting) error {
	switch {
	case caller.MinVersion > shard.MaxVersion || shard.MinVersion > caller.MaxVersion:
		return fmt.Errorf("%w: %s speaks protocol versions %d to %d, and %s speaks %d to %d; upgrade the older",
			ErrRefused, caller.Node, caller.MinVersion, caller.MaxVersion, shard.Node, shard.MinVersion, shard.MaxVersion)
	case caller.Beat > int64(maxBeat):
		return fmt.Errorf("%w: %s asks for %v between heartbeats, and the limit is %v", ErrRefused, caller.Node, time.Duration(caller.Beat), maxBeat)
	case caller.Target != shard.Node:
		return fmt.Errorf("%w, %s", ErrReplaced, shard.Node)
	case shard.Cluster != "" && caller.Cluster != shard.Cluster:
		return fmt.Errorf("%w: %s is in cluster %s, and %s in cluster %s",
			ErrReplaced, caller.Node, caller.Cluster, shard.Node, shard.Cluster)
	case caller.Topic != shard.Topic:
		return fmt.Errorf("%w: %s takes no part in collectives; upgrade it", ErrRefused, shard.Node)
	}
	return nil
}

// guarded runs an exchange on s until ctx ends, and disposes of s if it fails.
func guarded(ctx context.Context, s io.Closer, exchange func() error) error {
	stop := context.AfterFunc(ctx, func() { s.Close() })
	err := exchange()
	if !stop() {
		err = errors.New("no answer to the greeting")
	}
	if err != nil {
		s.Close()
	}
	return err
}

func writeGreeting(s stream, g *wire.Greeting) error {
	body, err := g.MarshalVT()
	if err != nil {
		return err
	}
	return s.write(&net.Buffers{binary.LittleEndian.AppendUint16([]byte(Magic), uint16(len(body))), body}, true)
}

func readGreeting(s io.Reader, g *wire.Greeting) error {
	var head [len(Magic) + 2]byte
	if _, err := io.ReadFull(s, head[:len(Magic)]); err != nil {
		return err
	}
	// Only a node without keys gets as far as this, and is then refused.
	switch denial := (*secure.Keys)(nil).Denial(head[:len(Magic)]); {
	case denial != nil:
		return refused(denial)
	case head[0] == Magic[0] && head[1] == secure.Hello:
		return errEncrypted
	case string(head[:len(Magic)]) != Magic:
		return fmt.Errorf("%w, which is not braid", ErrReplaced)
	}
	if _, err := io.ReadFull(s, head[len(Magic):]); err != nil {
		return err
	}
	size := binary.LittleEndian.Uint16(head[len(Magic):])
	if size > maxGreeting {
		return fmt.Errorf("a greeting of %d bytes is over the limit of %d", size, maxGreeting)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(s, body); err != nil {
		return err
	}
	if err := g.UnmarshalVT(body); err != nil {
		return err
	}
	if !Printable(g.Node) || !Printable(g.Cluster) || !Printable(g.Target) || !Printable(g.Topic) {
		return errors.New("a greeting has a malformed name")
	}
	return nil
}

// Printable reports whether a name that a peer gives a node or a cluster is fit for logs and errors.
func Printable(name string) bool {
	return len(name) <= protocol.MaxName && !strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' })
}
