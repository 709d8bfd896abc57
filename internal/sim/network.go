package sim

import (
	"bytes"
	"slices"
	"time"

	"github.com/braid-ml/braid/internal/host"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// As real links have them.
const (
	framePrefix           = 28
	outOfReach, dropAfter = 3 * time.Second, 8 * time.Second
	redialEvery           = 250 * time.Millisecond
)

// line models a node's link to a shard: it keeps calls across connections, and fails as a real one does.
type line struct {
	*sim
	from, to *node
	shard    *wire.Shard
	calls    []*link.Call // unanswered
	conn     *conn
	dialling bool
	down     time.Duration // spent dialling
}

type conn struct {
	arrivals [2][2]time.Duration // the last in each direction, of control and of other frames
	stuck    []func()            // frames that a cut holds up, as TCP would
	quiet    time.Duration       // since when, or 0
}

func (n *node) newLine(shard *wire.Shard) *line {
	l := &line{sim: n.sim, from: n, shard: shard}
	l.to = n.nodes[slices.IndexFunc(n.nodes, func(other *node) bool { return other.name == shard.Name })]
	n.lines = append(n.lines, l)
	return l
}

func (*line) Conn() *link.Conn { return nil }

func (l *line) Send(call *link.Call) {
	if l.calls = append(l.calls, call); l.conn != nil {
		l.transmit(call)
	} else {
		l.dial(0)
	}
}

func (s *sim) latency() time.Duration {
	if s.slow > 0 && s.oneIn(4) {
		return s.between(0, 150*time.Millisecond)
	}
	return s.between(100*time.Microsecond, time.Millisecond)
}

func (s *sim) apart(a, b *node) bool { return s.cuts[[2]*node{a, b}] > 0 }

func (l *line) blocked() bool {
	return l.apart(l.from, l.to) || l.to.state == vanished || l.from.state == vanished
}

func (l *line) reachable() bool {
	return l.conn != nil && (l.conn.quiet == 0 || l.now-l.conn.quiet < outOfReach)
}

// carry has one end run arrive after the frames before it, unless the connection has ended by then.
func (l *line) carry(c *conn, back bool, priority int32, arrive func()) {
	if l.conn != c {
		return
	}
	if l.blocked() {
		c.stuck = append(c.stuck, func() { l.carry(c, back, priority, arrive) })
		return
	}
	end, lanes := l.to, &c.arrivals[0]
	if back {
		end, lanes = l.from, &c.arrivals[1]
	}
	last := &lanes[0]
	if priority != link.Control {
		last = &lanes[1]
	}
	*last = max(*last, l.now+l.latency())
	l.at(*last, end, func() {
		if l.conn == c {
			arrive()
		}
	})
}

type message interface {
	MarshalVT() ([]byte, error)
	UnmarshalVT([]byte) error
}

// pack encodes a frame, so that the two ends share no memory, and returns how to decode it.
func (l *line) pack(op wire.Op, header message, payload *link.Buffer) func(message) *link.Buffer {
	data, err := header.MarshalVT()
	body := bytes.Clone(payload.Bytes())
	switch size := framePrefix + len(data) + len(body); op {
	case wire.Op_OP_CONTROL, wire.Op_OP_COUNCIL, wire.Op_OP_TELL, wire.Op_OP_PING, wire.Op_OP_RAFT:
		l.from.bytes, l.to.bytes = l.from.bytes+size, l.to.bytes+size
	}
	return func(into message) *link.Buffer {
		if err != nil || into.UnmarshalVT(data) != nil {
			l.failf("a header of %v does not survive its link", op)
		}
		if len(body) == 0 {
			return nil
		}
		return link.Wrap(body)
	}
}

func (l *line) transmit(call *link.Call) {
	c, op, priority := l.conn, call.Request.Op, call.Priority
	unpack := l.pack(op, &call.Request, call.Body)
	l.carry(c, false, priority, func() {
		inbound := &link.Call{From: l.from.name, Priority: priority}
		inbound.Body = unpack(&inbound.Request)
		finished := false
		inbound.Done = func(*link.Call) {
			if finished {
				l.failf("%s finished a call of %v twice", l.to.name, op)
			}
			finished = true
			unpack := l.pack(op, &inbound.Reply, inbound.Answer)
			l.carry(c, true, priority, func() {
				at := slices.Index(l.calls, call)
				l.calls = slices.Delete(l.calls, at, at+1)
				call.Answer = unpack(&call.Reply)
				call.Finish(call.Err())
			})
		}
		l.to.host.Send(inbound)
	})
}

func (l *line) dial(pause time.Duration) {
	if l.dialling {
		return
	}
	l.dialling = true
	l.from.After(pause+3*l.latency(), func() {
		l.dialling, l.down = false, l.down+pause
		switch owner := l.byAddr[l.to.addr]; {
		case l.apart(l.from, owner), owner.state == vanished, owner.state == alive && !owner.running():
			if l.down >= timeout {
				l.fail(protocol.ErrShardLost, "no answer")
			} else if len(l.calls) > 0 {
				l.dial(redialEvery)
			}
		case owner.state == killed && l.from.view.Has(l.to.name):
			l.fail(protocol.ErrClosed, "its port is closed")
		case owner.state == killed || owner != l.to:
			l.fail(protocol.ErrGone, "it has died")
		default:
			l.conn, l.down = new(conn), 0
			l.to.post(host.Caller{Node: l.from.name, Up: true})
			for _, call := range l.calls {
				l.transmit(call)
			}
		}
	})
}

func (l *line) hangUp() {
	if l.conn != nil {
		l.conn = nil
		l.to.post(host.Caller{Node: l.from.name})
	}
}

// drop ends the connection, and with it the frames on their way.
func (l *line) drop() {
	if l.conn != nil {
		l.hangUp()
		l.dial(0)
	}
}

func (l *line) fail(kind error, why string) {
	l.hangUp()
	calls := l.calls
	l.calls, l.down = nil, 0
	for _, call := range calls {
		call.Finish(protocol.Errorf(kind, "%v", protocol.LostShard(l.shard, why)))
	}
}

// changed has the links and the gossip of a node notice a fault, or its end.
func (s *sim) changed(n *node) {
	for _, l := range s.lines {
		if l.conn != nil && (l.from == n || l.to == n) {
			l.notice(l.conn)
		}
	}
	s.gossip(n)
}

func (l *line) notice(c *conn) {
	if !l.blocked() {
		stuck := c.stuck
		c.stuck = nil
		for _, send := range stuck {
			send()
		}
	}
	switch {
	case !l.blocked() && (l.from.state == killed || l.to.state == killed):
		l.after(l.latency(), func() { // what it had sent may still arrive
			if l.conn == c {
				l.drop()
			}
		})
	case !l.blocked() && l.from.running() && l.to.running():
		c.quiet = 0
	case c.quiet == 0:
		since := l.now
		c.quiet = since
		l.after(dropAfter, func() {
			if l.conn == c && c.quiet == since {
				l.drop()
			}
		})
	}
}

// cut keeps two nodes apart, and returns how to undo that.
func (s *sim) cut(a, b *node) (heal func()) {
	add := func(n int) {
		s.cuts[[2]*node{a, b}] += n
		s.cuts[[2]*node{b, a}] += n
		s.changed(a)
		s.changed(b)
	}
	add(1)
	return func() { add(-1) }
}
