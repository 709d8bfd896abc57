package council

import (
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

const (
	// A larger message, such as one with a blob, goes a part at a time, so that heartbeats pass it.
	partSize = 1 << 20
	// Beyond these, messages are dropped, and Raft sends them again.
	maxUnanswered, maxQueued = 256, 64
	// maxMessage bounds a snapshot, and so the blobs of all jobs together.
	maxMessage = 4 * protocol.MaxBlobs
)

// peer is the messages under way between this shard and one other.
type peer struct {
	shard      *wire.Shard
	unanswered int
	queue      []*outgoing // the first is being sent
	incoming   []byte
}

type outgoing struct {
	*raftpb.Message
	data []byte
	sent int
}

func (c *Council) peer(id uint64) *peer {
	if c.peers[id] == nil && c.machine != nil {
		if at := slices.IndexFunc(c.machine.Voters(), hasID(id)); at >= 0 {
			c.peers[id] = &peer{shard: c.machine.Voters()[at]}
		}
	}
	return c.peers[id]
}

func (c *Council) send(m *raftpb.Message) {
	p := c.peer(m.GetTo())
	large := proto.Size(m) > partSize
	switch {
	case p == nil || p.unanswered >= maxUnanswered || len(p.queue) >= maxQueued && m.GetType() != raftpb.MsgHeartbeat:
		c.Post(func() { c.sent(m, false) })
	case large && slices.ContainsFunc(p.queue, func(o *outgoing) bool { return o.GetType() == m.GetType() && o.GetIndex() == m.GetIndex() }):
	case large || len(p.queue) > 0 && m.GetType() == raftpb.MsgApp:
		if p.queue = append(p.queue, &outgoing{Message: m}); len(p.queue) == 1 {
			c.sendPart(p, p.queue[0])
		}
	default:
		c.sendPart(p, &outgoing{Message: m})
	}
}

func (c *Council) sendPart(p *peer, o *outgoing) {
	if o.data == nil {
		var err error
		o.data, err = proto.Marshal(o.Message)
		must(err)
	}
	from := o.sent
	o.sent = min(from+partSize, len(o.data))
	p.unanswered++
	c.Node.Shard(p.shard).Send(&link.Call{
		Request: wire.Request{Op: wire.Op_OP_RAFT, Member: p.shard.Id, Sender: c.Self, Cursor: uint64(from), Full: o.sent == len(o.data)},
		Body:    link.Wrap(o.data[from:o.sent]), Priority: link.Control,
		Done: c.later(func(call *link.Call) {
			p.unanswered--
			if call.Err() == nil && o.sent < len(o.data) {
				c.sendPart(p, o)
				return
			}
			if c.sent(o.Message, call.Err() == nil); len(p.queue) > 0 && p.queue[0] == o {
				if p.queue = slices.Delete(p.queue, 0, 1); len(p.queue) > 0 {
					c.sendPart(p, p.queue[0])
				}
			}
		}),
	})
}

func (c *Council) sent(m *raftpb.Message, arrived bool) {
	status := raft.SnapshotFinish
	if !arrived {
		status = raft.SnapshotFailure
		c.raft.ReportUnreachable(m.GetTo())
	}
	if m.GetType() == raftpb.MsgSnap {
		c.raft.ReportSnapshot(m.GetTo(), status)
	}
}

func (c *Council) receive(call *link.Call) error {
	r, data := &call.Request, call.Body.Bytes()
	from := r.Sender.GetId()
	if from == 0 {
		return protocol.Errorf(protocol.ErrInvalid, "a message of Raft names no sender")
	}
	if c.peer(from) == nil {
		c.peers[from] = &peer{shard: r.Sender}
	}
	if p := c.peers[from]; r.Cursor > 0 || !r.Full {
		// A part comes twice if the connection drops.
		if r.Cursor > uint64(len(p.incoming)) || r.Cursor > maxMessage {
			return protocol.Errorf(protocol.ErrInvalid, "a part of a message of Raft is out of order, or over the limit")
		}
		if p.incoming = append(p.incoming[:r.Cursor], data...); !r.Full {
			return nil
		}
		data, p.incoming = p.incoming, nil
	}
	m := new(raftpb.Message)
	if err := proto.Unmarshal(data, m); err != nil || m.GetFrom() != from || m.GetTo() != c.Self.Id {
		return protocol.Errorf(protocol.ErrInvalid, "a message of Raft is malformed")
	}
	_ = c.raft.Step(m) // it refuses only what is stale
	switch status := c.raft.BasicStatus(); m.GetType() {
	case raftpb.MsgApp, raftpb.MsgHeartbeat, raftpb.MsgSnap:
		if status.Lead == from {
			c.lastLeader, c.quiet, c.campaignAt = from, 0, 0
		}
	case raftpb.MsgVote:
		if status.GetVote() == from { // it needs a moment to win
			c.campaignAt = max(c.campaignAt, c.quiet+2*retryTicks, electionTicks)
		}
	}
	return nil
}
