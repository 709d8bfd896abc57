package communicator_test

import (
	"context"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

func contents(t *testing.T, emb *communicator.Table) map[uint64][]float32 {
	t.Helper()
	rows := map[uint64][]float32{}
	check(t, emb.Range(t.Context(), func(id uint64, row []float32) bool {
		if rows[id] != nil {
			t.Errorf("row %d came twice", id)
		}
		rows[id] = slices.Clone(row)
		return true
	}))
	return rows
}

func TestTableAgreesWithAMap(t *testing.T) {
	everyLink(t, func(t *testing.T, config communicator.Config) {
		ctx, c := t.Context(), started(t, config)
		emb, model := table(c, "emb", 2), map[uint64][]float32{}
		id := rapid.OneOf(rapid.Uint64Range(0, 20), rapid.Uint64(), rapid.Just[uint64](math.MaxUint64))
		for seed := range 300 {
			ids := rapid.SliceOfN(id, 0, 50).Example(seed)
			rows, found := make([]float32, 2*len(ids)), make([]bool, len(ids))
			if seed%5 == 4 {
				check(t, c.Flush(ctx), emb.Lookup(ctx, ids, rows, found))
				for i, id := range ids {
					if want := model[id]; found[i] != (want != nil) || found[i] && !slices.Equal(rows[2*i:2*i+2], want) {
						t.Fatalf("row %d is %v (found: %v), want %v", id, rows[2*i:2*i+2], found[i], want)
					}
				}
				continue
			}
			for i, id := range ids {
				rows[2*i], rows[2*i+1] = float32(i), float32(seed)
				if old := slices.Concat(model[id], []float32{0, 0}); seed%5 == 3 {
					model[id] = []float32{rows[2*i], rows[2*i+1]}
				} else {
					model[id] = []float32{old[0] - rows[2*i], old[1] - rows[2*i+1]}
				}
			}
			if seed%5 == 3 {
				check(t, emb.Set(ctx, ids, rows))
			} else {
				check(t, emb.Push(ctx, ids, rows))
			}
		}
		check(t, c.Flush(ctx))
		if !maps.EqualFunc(contents(t, emb), model, slices.Equal) {
			t.Fatal("Range differs from the model")
		}
	})
}

func TestLargeBatchesSpanManyCalls(t *testing.T) {
	everyLink(t, func(t *testing.T, config communicator.Config) {
		const n, dim = 3000, 700
		ctx, c := t.Context(), started(t, config)
		emb, ids, rows := table(c, "emb", dim), upTo(n), make([]float32, n*dim)
		for i := range rows {
			rows[i] = float32(i)
		}
		check(t, emb.Set(ctx, ids, rows), emb.Push(ctx, ids, filled(n*dim, -1)), c.Flush(ctx))
		for i, x := range rowsOf(t, emb, ids...) {
			if x != float32(i+1) {
				t.Fatalf("value %d is %v", i, x)
			}
		}
		visited := 0
		check(t, emb.Range(ctx, func(uint64, []float32) bool { visited++; return visited < 10 }))
		if all := len(contents(t, emb)); all != n || visited != 10 {
			t.Fatalf("Range saw %d rows, and %d when stopped; want %d and 10", all, visited, n)
		}
	})
}

func TestDuplicateIDsAreSummedBeforeTheRule(t *testing.T) {
	ctx, c := t.Context(), started(t, communicator.Config{})
	emb := must(c.Table("emb", sparse.Config{Dim: 1, Rule: optim.Adagrad{Rate: 0.5, Accumulator: 16}}))
	check(t, emb.Push(ctx, []uint64{7, 7, 8}, []float32{1, 2, 3}), c.Flush(ctx))
	if got := rowsOf(t, emb, 7, 8); got[0] != got[1] || math.Abs(float64(got[0])+0.3) > 1e-6 {
		t.Fatalf("rows are %v, want both -0.3", got)
	}
}

func TestRowsDoNotDependOnPlacementAndPullMakesNone(t *testing.T) {
	var first []float32
	everyLink(t, func(t *testing.T, config communicator.Config) {
		emb := must(started(t, config).Table("emb", sparse.Config{Dim: 4, Rule: sgd, Init: sparse.Uniform{Scale: 1}, Seed: 3}))
		rows := rowsOf(t, emb, upTo(50)...)
		if first == nil {
			first = rows
		}
		if !slices.Equal(rows, first) || slices.Max(rows) < 0.5 || len(contents(t, emb)) != 0 {
			t.Fatalf("rows %v differ from %v, or were stored", rows, first)
		}
	})
}

func TestShardsRefusalIsReportedOnce(t *testing.T) {
	ctx, c := t.Context(), started(t, on(cluster(t, 1)[0]))
	emb := table(c, "emb", 1)
	check(t, emb.Push(ctx, []uint64{1}, []float32{1}))
	check(t, emb.Push(ctx, []uint64{1, 1}, filled(2, math.MaxFloat32))) // finite until summed
	check(t, emb.Push(ctx, []uint64{1}, []float32{1}))
	eventually(t, "the push is refused", func() bool { return c.Ledger().Refused == 1 })
	check(t, dense(c, "w", 1).PushPull(ctx, []float32{1}, []float32{0})) // which is no fault of this one's
	wantError(t, c.Flush(ctx), communicator.ErrRefused, `"emb"`, "trainer-", "were applied")
	check(t, c.Flush(ctx))
	wantAll(t, rowsOf(t, emb, 1), -2)
	wantLedger(t, c, communicator.Ledger{Accepted: 4, Applied: 3, Refused: 1})
}

func TestPrefetch(t *testing.T) {
	ctx, shard := t.Context(), cluster(t, 1)[0]
	c := started(t, on(shard))
	emb, ids := table(c, "emb", 1), upTo(100)
	check(t, emb.Prefetch(ctx, ids), emb.Push(ctx, ids, filled(100, 1)), c.Flush(ctx))
	wantAll(t, rowsOf(t, emb, ids...), -1) // the flush discarded the older rows

	// Once prefetched rows have arrived, Pull needs no shard.
	eventually(t, "a Pull is served while the shard is frozen", func() bool {
		check(t, emb.Prefetch(ctx, ids))
		rowsOf(t, emb, upTo(101)...)
		shard.freeze()
		defer shard.thaw()
		rows := make([]float32, 100)
		return emb.Pull(within(t, 200*time.Millisecond), ids, rows) == nil && rows[99] == -1
	})
}

func TestPushWaitsAtTheByteCap(t *testing.T) {
	ctx, shard := t.Context(), cluster(t, 1)[0]
	c := trainer(t, communicator.Config{Seeds: []string{shard.addr}, MaxBytes: 1000})
	emb, ids := table(c, "emb", 1), upTo(100)
	check(t, c.Start(ctx))
	shard.freeze()
	check(t, emb.Push(ctx, ids, filled(100, 1)), emb.Push(ctx, ids, filled(100, 1))) // one flying, one waiting
	wantError(t, emb.Push(within(t, 50*time.Millisecond), ids, filled(100, 1)), context.DeadlineExceeded)
	shard.thaw()
	check(t, c.Flush(ctx))
	wantAll(t, rowsOf(t, emb, ids...), -2)
}

func TestEndlessNewIDsStayUnderTheLimit(t *testing.T) {
	const limit, dim, hot = 2 << 20, 16, 10
	ctx, c := t.Context(), started(t, on(cluster(t, 2)[0]))
	emb := must(c.Table("emb", sparse.Config{Dim: dim, Rule: sgd, Admit: 2, MaxBytes: limit}))
	ids, next := upTo(1000), uint64(1000)
	for range 100 {
		for i := hot; i < len(ids); i++ {
			ids[i], next = next, next+1
		}
		grads := filled(len(ids)*dim, 1)
		check(t, emb.Push(ctx, ids, grads), emb.Push(ctx, ids, grads), c.Step(ctx))
	}
	check(t, emb.Push(ctx, []uint64{math.MaxUint64}, filled(dim, 1)), c.Flush(ctx))
	rows := contents(t, emb)
	if most := limit / (4 * dim); len(rows) > most || len(rows) < most/4 {
		t.Fatalf("%d rows are held; the limit has room for %d at most", len(rows), most)
	}
	if rows[math.MaxUint64] != nil {
		t.Error("an id that came once was admitted")
	}
	if kept := slices.Max(rowsOf(t, emb, upTo(hot)...)); kept > -199 {
		t.Errorf("a hot row is at %v, so it was evicted on the way", kept)
	}
}

func TestRowsAge(t *testing.T) {
	ctx, c := t.Context(), started(t, communicator.Config{})
	emb := must(c.Table("emb", sparse.Config{Dim: 1, Rule: sgd, MaxAge: 5}))
	check(t, emb.Push(ctx, upTo(20), filled(20, 1)), c.Flush(ctx))
	for range 6 {
		check(t, c.Step(ctx))
	}
	check(t, emb.Push(ctx, []uint64{99}, []float32{1}), c.Flush(ctx))
	if rows := contents(t, emb); len(rows) != 1 || rows[99] == nil {
		t.Fatalf("rows are %v, want only 99", rows)
	}
}
