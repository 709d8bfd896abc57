package communicator_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

// spent returns the traffic that op causes.
func spent(c *communicator.Communicator, op func()) communicator.Traffic {
	before := c.Traffic()
	op()
	after := c.Traffic()
	return communicator.Traffic{Sent: after.Sent - before.Sent, Received: after.Received - before.Received}
}

func TestOnlyChangedRowsTravelUnderGeo(t *testing.T) {
	const dim, cached, rowBytes = 256, 4000, 4 * 256
	ctx, config := within(t, patience), under(twoShards(t), communicator.Geo{})
	a, b := started(t, config), started(t, config)
	mine, theirs := table(a, "emb", dim), table(b, "emb", dim)
	check(t, theirs.Set(ctx, upTo(2*cached), filled(2*cached*dim, 1)))
	wantAll(t, rowsOf(t, mine, upTo(cached)...), 1)
	wantRows := func(what string, bytes uint64, least, most uint64) {
		t.Helper()
		const headers = 8 << 10
		if bytes < least*rowBytes || bytes > most*rowBytes+headers {
			t.Fatalf("%s took %d bytes, want those of %d to %d rows of %d", what, bytes, least, most, rowBytes)
		}
	}

	traffic := spent(a, func() { rowsOf(t, mine, upTo(cached)...) })
	wantRows("pulling cached rows", traffic.Sent+traffic.Received, 0, 0)

	traffic = spent(a, func() {
		for range 10 {
			check(t, mine.Push(ctx, upTo(100), filled(100*dim, 1)))
		}
		check(t, a.Flush(ctx))
	})
	wantRows("sending 100 rows", traffic.Sent, 100, 110)
	wantRows("the answer", traffic.Received, 0, 110)

	// Of the rows that the other changes, 50 are cached here and 1,000 are not.
	changed := upTo(cached + 1000)[cached-50:]
	check(t, theirs.Push(ctx, changed, filled(len(changed)*dim, 1)), b.Flush(ctx))
	traffic = spent(a, func() {
		check(t, a.Refresh(ctx))
		wantAll(t, rowsOf(t, mine, changed[:50]...), 0)
	})
	wantRows("asking for news", traffic.Sent, 0, 0)
	wantRows("news of 50 rows", traffic.Received, 50, 70)

	traffic = spent(a, func() { check(t, a.Flush(ctx)) })
	wantRows("an idle flush", traffic.Sent+traffic.Received, 0, 0)
}

