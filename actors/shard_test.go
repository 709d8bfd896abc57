package actors

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/replica"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/internal/world"
)

func TestASecondDrainLeavesTheFirstAlone(t *testing.T) {
	s := &Shard{node: newRig(t).shard}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	busy, first := make(chan struct{}), make(chan error, 1)
	s.node.host.post(func() { <-busy })
	go func() { first <- s.Drain(ctx) }()
	for !s.draining.Load() {
		runtime.Gosched()
	}
	over, end := context.WithCancel(ctx)
	end()
	second := s.Drain(over)
	close(busy)
	if err := <-first; !errors.Is(err, protocol.ErrShardLost) || !errors.Is(second, protocol.ErrInvalid) {
		t.Fatalf("the only shard's drains gave %v and %v", err, second)
	}
}

// slowFeed is a node on which a copy is held up once it has begun to feed a joiner.
type slowFeed struct {
	world.Node
	began, goOn chan struct{}
}

func (f slowFeed) Shard(*wire.Shard) link.Target {
	close(f.began)
	<-f.goOn
	return f
}
func (slowFeed) Send(*link.Call)  {}
func (slowFeed) Conn() *link.Conn { return nil }

// An image of a large table takes longer than the coordinator waits for the host's answer to a ping.
func TestTheHostGoesOnWhileAnImageIsMade(t *testing.T) {
	r := newRig(t)
	feed := slowFeed{r.shard, make(chan struct{}), make(chan struct{})}
	defer close(feed.goOn)
	config := &replica.Config{Node: feed, Self: &wire.Shard{Id: 1}, Report: func([]*wire.Report) {}}
	free := make(chan struct{})
	r.shard.host.post(func() {
		post, _ := r.shard.host.Spawn(func(post world.Post) *replica.Copy { return replica.New(config, post) })
		post(&replica.Order{
			Seat: &wire.Seat{Epoch: 1, Version: 1, Since: 1, Holders: []uint64{1}, Joiner: 2},
			Spec: &wire.Spec{Placements: []*wire.Placement{r.w.Placement}}, Shards: map[uint64]*wire.Shard{2: {Id: 2}},
		})
		close(free)
	})
	for _, event := range []chan struct{}{feed.began, free} {
		select {
		case <-event:
		case <-time.After(5 * time.Second):
			t.Fatal("no image was begun, or the host waits for it")
		}
	}
}
