package link

import (
	"context"
	"net"

	"golang.org/x/sys/unix"

	"github.com/braid-ml/braid/internal/wire"
)

// unsentBytes is how much a pipe to another host may hold beyond what is on the wire.
// The rest waits with the writer, where something more urgent can pass it.
const unsentBytes = 64 << 10

// Pipe is a plain byte stream to another node, over whichever link suits the two.
// One goroutine may read while another writes, and Close interrupts both.
type Pipe struct {
	// Node names the other end, and Topic is what the caller said that the pipe is for.
	Node, Topic string

	stream stream
}

// Pipe connects to a node as Dial does. The topic must not be empty.
func (d Dialer) Pipe(ctx context.Context, to *wire.Shard, topic string) (*Pipe, error) {
	o, err := d.open(ctx, to, topic)
	if err != nil {
		return nil, err
	}
	return &Pipe{Node: o.theirs.Node, Topic: topic, stream: o.stream}, nil
}

// tune sets up the socket of a pipe to another host, as far as the system lets it.
func tune(c net.Conn) {
	tcp, ok := c.(*net.TCPConn)
	if !ok || hostOf(c).IsLoopback() {
		return
	}
	set := func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentBytes)
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(set)
	}
}

func (p *Pipe) Read(into []byte) (int, error) { return p.stream.Read(into) }

func (p *Pipe) Write(data []byte) (int, error) {
	if err := p.WriteAll(net.Buffers{data}); err != nil {
		return 0, err
	}
	return len(data), nil
}

// WriteAll writes the parts as one, and uses up the list.
func (p *Pipe) WriteAll(parts net.Buffers) error { return p.stream.write(&parts, true) }

// Close ends the pipe.
func (p *Pipe) Close() error { return p.stream.Close() }
