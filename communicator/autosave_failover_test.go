package communicator_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/session"
	"github.com/braid-ml/braid/internal/wire"
)

// upsets start three shards, and return a seed and a way to give the first one's partitions new primaries.
var upsets = map[string]func(t *testing.T) (seed string, upset func()){
	"failover": func(t *testing.T) (string, func()) {
		shards := cluster(t, 3, "REPLICAS=2")
		return shards[2].addr, shards[0].kill
	},
	"move": func(t *testing.T) (string, func()) {
		first := shardHere(t, actors.ShardConfig{Expect: 3})
		shardHere(t, actors.ShardConfig{Seeds: []string{first.Addr()}})
		return shardHere(t, actors.ShardConfig{Seeds: []string{first.Addr()}}).Addr(), func() {
			check(t, first.Drain(within(t, patience)), first.Stop(bg))
		}
	},
}

// Each partition of the table takes several pages to scan.
const tallyRows, tallyDim, tallyValues = 32_000, 64, 3 << 16

// tally is a job whose values count their pushes, with a saver that saves only when told.
type tally struct {
	t       *testing.T
	c       *communicator.Communicator
	emb     *communicator.Table
	w       *communicator.Dense
	pushes  []float32 // of each row, and last of the dense variable
	saver   *session.Session
	traffic link.Traffic // the saver's
}

func newTally(t *testing.T, seed string) *tally {
	ctx, c := t.Context(), started(t, communicator.Config{Seeds: []string{seed}})
	y := &tally{t: t, c: c, emb: table(c, "emb", tallyDim), w: dense(c, "w", tallyValues), pushes: make([]float32, tallyRows+1)}
	y.push(func(uint64) bool { return true })
	node := must(actors.NewNode(ctx, session.NodeConfig{
		Network: membership.Network{Seeds: []string{seed}}, Job: "default", ReadOnly: true, Log: quiet, Traffic: &y.traffic,
	}))
	t.Cleanup(node.Stop)
	y.saver = must(session.Open(ctx, session.Config{Node: node, Coordinator: must(node.Coordinator(ctx)), Job: "default"}, wire.Open_ROLE_READER, false))
	t.Cleanup(func() { y.saver.Close(ctx, protocol.ErrStopped) })
	return y
}

func (y *tally) push(to func(id uint64) bool) {
	ctx, ids := within(y.t, patience), slices.DeleteFunc(upTo(tallyRows), func(id uint64) bool { return !to(id) })
	check(y.t, y.emb.Push(ctx, ids, filled(len(ids)*tallyDim, -1)), y.w.Push(ctx, filled(tallyValues, -1)), y.c.Flush(ctx))
	for _, id := range append(ids, tallyRows) {
		y.pushes[id]++
	}
}

// save adds a periodic checkpoint to dir, and checks that it has all the pushes from before.
func (y *tally) save(ctx context.Context, dir string) periodic {
	y.t.Helper()
	before, series := slices.Clone(y.pushes), must(checkpoint.LockSeries(dir, "default", 1))
	defer series.Close()
	_, err := y.saver.Extend(ctx, series, 0)
	check(y.t, err)
	y.wantSince(before, dir)
	return retained(dir)[0]
}

func (y *tally) wantSince(before []float32, dir string) {
	y.t.Helper()
	r := must(checkpoint.Open(y.t.Context(), dir))
	defer r.Close()
	want := func(i uint64, got []float32) {
		if first, last := got[0], got[len(got)-1]; first != last || first < before[i] || first > y.pushes[i] {
			y.t.Fatalf("item %d has %v and %v pushes at its ends, want %v to %v", i, first, last, before[i], y.pushes[i])
		}
	}
	var ids []uint64
	for b, err := range r.Blocks("emb") {
		check(y.t, err)
		for i, id := range b.IDs {
			want(id, b.Values[i*tallyDim:][:tallyDim])
		}
		ids = append(ids, b.IDs...)
	}
	if slices.Sort(ids); !slices.Equal(ids, upTo(tallyRows)) {
		y.t.Fatalf("the checkpoint has %d rows, want each of %d once", len(ids), tallyRows)
	}
	for b, err := range r.Blocks("w") {
		check(y.t, err)
		want(tallyRows, b.Values)
	}
}

// tripwire calls trip on a save's own goroutine, the first time that it waits once due holds.
type tripwire struct {
	context.Context
	due     func() bool
	trip    func()
	tripped bool
}

