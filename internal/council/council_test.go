package council

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/internal/world"
)

// chamber runs councils on one goroutine. It is their node, and the way to each of them.
type chamber struct {
	world.Node
	councils []*Council // by id, from 1
	queue    []func()
	number   uint64

	slow     uint64       // the shard whose large messages are
	delayed  []*link.Call // kept here
	received map[uint64]int
}

func (*chamber) Log() *slog.Logger               { return slog.New(slog.DiscardHandler) }
func (*chamber) Timeout() time.Duration          { return time.Hour }
func (*chamber) View() *membership.View          { return new(membership.View) }
func (*chamber) Random() uint64                  { return 1 << 20 }
func (*chamber) Conn() *link.Conn                { return nil }
func (c *chamber) Shard(*wire.Shard) link.Target { return c }

func (c *chamber) Send(call *link.Call) {
	to, size := call.Request.Member, len(call.Body.Bytes())
	switch {
	case call.Request.Op != wire.Op_OP_RAFT:
	case to == c.slow && size == partSize:
		c.delayed = append(c.delayed, call)
	default:
		c.received[to] += size
		c.queue = append(c.queue, func() { c.councils[to-1].Serve(call) })
	}
}

// pass lets so many of the leader's ticks go by.
func (c *chamber) pass(ticks int) {
	for i := 0; ; i++ {
		for len(c.queue) > 0 {
			next := c.queue[0]
			c.queue = c.queue[1:]
			next()
		}
		if i == ticks {
			return
		}
		c.councils[0].Tick()
	}
}

func (c *chamber) ask(t *testing.T, control *wire.Control, blob []byte) {
	t.Helper()
	c.number++
	control.Session, control.Number = 1, c.number
	call := &link.Call{Request: wire.Request{Op: wire.Op_OP_CONTROL, Control: control}, Body: link.Wrap(blob), From: "s1", Done: func(*link.Call) {}}
	c.councils[0].Serve(call)
	if c.pass(0); call.Reply.Outcome == nil || call.Err() != nil {
		t.Fatalf("%v got %v, %v", control, call.Reply.Outcome, call.Err())
	}
}

func newChamber(t *testing.T) *chamber {
	t.Helper()
	c := &chamber{received: map[uint64]int{}}
	for id := uint64(1); id <= 3; id++ {
		name := fmt.Sprint("s", id)
		enlist := &wire.Enlist{Shard: &wire.Shard{Id: id, Name: name, Addr: name}}
		config := Config{
			Node: c, Self: enlist.Shard, Post: func(f any) { c.queue = append(c.queue, f.(func())) },
			Connected: func(string) bool { return true }, Learn: func(*wire.Council) {},
		}
		if id == 1 {
			c.councils = append(c.councils, Found(config, enlist))
			c.pass(0)
		} else {
			c.councils = append(c.councils, New(config))
			c.ask(t, &wire.Control{Command: &wire.Control_Enlist{Enlist: enlist}}, nil)
		}
	}
	if c.pass(heartbeatTicks); len(c.councils[2].Machine().Voters()) != 3 {
		t.Fatal("the voters were not seated")
	}
	return c
}

// A snapshot has all blobs, so a voter that needed one after each would never catch up on a slow link.
func TestASlowVoterGetsABlobOnce(t *testing.T) {
	const size = maxLogBytes + partSize
	c := newChamber(t)
	c.ask(t, &wire.Control{Command: &wire.Control_Open{Open: &wire.Open{Job: "j", Role: wire.Open_ROLE_TRAINER}}}, nil)
	c.slow = 3
	c.ask(t, &wire.Control{Command: &wire.Control_Publish{Publish: "b"}}, make([]byte, size))
	for range 3 * keptEntries {
		c.ask(t, &wire.Control{Command: &wire.Control_Plain{Plain: wire.Plain_PLAIN_REPORT}}, nil)
	}
	c.slow = 0
	for _, call := range slices.Clone(c.delayed) {
		c.Send(call)
	}
	c.pass(4 * heartbeatTicks)
	leader, slow := c.councils[0], c.councils[2]
	if slow.Applied() != leader.Applied() || c.received[3] > size*3/2 {
		t.Fatalf("the voter is at entry %d of %d, after %d bytes for a blob of %d", slow.Applied(), leader.Applied(), c.received[3], size)
	}
	if first, _ := leader.log.FirstIndex(); first+2*keptEntries < leader.Applied() {
		t.Fatalf("the log still begins at entry %d of %d", first, leader.Applied())
	}
}
