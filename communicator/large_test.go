package communicator_test

import (
	"log/slog"
	"os"
	"runtime"
	"syscall"
	"testing"

	"github.com/braid-ml/braid/communicator"
)

func TestVariableOverTwoGiB(t *testing.T) {
	if os.Getenv("BRAID_FULL") == "" {
		t.Skip("it needs 12 GiB of memory; set BRAID_FULL=1")
	}
	const n = 1<<29 + 1<<16 + 1
	var before, stats runtime.MemStats
	awaitStops()
	runtime.ReadMemStats(&before)
	ctx, shard := t.Context(), cluster(t, 1)[0]
	config := on(shard)
	config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	c, mine := trainer(t, config), filled(n, 1)
	w := must(c.Dense("w", mine, sgd))
	check(t, c.Start(ctx), w.Push(ctx, mine), w.Push(ctx, mine), w.Push(ctx, mine), w.PushPull(ctx, mine, mine))
	wantLedger(t, c, communicator.Ledger{Accepted: 4, Applied: 4})
	wantAll(t, mine, -3)

	runtime.ReadMemStats(&stats)
	check(t, c.Stop(ctx), shard.stdin.Close(), shard.cmd.Wait())
	peak := shard.cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS != "darwin" {
		peak *= 1024
	}
	trainerCopies, shardCopies := float64(stats.HeapSys-before.HeapSys)/(4*n), float64(peak)/(4*n)
	t.Logf("the trainer held %.2f copies, its caller's included, and the shard %.2f", trainerCopies, shardCopies)
	if trainerCopies > 4.1 || shardCopies > 1.1 {
		t.Fail()
	}
}
