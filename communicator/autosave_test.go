package communicator_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/checkpoint"
)

const often = 20 * time.Millisecond

// A child in the role of "saver" is a shard with periodic checkpoints, which only a signal ends.
func init() {
	if os.Getenv("BRAID_TEST_ROLE") != "saver" {
		return
	}
	expect, _ := strconv.Atoi(os.Getenv("BRAID_TEST_EXPECT"))
	fmt.Println(must(actors.StartShard(bg, actors.ShardConfig{
		Seeds: strings.Fields(os.Getenv("BRAID_TEST_SEEDS")), Expect: expect, Restore: os.Getenv("BRAID_TEST_RESTORE"), Logger: quiet,
		Checkpoints: actors.Checkpoints{Dir: os.Getenv("BRAID_TEST_DIR"), Every: often},
	})).Addr())
	must(io.Copy(io.Discard, os.Stdin))
	os.Exit(0)
}

// savers starts a cluster whose shards all save into dir, and restore from it.
func savers(t *testing.T, n int, dir string) []*process {
	shards := []*process{spawn(t, "saver", "DIR="+dir, "RESTORE="+dir, fmt.Sprint("EXPECT=", n))}
	for len(shards) < n {
		shards = append(shards, spawn(t, "saver", "DIR="+dir, "SEEDS="+shards[0].addr))
	}
	return shards
}

// periodic is what tests read in a manifest.
type periodic struct {
	path      string
	Version   int
	Step      uint64 `json:",string"`
	Files     []struct{ Bytes int64 }
	Variables []savedVariable
}

type savedVariable struct {
	Rows   int
	Amends struct {
		Partitions int
		Replaced   []int
	}
}

func (p periodic) bytes() (n int64) {
	for _, f := range p.Files {
		n += f.Bytes
	}
	return n
}

// retained returns the checkpoints of the default job, oldest first.
func retained(dir string) (all []periodic) {
	for _, path := range must(filepath.Glob(filepath.Join(dir, "job-default", "checkpoint-*.json"))) {
		if text, err := os.ReadFile(path); err == nil { // or it has just been retired
			p := periodic{path: path}
			must(0, json.Unmarshal(text, &p))
			all = append(all, p)
		}
	}
	return all
}

// awaitSaved returns once the job's newest checkpoint in dir has all that c has flushed.
// It relies on blobs being saved before the weights.
func awaitSaved(t *testing.T, c *communicator.Communicator, dir string) {
	t.Helper()
	ctx, token := t.Context(), fmt.Sprint(time.Now().UnixNano())
	check(t, c.Flush(ctx), c.Publish(ctx, "token", []byte(token)))
	job := must(c.Job(ctx))
	eventually(t, "a checkpoint has the token", func() bool {
		path := must(checkpoint.Newest(dir, job.Name))
		if path == "" {
			return false
		}
		r := must(checkpoint.Open(ctx, filepath.Dir(path)))
		defer r.Close()
		got, _ := r.Blob("token")
		return string(got) == token && r.Step() == job.Step
	})
}

func TestWholeClusterLostResumesFromPeriodicCheckpoints(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	shards := savers(t, 3, dir)
	lost, calm := startModel(t, on(shards[2])), startModel(t, communicator.Config{})
	other := started(t, communicator.Config{Seeds: []string{shards[1].addr}, Job: "../Other job"})
	check(t, dense(other, "w", 4).Push(t.Context(), filled(4, 7)))
	awaitSaved(t, other, dir)
	for step := range 3 {
		lost.train(t, step, step+1)
		awaitSaved(t, lost.c, dir)
	}
	calm.train(t, 0, 3)
	for _, m := range []model{calm, lost} {
		check(t, m.tables[0].SetRate(t.Context(), 0.5), m.tables[0].Push(t.Context(), []uint64{500, 9999}, filled(10, 1)), m.c.Flush(t.Context()))
	}
	awaitSaved(t, lost.c, dir)
	for _, shard := range shards {
		shard.kill()
	}

	shards = savers(t, 2, dir)
	resumed := startModel(t, on(shards[1]))
	if info := must(resumed.c.Job(t.Context())); info.Step != 3 || !info.Resumed || !slices.Equal(info.Published, []string{"token"}) {
		t.Fatalf("restored %+v", info)
	}
	wantAll(t, values(t, dense(started(t, communicator.Config{Seeds: []string{shards[1].addr}, Job: "../Other job"}), "w", 4)), -7)
	for step := 3; step < 7; step++ { // which give the same bits only with the same state, rates and step
		resumed.train(t, step, step+1)
		calm.train(t, step, step+1)
		awaitSaved(t, resumed.c, dir)
	}
	resumed.wantSame(t, calm)
	eventually(t, "the resumed run has retired the checkpoints from before", func() bool {
		all := retained(dir)
		return len(all) == 3 && all[0].Step > 3
	})
}

