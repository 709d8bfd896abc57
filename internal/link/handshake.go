package link

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/braid-ml/braid/internal/wire"
)

const (
	// Magic begins every greeting. Its first byte tells a link from gossip on a shared port.
	Magic = "BRAID"

	minVersion, maxVersion = 1, 1
	handshakeWait          = 10 * time.Second
)

// These mark a greeting that shows that dialling again is useless.
var (
	// ErrReplaced means that another node has the shard's address.
	ErrReplaced = errors.New("its address has another owner")
	// ErrRefused means that the shard is there, but of another version or cluster.
	ErrRefused = errors.New("handshake refused")
)

// Dialer opens connections for one node.
type Dialer struct {
	Node string
	// Beat is the time between heartbeats, in both directions.
	Beat time.Duration
	// TCPOnly keeps off shared memory.
	TCPOnly bool
}

// Dial connects to a shard: through shared memory if it runs on this host as
// this user, and otherwise over TCP.
func (d Dialer) Dial(ctx context.Context, shard *wire.Shard) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeWait)
	defer cancel()
	var s stream
	var roundTrip time.Duration
	if !d.TCPOnly {
		s = dialShared(shard.Name)
	}
	if s == nil {
		began := time.Now()
		c, err := new(net.Dialer).DialContext(ctx, "tcp", shard.Addr)
		if err != nil {
			return nil, err
		}
		s, roundTrip = newTCPStream(c, nil), time.Since(began)
	}
	mine := &wire.Greeting{
		MinVersion: minVersion, MaxVersion: maxVersion,
		Node: d.Node, Cluster: shard.Cluster, Target: shard.Name, Beat: int64(d.Beat),
	}
	theirs := new(wire.Greeting)
	err := guarded(ctx, s, func() error {
		if err := writeGreeting(s, mine); err != nil {
			return err
		}
		if err := readGreeting(s, theirs); err != nil {
			return err
		}
		return agree(mine, theirs)
	})
	if err != nil {
		return nil, err
	}
	c := newConn(s, theirs.Node, d.Beat, max(1, int(theirs.Credit)), nil)
	c.roundTrip = roundTrip
	return c, nil
}

// Acceptor answers greetings for one shard.
type Acceptor struct {
	Node string
	// Cluster returns the shard's cluster, or "" while it has none.
	Cluster func() string
	// Serve takes each call on its connection's reader, and must see it finished.
	Serve func(*Call)
}

// TCP takes over a connection, of which the bytes in read have been read.
func (a Acceptor) TCP(ctx context.Context, c net.Conn, read []byte) (*Conn, error) {
	return a.greet(ctx, newTCPStream(c, read))
}

func (a Acceptor) greet(ctx context.Context, s stream) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeWait)
	defer cancel()
	theirs := new(wire.Greeting)
	err := guarded(ctx, s, func() error {
		if err := readGreeting(s, theirs); err != nil {
			return err
		}
		mine := &wire.Greeting{MinVersion: minVersion, MaxVersion: maxVersion, Node: a.Node, Cluster: a.Cluster(), Credit: credit}
		// The caller gets a greeting even when refused, to tell its user why.
		return cmp.Or(writeGreeting(s, mine), agree(theirs, mine))
	})
	if err != nil {
		return nil, err
	}
	return newConn(s, theirs.Node, max(time.Duration(theirs.Beat), time.Millisecond), credit, a.Serve), nil
}

// agree is the judgement that both ends make of the two greetings.
func agree(caller, shard *wire.Greeting) error {
	switch {
	case caller.MinVersion > shard.MaxVersion || shard.MinVersion > caller.MaxVersion:
		return fmt.Errorf("%w: %s speaks protocol versions %d to %d, and %s speaks %d to %d; upgrade the older",
			ErrRefused, caller.Node, caller.MinVersion, caller.MaxVersion, shard.Node, shard.MinVersion, shard.MaxVersion)
	case caller.Target != shard.Node:
		return fmt.Errorf("%w, %s", ErrReplaced, shard.Node)
	case shard.Cluster != "" && caller.Cluster != shard.Cluster:
		return fmt.Errorf("%w: %s is in cluster %s, and %s in cluster %s",
			ErrRefused, caller.Node, caller.Cluster, shard.Node, shard.Cluster)
	}
	return nil
}

// guarded runs an exchange on s until ctx ends, and disposes of s if it fails.
func guarded(ctx context.Context, s stream, exchange func() error) error {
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

func readGreeting(s stream, g *wire.Greeting) error {
	var head [len(Magic) + 2]byte
	if _, err := io.ReadFull(s, head[:]); err != nil {
		return err
	}
	if string(head[:len(Magic)]) != Magic {
		return fmt.Errorf("%w, which is not braid", ErrReplaced)
	}
	body := make([]byte, binary.LittleEndian.Uint16(head[len(Magic):]))
	if _, err := io.ReadFull(s, body); err != nil {
		return err
	}
	return g.UnmarshalVT(body)
}