func heapInUse() int64 {
	awaitStops()
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestGeoTableFarLargerThanItsCache(t *testing.T) {
	const dim, rows, batch = 128, 32 << 10, 512 // 16 MiB
	config := under(twoShards(t), summing(1_000_000))
	config.CacheBytes = 512 << 10
	ctx, c := within(t, patience), started(t, config)
	emb, grads, before := table(c, "emb", dim), filled(batch*dim, 1), heapInUse()
	for pass := range 2 {
		for ids := range slices.Chunk(upTo(rows), batch) {
			if row := rowsOf(t, emb, ids[0]); row[0] != -float32(pass) {
				t.Fatalf("row %d is %v in pass %d", ids[0], row[0], pass)
			}
			check(t, emb.Push(ctx, ids, grads), c.Step(ctx))
		}
	}
	if sent := c.Traffic().Sent; sent < 2*rows*dim*4-2*uint64(config.CacheBytes) {
		t.Fatalf("only %d bytes have left, so the cache holds more than its limit", sent)
	}
	if grown := heapInUse() - before; grown > rows*dim*4/2 {
		t.Fatalf("the heap grew by %d bytes", grown)
	}
	check(t, c.Flush(ctx), allApplied(c, 2*rows/batch))
	seen := 0
	check(t, emb.Range(ctx, func(_ uint64, row []float32) bool {
		seen++
		return row[0] == -2 && row[dim-1] == -2
	}))
	if seen != rows {
		t.Fatalf("%d of %d rows are right", seen, rows)
	}
}

func TestGeoCallMayNameMoreRowsThanTheCacheHolds(t *testing.T) {
	ctx, c := within(t, patience), started(t, communicator.Config{Mode: communicator.Geo{}, CacheBytes: 4 << 10})
	emb, ids := table(c, "emb", 8), upTo(5000)
	for range 3 {
		check(t, emb.Push(ctx, ids, filled(8*len(ids), 1)))
	}
	wantAll(t, rowsOf(t, emb, ids...), -3)
	check(t, c.Flush(ctx), allApplied(c, 3))
	wantAll(t, rowsOf(t, emb, ids...), -3)
}

func TestGeoPrefetchWarmsTheCache(t *testing.T) {
	const dim = 1024
	shard := cluster(t, 1)[0]
	ctx, c := within(t, patience), started(t, under(on(shard), communicator.Geo{}))
	emb := must(c.Table("emb", sparse.Config{Dim: dim, Rule: sgd}))
	check(t, table(started(t, communicator.Config{Seeds: []string{shard.addr}, Job: must(c.Job(ctx)).Name}), "emb", dim).Set(ctx, upTo(100), filled(100*dim, 7)))
	rowsOf(t, emb, 1000)
	before := c.Traffic().Received
	check(t, emb.Prefetch(ctx, upTo(50)))
	eventually(t, "the rows arrive", func() bool { return c.Traffic().Received-before >= 50*4*dim })
	must(c.Job(ctx))
	shard.freeze()
	defer shard.thaw()

	// Any of them, in any order, needs no shard.
	rows := make([]float32, 2*dim)
	eventually(t, "the rows are cached", func() bool { return emb.Pull(within(t, moment), []uint64{49, 3}, rows) == nil })
	wantAll(t, rows, 7)
	wantError(t, emb.Pull(within(t, moment), []uint64{50, 3}, rows), context.DeadlineExceeded, `"emb"`)
	wantError(t, emb.Push(within(t, moment), []uint64{51, 3}, rows), context.DeadlineExceeded, `"emb"`)
	wantAll(t, rowsOf(t, emb, 3), 7)
	wantLedger(t, c, communicator.Ledger{})
}

func TestGeoSetFollowsEarlierPushesAndReachesCaches(t *testing.T) {
	a, b := pair(t, under(twoShards(t), summing(1000)), fused)
	check(t, b.shows(0), a.push(1), a.emb.Set(a.ctx, []uint64{0, 1}, filled(2*rigDim, 9)))
	wantAll(t, rowsOf(t, a.emb, 0, 1), 9)
	check(t, a.emb.Push(a.ctx, []uint64{1}, filled(rigDim, 2)), a.Flush(a.ctx), b.Refresh(b.ctx))
	for _, r := range []*rig{a, b} {
		check(t, differ(rowsOf(t, r.emb, 0, 1, 2), []float32{9, 9, 7, 7, -1, -1}, 0))
	}
}

func TestGeoSetResetsTheLocalRulesState(t *testing.T) {
	r := team(t, 1, communicator.Config{Mode: communicator.Geo{}}, fused, optim.Momentum{Rate: 1})[0]
	ids, ones := []uint64{5}, filled(rigDim, 1)
	check(t, r.emb.Push(r.ctx, ids, ones), r.emb.Set(r.ctx, ids, filled(rigDim, 9)), r.emb.Push(r.ctx, ids, ones))
	wantAll(t, rowsOf(t, r.emb, 5), 8)
}

func TestGeoLookupAndRangeReadTheShards(t *testing.T) {
	ctx, c := within(t, patience), started(t, communicator.Config{Mode: communicator.Geo{}})
	emb := must(c.Table("emb", sparse.Config{Dim: 1, Rule: sgd, Init: sparse.Uniform{Scale: 1}}))
	ids, rows, found := upTo(2), make([]float32, 2), make([]bool, 2)
	initial := rowsOf(t, emb, ids...)
	check(t, emb.Push(ctx, ids[:1], []float32{1}), emb.Lookup(ctx, ids, rows, found))
	if found[0] || found[1] || len(contents(t, emb)) != 0 {
		t.Fatalf("found %v before any exchange", found)
	}
	check(t, c.Flush(ctx), emb.Lookup(ctx, ids, rows, found), differ(rows, []float32{initial[0] - 1, 0}, 1e-6))
	if !found[0] || found[1] || len(contents(t, emb)) != 1 {
		t.Fatalf("found %v, want only the row that was pushed", found)
	}
}

func TestGeoAdmissionCountsLocalPushes(t *testing.T) {
	ctx, c := within(t, patience), started(t, communicator.Config{Mode: summing(1000)})
	emb := must(c.Table("emb", sparse.Config{Dim: 1, Rule: sgd, Admit: 3}))
	check(t, emb.Push(ctx, []uint64{1, 2}, filled(2, 1)), emb.Push(ctx, []uint64{1}, filled(1, 1)), emb.Push(ctx, []uint64{1}, filled(1, 1)), c.Flush(ctx))
	if rows := contents(t, emb); len(rows) != 1 || !slices.Equal(rows[1], []float32{-3}) {
		t.Fatalf("rows are %v, want only the one pushed three times", rows)
	}
	wantAll(t, rowsOf(t, emb, 2), 0)
	check(t, allApplied(c, 3))
}

func TestGeoRowsThatTheShardsEvictStartAgain(t *testing.T) {
	ctx, c := within(t, patience), started(t, communicator.Config{Mode: summing(1000)})
	emb := must(c.Table("emb", sparse.Config{Dim: 1, Rule: sgd, MaxAge: 3}))
	check(t, emb.Push(ctx, upTo(100), filled(100, 5)), c.Flush(ctx))
	for range 10 {
		check(t, emb.Push(ctx, upTo(50), filled(50, 1)), c.Flush(ctx), c.Step(ctx))
	}
	if rows := contents(t, emb); len(rows) != 50 {
		t.Fatalf("%d rows are left, want the 50 in use", len(rows))
	}
	old := upTo(100)[50:]
	check(t, emb.Push(ctx, old, filled(50, 1)), c.Flush(ctx))
	wantAll(t, rowsOf(t, emb, old...), -1)
	wantAll(t, rowsOf(t, emb, upTo(50)...), -15)
}

func TestGeoTableStaysUnderTheShardsLimit(t *testing.T) {
	const dim, limit = 16, 256 << 10
	ctx, c := within(t, patience), started(t, communicator.Config{Mode: communicator.Geo{Steps: 2}, CacheBytes: 1 << 20})
	emb := must(c.Table("emb", sparse.Config{Dim: dim, Rule: sgd, MaxBytes: limit}))
	var err error
	for ids := range slices.Chunk(upTo(40_000), 1000) {
		err = errors.Join(err, emb.Push(ctx, ids, filled(len(ids)*dim, 1)), c.Step(ctx))
	}
	check(t, err, c.Flush(ctx), allApplied(c, 40))
	rows := contents(t, emb)
	if len(rows) == 0 || len(rows)*4*dim > limit {
		t.Fatalf("%d rows are held", len(rows))
	}
	for _, row := range rows {
		wantAll(t, row, -1)
	}
}