func TestSaversKilledWhileTrainingLeaveAWholeCheckpoint(t *testing.T) {
	t.Parallel()
	const rows, dim = 5000, 32
	ctx, dir, floor := t.Context(), t.TempDir(), 0
	for round := range 3 {
		shards := savers(t, 1+round%2, dir)
		c := started(t, on(shards[0]))
		emb, w := table(c, "emb", dim), dense(c, "w", 2<<16)
		if round > 0 {
			// Push i went to the dense variable and to a tenth of the rows, before the position passed i.
			position := must(strconv.Atoi(string(must(c.Await(ctx, "position")))))
			got, all := values(t, w), contents(t, emb)
			if position < floor || len(all) != rows || -slices.Max(got) < float32(position) {
				t.Fatalf("position %d, after %d was saved, has %d rows and %v dense pushes", position, floor, len(all), -slices.Max(got))
			}
			for id, row := range all {
				if wantAll(t, row, row[0]); -row[0] < float32((position+9-int(id)/(rows/10))/10) {
					t.Fatalf("row %d has %v pushes at position %d", id, -row[0], position)
				}
			}
			floor = position
		}
		check(t, emb.Push(ctx, upTo(rows), filled(rows*dim, 0)))
		goal := uint64(floor + 12)
		training := later(func() (err error) {
			for i := floor; err == nil; i++ {
				err = errors.Join(
					emb.Push(ctx, upTo(rows)[i%10*rows/10:][:rows/10], filled(rows/10*dim, 1)), w.Push(ctx, filled(2<<16, 1)), c.Flush(ctx))
				if err == nil {
					err = c.Publish(ctx, "position", fmt.Append(nil, i+1))
				}
			}
			return err
		})
		var saved int
		eventually(t, "a checkpoint has come further", func() bool {
			if r, err := checkpoint.Open(ctx, dir); err == nil {
				position, _ := r.Blob("position")
				saved, _ = strconv.Atoi(string(position))
				r.Close()
			}
			return uint64(saved) >= goal
		})
		eventually(t, "a save is under way", func() bool {
			series, err := checkpoint.LockSeries(dir, "default", 3)
			if err == nil {
				series.Close()
			}
			return errors.Is(err, checkpoint.ErrBusy)
		})
		for _, shard := range shards {
			shard.kill()
		}
		_ = c.Stop(within(t, time.Millisecond))
		if err := <-training; !errors.Is(err, communicator.ErrStopped) && !errors.Is(err, communicator.ErrShardLost) {
			t.Fatal(err)
		}
		floor = saved
	}
}

func TestIncrementsHoldOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	ctx, dir, config := t.Context(), t.TempDir(), on(cluster(t, 2)[0])
	config.Checkpoints = communicator.Checkpoints{Dir: dir, Every: often, Keep: 1000}
	c := started(t, config)
	emb, w, bias := table(c, "emb", 16), dense(c, "w", 8<<16), dense(c, "bias", 10)
	check(t, emb.Push(ctx, upTo(40_000), filled(40_000*16, 1)), w.Push(ctx, filled(8<<16, 1)), c.Publish(ctx, "words", make([]byte, 1<<20)))
	// What was changing while it was saved comes once more, and that may be enough for a whole checkpoint.
	for range 3 {
		awaitSaved(t, c, dir)
	}
	before := len(retained(dir))
	check(t, emb.Push(ctx, []uint64{7, 39_999, 50_000}, filled(3*16, 2)), bias.Push(ctx, filled(10, 3)))
	awaitSaved(t, c, dir)
	for _, p := range retained(dir)[before:] {
		if p.Version != 2 || p.bytes() > 2000 {
			t.Errorf("%s has version %d and %d bytes of its own", p.path, p.Version, p.bytes())
		}
	}

	restored := started(t, communicator.Config{})
	check(t, restored.Restore(ctx, dir))
	if !maps.EqualFunc(contents(t, table(restored, "emb", 16)), contents(t, emb), slices.Equal) {
		t.Error("the tables differ")
	}
	wantAll(t, values(t, dense(restored, "w", 8<<16)), -1)
	wantAll(t, values(t, dense(restored, "bias", 10)), -3)
}

