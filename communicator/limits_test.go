package communicator_test

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

const smallShard = 4 << 20

func TestSizesOverTheLimitsAreRefused(t *testing.T) {
	c := started(t, communicator.Config{})
	_, err := c.Table("wide", sparse.Config{Dim: 1<<16 + 1, Rule: sgd})
	wantError(t, err, communicator.ErrInvalid, "65536")
	_, err = c.Dense(strings.Repeat("w", 256), make([]float32, 1), sgd)
	wantError(t, err, communicator.ErrInvalid, "255 bytes")
	wantError(t, c.Publish(bg, "blob", make([]byte, 256<<20+1)), communicator.ErrInvalid, "in parts")
	_, err = actors.StartShard(bg, actors.ShardConfig{MaxMemory: -1})
	wantError(t, err, communicator.ErrInvalid, "MaxMemory")
	wantAll(t, rowsOf(t, table(c, strings.Repeat("w", 255), 1<<16), 1), 0)
}

func TestADenseVariableThatCannotFitIsRefused(t *testing.T) {
	t.Parallel()
	config := communicator.Config{Seeds: []string{shardHere(t, actors.ShardConfig{MaxMemory: smallShard}).Addr()}}
	half := layout{smallShard / 8}
	_, err := tryJoin(t, config, half, optim.Adam{Rate: 1}) // its state counts too
	wantError(t, err, communicator.ErrInvalid, "--max-memory")
	r := join(t, config, half)
	_, err = tryJoin(t, under(config, nil), half, sgd) // and so do other jobs
	wantError(t, err, communicator.ErrInvalid, "--max-memory")
	check(t, r.train(1, 1), r.Flush(r.ctx), r.holds(-1))
}

const floodDim, floodRows = 64, 512

// flood pushes ever new rows until three pushes have been refused, and returns how many were applied before the first.
func flood(t *testing.T, c *communicator.Communicator, emb *communicator.Table) (applied int) {
	t.Helper()
	ctx, ids := within(t, patience), upTo(floodRows)
	for pushes, refusals := 0, 0; refusals < 3; pushes++ {
		if pushes > 4*smallShard/(4*floodDim*floodRows) {
			t.Fatal("the table has outgrown its shards")
		}
		if err := errors.Join(emb.Push(ctx, ids, filled(floodRows*floodDim, 1)), c.Flush(ctx)); err != nil {
			wantError(t, err, communicator.ErrRefused, `table "flood"`, "--max-memory")
			refusals++
		} else if refusals == 0 {
			applied++
		}
		for i := range ids {
			ids[i] += floodRows
		}
	}
	return applied
}

func allRows(t *testing.T, emb *communicator.Table) map[uint64][]float32 {
	t.Helper()
	rows := map[uint64][]float32{}
	check(t, emb.Range(within(t, patience), func(id uint64, row []float32) bool {
		rows[id] = slices.Clone(row)
		return true
	}))
	return rows
}

func TestAFullShardRefusesNewRowsAndLivesOn(t *testing.T) {
	t.Parallel()
	config := communicator.Config{Seeds: []string{shardHere(t, actors.ShardConfig{MaxMemory: smallShard}).Addr()}}
	r := join(t, config, fused)
	emb := table(r.Communicator, "flood", floodDim)
	check(t, r.train(1, 1))
	applied := flood(t, r.Communicator, emb)
	if held := 4 * floodDim * len(allRows(t, emb)); held < smallShard/2 || held > smallShard || r.Ledger().Refused != 3 {
		t.Fatalf("the rows take %d bytes, and the ledger is %+v", held, r.Ledger())
	}
	// Rows that exist go on training.
	old := upTo(applied * floodRows)
	check(t, emb.Push(r.ctx, old, filled(len(old)*floodDim, 1)), r.train(1, 1), r.Flush(r.ctx), r.holds(-2))
	wantAll(t, rowsOf(t, emb, old...), -2)

	check(t, r.Stop(r.ctx))
	config.Fresh = true
	c := started(t, config)
	if again := flood(t, c, table(c, "flood", floodDim)); again < applied {
		t.Fatalf("a dropped job gave back room for %d pushes of %d", again, applied)
	}
}

func TestABackupOfAFullShardHasTheSameRows(t *testing.T) {
	t.Parallel()
	first := shardHere(t, actors.ShardConfig{Expect: 3, Replicas: 2, MaxMemory: smallShard})
	seeds := []string{first.Addr()}
	shardHere(t, actors.ShardConfig{Seeds: seeds, MaxMemory: smallShard})
	shardHere(t, actors.ShardConfig{Seeds: seeds, Witness: true})
	c := started(t, communicator.Config{Seeds: seeds})
	emb := table(c, "flood", floodDim)
	applied := flood(t, c, emb)
	awaitCalm(t, c, 3)
	before := allRows(t, emb)
	check(t, first.Stop(bg))
	if after := allRows(t, emb); len(before) < applied*floodRows || !maps.EqualFunc(before, after, slices.Equal) {
		t.Fatalf("%d pushes made %d rows, and the backups have %d, or other values", applied, len(before), len(after))
	}
}

func TestADeclarationThatOneShardCannotHoldCostsNoJob(t *testing.T) {
	t.Parallel()
	first := shardHere(t, actors.ShardConfig{Expect: 2, MaxMemory: 16 * smallShard})
	config := communicator.Config{Seeds: []string{first.Addr()}}
	shardHere(t, actors.ShardConfig{Seeds: config.Seeds, MaxMemory: smallShard})
	r := join(t, config, fused)
	check(t, r.train(1, 1))
	_, err := tryJoin(t, config, append(slices.Clone(fused), smallShard), sgd)
	wantError(t, err, communicator.ErrShardLost, "--max-memory")
	check(t, r.train(1, 1), r.Flush(r.ctx), r.holds(-2))
}
