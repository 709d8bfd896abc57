package actors

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/goleak"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/merge"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/routing"
	"github.com/braid-ml/braid/internal/session"
	"github.com/braid-ml/braid/internal/wire"
)

// These tests make an actor panic by sending it a nil pointer of a type that it handles.

func TestMain(m *testing.M) {
	// A gossip probe of a node that has just stopped ends by itself, a little later.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"))
}

var quiet = slog.New(slog.DiscardHandler)

// rig is a shard, and a trainer with one variable on it.
type rig struct {
	shard, trainer *node
	session        *session.Session
	w              *session.Binding
	ledger         protocol.Ledger
}

func newRig(t *testing.T) *rig {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, r := t.Context(), new(rig)
	var err error
	r.shard, err = startNode(ctx, session.NodeConfig{Network: membership.Network{Bind: "127.0.0.1:0"}, Log: quiet})
	must(err)
	t.Cleanup(r.shard.Stop)
	r.trainer, err = startNode(ctx, session.NodeConfig{Network: membership.Network{Seeds: []string{r.shard.gossip.Addr()}}, Job: "j", Log: quiet})
	must(err)
	t.Cleanup(r.trainer.Stop)
	coordinator, err := r.trainer.Coordinator(ctx)
	must(err)
	config := session.Config{Node: r.trainer, Coordinator: coordinator, Job: "j", Ledger: &r.ledger, MaxMerge: 1}
	r.session, err = session.Open(ctx, config, wire.Open_ROLE_TRAINER, false)
	must(err)
	bindings, err := r.session.Declare([]session.Declaration{{
		Variable: &wire.Variable{Name: "w", Shape: []int64{1}, Rule: &wire.Rule{Kind: wire.Rule_KIND_SGD, Rate: 1}},
		Snapshot: merge.NewSnapshot([]float32{0}),
	}})
	must(err)
	r.w = bindings[0]
	return r
}

func (r *rig) pushPull(t *testing.T) (float32, error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	values := []float32{1}
	_, err := r.w.Dense.PushPull(ctx, values, 1, values)
	return values[0], err
}

func wantPanic(t *testing.T, err error, who string) {
	t.Helper()
	if !errors.Is(err, protocol.ErrInternal) || !strings.Contains(err.Error(), who) || !strings.Contains(err.Error(), "panicked") {
		t.Fatalf("got %v, want the panic of %s", err, who)
	}
}

func TestPeerAndMembershipRestartWithoutLoss(t *testing.T) {
	r := newRig(t)
	peer := r.trainer.system.NewLocalPID(r.trainer.root.Id + "/$4") // after the guardian, the root and membership
	if _, ok := r.trainer.system.ProcessRegistry.Get(peer); !ok {
		t.Fatal("no such actor:", peer)
	}
	for i := 1; i <= 100; i++ {
		if i%20 == 1 {
			r.trainer.system.Root.Send(peer, (*attemptEnded)(nil))
			r.trainer.system.Root.Send(r.trainer.membership.Load(), (*seedAnswered)(nil))
		}
		if got, err := r.pushPull(t); err != nil || got != -float32(i) {
			t.Fatalf("push %d gave %v, %v", i, got, err)
		}
	}
}

func TestEndlessRestartsFailTheNode(t *testing.T) {
	r := newRig(t)
	for range maxRestarts + 1 {
		r.trainer.system.Root.Send(r.trainer.membership.Load(), (*seedAnswered)(nil))
	}
	<-r.trainer.stopped
	wantPanic(t, context.Cause(r.trainer.ctx), r.trainer.name)
}

func TestSenderStopsAndItsPushesAreUnconfirmed(t *testing.T) {
	r := newRig(t)
	r.w.Batch.Routes = []*routing.Route{nil}
	_, err := r.pushPull(t)
	wantPanic(t, err, "nil pointer")
	if got := r.ledger.Counts(); got != (protocol.Counts{Accepted: 1, Unconfirmed: 1}) {
		t.Fatalf("ledger is %+v", got)
	}
}

func TestPartitionNeverServesAgain(t *testing.T) {
	r := newRig(t)
	r.shard.host.Send(&link.Call{
		Request: wire.Request{Op: wire.Op_OP_PULL, Partition: r.w.First},
		Done:    func(call *link.Call) { call.Done = func(*link.Call) {}; panic("boom") },
	})
	_, err := r.pushPull(t)
	wantPanic(t, err, "a partition")
	if r.shard.ctx.Err() != nil {
		t.Fatal("the shard's other jobs ended too")
	}
}

func TestVitalActorsFailEveryWaiter(t *testing.T) {
	for who, target := range map[string]func(*node) (*actor.PID, any){
		"node":  func(n *node) (*actor.PID, any) { return n.root, (*spawnChild)(nil) },
		"actor": func(n *node) (*actor.PID, any) { return n.host.pid, (*link.Call)(nil) },
	} {
		t.Run(who, func(t *testing.T) {
			r := newRig(t)
			r.shard.system.Root.Send(target(r.shard))
			if _, err := r.session.Await(t.Context(), "never"); !errors.Is(err, protocol.ErrShardLost) {
				t.Fatalf("a waiter got %v", err)
			}
			<-r.shard.stopped
			wantPanic(t, context.Cause(r.shard.ctx), who)
		})
	}
}
