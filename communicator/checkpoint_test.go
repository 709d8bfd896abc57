package communicator_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

// model has variables of every kind, under rules with state.
type model struct {
	c      *communicator.Communicator
	dense  []*communicator.Dense
	tables []*communicator.Table
}

func startModel(t *testing.T, config communicator.Config) model {
	c := trainer(t, config)
	m := model{c, []*communicator.Dense{
		must(c.Dense("bias", filled(3, 1), optim.Momentum{Rate: 0.1, Schedule: optim.Cosine{Steps: 10}})),
		must(c.Dense("gain", filled(6, 1), optim.FTRL{Rate: 0.1}, communicator.WithShape(2, 3))),
		must(c.Dense("layer/w", filled(3<<16+1, 1), optim.AdamW{Rate: 0.1, Decay: 0.1})),
	}, []*communicator.Table{
		must(c.Table("users", sparse.Config{Dim: 5, Rule: optim.Adam{Rate: 0.1}, Init: sparse.Normal{Std: 1}})),
		must(c.Table("items", sparse.Config{Dim: 2, Rule: optim.RowAdagrad{Rate: 0.1}, MaxAge: 3})),
	}}
	check(t, c.Start(t.Context()))
	return m
}

// train takes steps that merge nothing, so that they always give the same bits.
func (m model) train(t *testing.T, from, to int) {
	ctx := t.Context()
	for step := from; step < to; step++ {
		for _, w := range m.dense {
			check(t, w.Push(ctx, filled(w.Len(), float32(step+1))))
		}
		for _, emb := range m.tables {
			ids := upTo(1000 + 100*step)[100*step:]
			check(t, emb.Push(ctx, ids, filled(len(ids)*emb.Dim(), float32(step+1))))
		}
		check(t, m.c.Flush(ctx), m.c.Step(ctx))
	}
}

func (m model) wantSame(t *testing.T, other model) {
	t.Helper()
	for i, w := range m.dense {
		if !slices.Equal(values(t, w), values(t, other.dense[i])) {
			t.Errorf("dense variable %d differs", i)
		}
	}
	for i, emb := range m.tables {
		if got, want := contents(t, emb), contents(t, other.tables[i]); len(got) == 0 || !maps.EqualFunc(got, want, slices.Equal) {
			t.Errorf("table %d differs: %d rows against %d", i, len(got), len(want))
		}
	}
}

func TestSavedOnThreeShardsRestoredOnTwo(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	original := startModel(t, on(cluster(t, 3)[2]))
	original.train(t, 0, 3)
	check(t, original.tables[0].SetRate(ctx, 0.5), original.c.Publish(ctx, "offset", []byte("3")), original.c.Save(ctx, dir))
	original.train(t, 3, 6)

	byShards := startModel(t, on(cluster(t, 2, "RESTORE="+dir)[1]))
	byTrainer := startModel(t, communicator.Config{})
	byTrainer.train(t, 7, 9)
	check(t, byTrainer.c.Restore(ctx, dir))
	for _, restored := range []model{byShards, byTrainer} {
		info, offset := must(restored.c.Job(ctx)), must(restored.c.Await(ctx, "offset"))
		if info.Step != 3 || !info.Resumed || string(offset) != "3" {
			t.Fatalf("restored %+v at offset %q", info, offset)
		}
		restored.train(t, 3, 6) // which gives the same bits only with the same state, rates and step
		restored.wantSame(t, original)
	}
}

func TestRestoreFencesOtherTrainers(t *testing.T) {
	ctx, dir, config := t.Context(), t.TempDir(), on(cluster(t, 2)[0])
	c, other := started(t, config), started(t, config)
	w, otherW := dense(c, "w", 4), dense(other, "w", 4)
	service := started(t, communicator.Config{Seeds: config.Seeds, ReadOnly: true})
	served := must(service.Dense("w", nil, nil))
	check(t, w.Push(ctx, filled(4, 1)), c.Save(ctx, dir), otherW.Push(ctx, filled(4, 100)), other.Flush(ctx), served.Pull(ctx, filled(4, 0)))
	check(t, c.Restore(ctx, dir))
	wantAll(t, values(t, w), -1)

	// The other trainer may push into the old generation before it hears.
	check(t, otherW.Push(ctx, filled(4, 1)))
	if err := other.Flush(ctx); err != nil {
		wantError(t, err, communicator.ErrUnconfirmed, "1 of 2")
	}
	check(t, otherW.Push(ctx, filled(4, 1)), other.Flush(ctx), service.Refresh(ctx))
	l := other.Ledger()
	if l.Accepted != 3 || l.Applied+l.Unconfirmed != 3 {
		t.Fatalf("ledger is %+v", l)
	}
	wantAll(t, append(values(t, otherW), values(t, served)...), -float32(l.Applied))
}