// Chunk n pushes to row n and to value n, so a checkpoint shows which chunks it has.
func TestResumedEpochSkipsNoChunk(t *testing.T) {
	t.Parallel()
	const chunks, haltAt = 80, 40
	for name, mode := range modes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, dir := within(t, patience), t.TempDir()
			train := func(ctx context.Context, shard *process, pause time.Duration) error {
				c := trainer(t, communicator.Config{Seeds: []string{shard.addr}, Mode: mode, MinTrainers: 2})
				w, seen, d := dense(c, "w", chunks), table(c, "seen", 1), must(c.Data("d", chunks))
				if err := c.Start(ctx); err != nil {
					return err
				}
				return d.Each(ctx, func(chunk int) error {
					if time.Sleep(pause); pause > 0 && chunk >= chunks-2 {
						<-ctx.Done()
					}
					grad := make([]float32, chunks)
					grad[chunk] = -1
					return errors.Join(w.Push(ctx, grad), seen.Push(ctx, []uint64{uint64(chunk)}, []float32{-1}), c.Step(ctx))
				})
			}
			shard := savers(t, 1, dir)[0]
			first, abandon := context.WithCancel(ctx)
			defer abandon()
			a, b := later(func() error { return train(first, shard, often/2) }), later(func() error { return train(first, shard, often/2) })
			eventually(t, "a checkpoint is half way", func() bool { return len(claimed(t, dir)) >= haltAt })
			shard.kill()
			abandon()
			_, _ = <-a, <-b
			done := claimed(t, dir)

			shard = spawn(t, "shard", "RESTORE="+dir)
			reader := started(t, reading(on(shard)))
			w, seen := dense(reader, "w", chunks), table(reader, "seen", 1)
			before := append(values(t, w), rowsOf(t, seen, upTo(chunks)...)...)
			a, b = later(func() error { return train(ctx, shard, 0) }), later(func() error { return train(ctx, shard, 0) })
			check(t, <-a, <-b, reader.Refresh(ctx))
			for i, after := range append(values(t, w), rowsOf(t, seen, upTo(chunks)...)...) {
				if was := slices.Contains(done, i%chunks); was && (before[i] <= 0 || after != before[i]) || !was && after <= before[i] {
					t.Errorf("chunk %d (done in the checkpoint: %v) went from %v to %v", i%chunks, was, before[i], after)
				}
			}
		})
	}
}

// claimed returns the chunks of "d" that are done in the newest checkpoint.
func claimed(t *testing.T, dir string) (chunks []int) {
	if must(checkpoint.Newest(dir, "default")) == "" {
		return nil
	}
	r := must(checkpoint.Open(t.Context(), dir))
	defer r.Close()
	var position struct{ Done [][2]int }
	if slices.Contains(r.Blobs(), "braid/data/d") {
		check(t, json.Unmarshal(must(r.Blob("braid/data/d")), &position))
	}
	for _, run := range position.Done {
		for chunk := run[0]; chunk < run[1]; chunk++ {
			chunks = append(chunks, chunk)
		}
	}
	return chunks
}

func TestBadCheckpointSettingsAreRefused(t *testing.T) {
	t.Parallel()
	single := t.TempDir()
	check(t, started(t, communicator.Config{}).Save(t.Context(), single))
	for _, bad := range []struct {
		settings communicator.Checkpoints
		kind     error
		words    string
	}{
		{communicator.Checkpoints{Every: time.Second}, communicator.ErrInvalid, "without Checkpoints.Dir"},
		{communicator.Checkpoints{Dir: t.TempDir(), Keep: -1}, communicator.ErrInvalid, "negative"},
		{communicator.Checkpoints{Dir: single}, communicator.ErrCheckpoint, "choose another folder"},
		{communicator.Checkpoints{Dir: filepath.Join(single, "manifest.json")}, communicator.ErrCheckpoint, "choose another folder"},
	} {
		_, err := communicator.New(communicator.Config{Checkpoints: bad.settings})
		wantError(t, err, bad.kind, bad.words)
		_, err = actors.StartShard(t.Context(), actors.ShardConfig{Checkpoints: bad.settings})
		wantError(t, err, bad.kind, bad.words)
	}
}
