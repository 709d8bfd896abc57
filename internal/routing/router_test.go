package routing

import (
	"testing"
	"time"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/internal/world"
)

// inbox is a shard that answers nothing.
type inbox struct{ calls []*link.Call }

func (in *inbox) Send(call *link.Call) { in.calls = append(in.calls, call) }
func (*inbox) Conn() *link.Conn        { return nil }

type node struct {
	world.Node
	shards map[uint64]*inbox
	timers []func()
}

func (n *node) Shard(s *wire.Shard) link.Target { return n.shards[s.Id] }
func (n *node) After(_ time.Duration, f func()) { n.timers = append(n.timers, f) }
func (*node) Timeout() time.Duration            { return time.Minute }

func (n *node) Recall(s *wire.Shard) {
	calls := n.shards[s.Id].calls
	n.shards[s.Id].calls = nil
	for _, call := range calls {
		call.Finish(protocol.ErrElsewhere)
	}
}

func TestACallThatJustMissesTheRecallFollowsItsPartition(t *testing.T) {
	n := &node{shards: map[uint64]*inbox{1: {}, 2: {}}}
	router := New(n)
	ledBy := func(id uint64, name string) {
		router.Follow(&wire.Outcome{
			Version: id, Shards: []*wire.Shard{{Id: id, Name: name}}, Seats: []*wire.Seat{{Partition: 7, Epoch: id, Holders: []uint64{id}}},
		})
	}
	ledBy(1, "silent")
	call := &link.Call{Done: func(call *link.Call) { t.Fatal("the call ended with", call.Err()) }}
	target := router.routes[7].For(call)
	ledBy(2, "heir")
	target.Send(call)
	for i := 0; i < len(n.timers); i++ {
		n.timers[i]()
	}
	if len(n.shards[2].calls) != 1 {
		t.Fatal("the call still waits for the shard that is out")
	}
}