func TestBadCheckpointChangesNothing(t *testing.T) {
	ctx, good, clashing := t.Context(), t.TempDir(), t.TempDir()
	c, other := started(t, communicator.Config{}), started(t, communicator.Config{})
	w := dense(c, "w", 4)
	dense(other, "w", 5) // never used, and saved all the same
	check(t, c.Save(ctx, good), other.Save(ctx, clashing), w.Push(ctx, filled(4, 1)))

	file := must(filepath.Glob(filepath.Join(good, "*.safetensors")))[0]
	check(t, os.Truncate(file, 10))
	wantError(t, c.Restore(ctx, good), communicator.ErrCheckpoint, filepath.Base(file))
	wantError(t, c.Restore(ctx, t.TempDir()), communicator.ErrCheckpoint)
	wantError(t, c.Restore(ctx, clashing), communicator.ErrMismatch, "[4]", "[5]")
	check(t, c.Flush(ctx))
	wantAll(t, values(t, w), -1)
}

func TestSaveDuringTrainingHoldsWhatWasAcknowledged(t *testing.T) {
	ctx, dir, config := t.Context(), t.TempDir(), on(cluster(t, 2)[0])
	busy, saver := started(t, config), started(t, config)
	emb := table(busy, "emb", 64)
	training := later(func() (err error) {
		for err == nil {
			err = emb.Push(ctx, upTo(10_000), filled(10_000*64, 1))
		}
		return err
	})
	eventually(t, "some pushes are applied", func() bool { return busy.Ledger().Applied > 2 })
	acknowledged := float32(busy.Ledger().Applied)
	check(t, saver.Save(ctx, dir), busy.Stop(ctx))
	if err := <-training; !errors.Is(err, communicator.ErrStopped) {
		t.Fatal(err)
	}

	c := started(t, communicator.Config{})
	check(t, c.Restore(ctx, dir))
	rows := contents(t, table(c, "emb", 64))
	for _, row := range rows {
		if wantAll(t, row, row[0]); row[0] > -acknowledged {
			t.Fatalf("a row has %v of %v acknowledged pushes", -row[0], acknowledged)
		}
	}
	if len(rows) != 10_000 {
		t.Fatalf("%d rows were saved", len(rows))
	}
}

func TestKilledShardResumesFromItsCheckpoint(t *testing.T) {
	t.Parallel()
	for victim, name := range []string{"coordinator", "other"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, dir, shards := t.Context(), t.TempDir(), cluster(t, 2)
			c := started(t, on(shards[0]))
			w, grad := dense(c, "w", 2<<16), filled(2<<16, 1)
			check(t, w.Push(ctx, grad), c.Save(ctx, dir), w.Push(ctx, grad), c.Flush(ctx))

			// A checkpoint never replaces a job that is intact.
			var log journal
			spare := shardHere(t, actors.ShardConfig{Seeds: []string{shards[0].addr}, Restore: dir, Logger: log.logger()})
			log.await(t, "intact")
			check(t, spare.Stop(ctx), c.Flush(ctx))
			wantAll(t, values(t, w), -2)

			shards[victim].kill()
			again := actors.ShardConfig{Bind: shards[victim].addr, Seeds: []string{shards[1-victim].addr}, Expect: 2, Restore: dir, Logger: log.logger()}
			shardHere(t, again)
			<-c.Done()
			log.await(t, "restored a checkpoint")
			wantAll(t, values(t, dense(started(t, on(shards[victim])), "w", 2<<16)), -1)
		})
	}
}

func TestRestoreThatIsGivenUpOnStillFinishes(t *testing.T) {
	ctx, dir, shard := t.Context(), t.TempDir(), cluster(t, 1)[0]
	c := started(t, on(shard))
	w := dense(c, "w", 4)
	check(t, w.Push(ctx, filled(4, 1)), c.Save(ctx, dir), w.Push(ctx, filled(4, 1)), c.Flush(ctx))
	shard.freeze()
	wantError(t, c.Restore(within(t, time.Second), dir), context.DeadlineExceeded, "goes on")
	shard.thaw()
	eventually(t, "the checkpoint's values are back", func() bool { return values(t, w)[0] == -1 })
}