func (w *tripwire) Done() <-chan struct{} {
	if !w.tripped && w.due() {
		w.tripped = true
		w.trip()
	}
	return w.Context.Done()
}

func TestSavesStayRightWhenPartitionsChangeShards(t *testing.T) {
	t.Parallel()
	for kind, start := range upsets {
		for _, when := range []string{"in a Save", "in a whole one", "in an increment", "between increments"} {
			t.Run(kind+" "+when, func(t *testing.T) {
				t.Parallel()
				ctx, dir := within(t, patience), t.TempDir()
				seed, upset := start(t)
				y := newTally(t, seed)
				if when == "in an increment" || when == "between increments" {
					y.save(ctx, dir)
					y.push(func(id uint64) bool { return id%8 != 0 })
				}
				// Rows change on both sides of the cursors, and on both primaries.
				received := y.traffic.Received.Load()
				midway := &tripwire{
					Context: ctx,
					due:     func() bool { return y.traffic.Received.Load()-received > 4*tallyRows*tallyDim*2/5 },
					trip: func() {
						y.push(func(id uint64) bool { return id%1000 == 0 })
						upset()
						y.push(func(id uint64) bool { return id%1000 == 8 })
					},
				}
				var hit periodic
				switch before := slices.Clone(y.pushes); when {
				case "in a Save":
					single := t.TempDir()
					check(t, y.saver.Save(midway, single))
					y.wantSince(before, single)
				case "between increments":
					midway.trip()
					midway.tripped = true
					fallthrough
				default:
					hit = y.save(midway, dir)
				}
				if !midway.tripped {
					t.Fatal("the save ended before the upset")
				}
				if hit.Version == 2 {
					if a := hit.Variables[slices.IndexFunc(hit.Variables, func(v savedVariable) bool { return v.Rows > 0 })].Amends; len(a.Replaced) == 0 {
						t.Errorf("no partition of %d was scanned afresh, so none had changed shards", a.Partitions)
					}
				} else if when == "in an increment" || when == "between increments" {
					t.Error("the checkpoint is no increment")
				}

				y.save(ctx, dir)
				// The new primaries track changes too. A partition that repair moves again is saved whole once more.
				eventually(t, "an increment is small again", func() bool {
					y.push(func(id uint64) bool { return id%1000 == 16 })
					return y.save(ctx, dir).bytes() < 4*(tallyValues+tallyRows*tallyDim/100)
				})
			})
		}
	}
}

func TestLosingBothCopiesNamesTheLastCheckpoint(t *testing.T) {
	t.Parallel()
	ctx, dir := within(t, patience), t.TempDir()
	// Witnesses keep the coordinator alive, and the two shards have a copy each.
	first := shardHere(t, actors.ShardConfig{Witness: true, Replicas: 2, Expect: 5})
	seeds := []string{first.Addr()}
	for range 2 {
		shardHere(t, actors.ShardConfig{Witness: true, Seeds: seeds})
	}
	a, b := spawn(t, "shard", "SEEDS="+first.Addr()), spawn(t, "shard", "SEEDS="+first.Addr())
	y := newTally(t, first.Addr())
	y.save(ctx, dir)
	y.push(func(id uint64) bool { return id == 7 })
	last := y.save(ctx, dir).path
	y.push(func(id uint64) bool { return id == 7 })
	a.kill()
	b.kill()
	select {
	case <-y.c.Done():
	case <-ctx.Done():
		t.Fatal("the trainer has not heard of the loss")
	}
	wantError(t, y.c.Err(), communicator.ErrShardLost, last, "--restore")

	// Neither a trainer nor a saver takes a new, empty shard for the job.
	shardHere(t, actors.ShardConfig{Seeds: seeds})
	wantError(t, trainer(t, communicator.Config{Seeds: seeds}).Start(ctx), communicator.ErrShardLost, last)
	series := must(checkpoint.LockSeries(dir, "default", 1))
	_, err := y.saver.Extend(ctx, series, 0)
	series.Close()
	if errors.Is(err, communicator.ErrFenced) { // a request of its own crossed the news, so it joins again, as savers do
		_, err = session.Open(ctx, y.saver.Config, wire.Open_ROLE_READER, false)
	}
	wantError(t, err, communicator.ErrShardLost)

	var log journal
	shardHere(t, actors.ShardConfig{Seeds: seeds, Restore: last, Logger: log.logger()})
	log.await(t, "restored a checkpoint")
	wantAll(t, rowsOf(t, table(started(t, communicator.Config{Seeds: seeds}), "emb", tallyDim), 7), 2)
}
