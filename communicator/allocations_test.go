// Under the race detector, sync.Pool drops a quarter of what it is given.
//go:build !race

package communicator_test

import "testing"

func TestSteadyPushAllocatesOnlyToWakeItsSender(t *testing.T) {
	awaitStops()
	ctx := t.Context()
	shard := cluster(t, 1)[0]
	config := on(shard)
	config.MaxMerge = 1 << 20
	c := trainer(t, config)
	w, emb := dense(c, "w", 1024), table(c, "emb", 16)
	check(t, c.Start(ctx))
	shard.freeze() // so the senders never go idle
	defer shard.thaw()
	grad, ids := filled(1024, 1), upTo(64)
	if n := testing.AllocsPerRun(1000, func() {
		if w.Push(ctx, grad) != nil || emb.Push(ctx, ids, grad) != nil {
			t.Error("a push failed")
		}
	}); n != 0 {
		t.Fatalf("a pair of pushes allocates %v times", n)
	}
}
