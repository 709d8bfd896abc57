package status_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/collective"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/meet"
	"github.com/braid-ml/braid/internal/status"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

const quick, slow = 20 * time.Millisecond, 400 * time.Millisecond

var sgd = optim.SGD{Rate: 0.1}

func TestCluster(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"figures": figures, "healthy": healthy, "departed": departed,
		"straggler under Async": straggler(communicator.Async{}), "straggler under Sync": straggler(communicator.Sync{}),
		"straggler that stands still": standstill, "straggler among ranks": slowRank, "stalled collective": stalled,
		"missing backup": missingBackup, "table near its limit": fullTable, "shard near its limit": fullShard,
		"lost job": lostJob, "no coordinator": noCoordinator, "NaN": notFinite,
	})
}

// train starts a trainer for each time that its steps are to take.
func train(t *testing.T, seed, job string, mode communicator.Mode, steps ...time.Duration) (trainers []*communicator.Communicator) {
	var loops []func()
	for _, work := range steps {
		c := trainer(t, seed, communicator.Config{Job: job, Mode: mode})
		w := must(c.Dense("w", make([]float32, 4), sgd))
		check(t, c.Start(t.Context()))
		trainers, loops = append(trainers, c), append(loops, func() {
			repeat(t, work, func(ctx context.Context) error { return errors.Join(w.Push(ctx, []float32{1, 2, 3, 4}), c.Step(ctx)) })
		})
	}
	for _, start := range loops {
		start()
	}
	return trainers
}

func group(t *testing.T, seed string, size int) []*collective.Group {
	groups := make([]*collective.Group, size)
	var wg sync.WaitGroup
	for rank := range groups {
		wg.Go(func() {
			groups[rank] = must(collective.Init(t.Context(), collective.Config{Name: "ring", Rank: rank, Size: size, Seeds: []string{seed}, Timeout: 12 * time.Second}))
			t.Cleanup(func() { groups[rank].Close() })
		})
	}
	wg.Wait()
	return groups
}

func reduce(t *testing.T, seed string, steps ...time.Duration) {
	for rank, g := range group(t, seed, len(steps)) {
		repeat(t, steps[rank], func(ctx context.Context) error {
			return collective.Allreduce(ctx, g, "grad", []float32{1}, collective.Sum)
		})
	}
}

func seed(t *testing.T) string {
	s := must(meet.StartSeed(t.Context(), nil))
	t.Cleanup(func() { s.Close() })
	return s.Addr()
}

func figures(t *testing.T) {
	ctx, first := t.Context(), shard(t, actors.ShardConfig{Replicas: 2, Expect: 2, Host: "a"})
	shard(t, actors.ShardConfig{Seeds: []string{first.Addr()}, Host: "b"})
	c := trainer(t, first.Addr(), communicator.Config{Job: "j", Mode: communicator.Sync{}})
	// These two share a partition, and yet have their own counts.
	often, seldom := must(c.Dense("often", make([]float32, 6), sgd, communicator.WithShape(2, 3))), must(c.Dense("seldom", make([]float32, 1), sgd))
	table := must(c.Table("emb", sparse.Config{Dim: 2, Rule: sgd}))
	check(t, c.Start(ctx))
	for step := range uint64(10) {
		for range 3 {
			check(t, errors.Join(often.Push(ctx, make([]float32, 6)), table.Push(ctx, []uint64{step}, []float32{1, 1})))
		}
		if step < 2 {
			check(t, seldom.Push(ctx, []float32{1}))
		}
		check(t, errors.Join(c.Step(ctx), c.Report("loss", float64(step))))
	}
	check(t, c.Flush(ctx))
	reader := trainer(t, first.Addr(), communicator.Config{Job: "j", ReadOnly: true})
	check(t, reader.Start(ctx))

	s := lookOn(t, first.Addr()).until("all nodes", func(s *status.Status) bool { return len(s.Nodes) == 4 && s.Settled && s.Variables[2].Size == 20 })
	var roles []string
	for _, n := range s.Nodes {
		roles = append(roles, n.Role+" "+n.Health)
	}
	if !slices.Equal(roles, []string{"shard ok", "shard ok", "reader ok", "trainer ok"}) || len(s.Findings) > 0 {
		t.Errorf("nodes %v, findings %v", roles, s.Findings)
	}
	if r := s.Trainers[0]; len(s.Trainers) != 1 || r.Step != 10 || r.Throughput <= 0 || r.BytesSent == 0 || r.Scalars["loss"] != 9 || r.Ledger != (status.Ledger{Accepted: 62, Applied: 62}) {
		t.Errorf("trainers %+v", s.Trainers)
	}
	for i, want := range []status.Variable{
		{Name: "often", Shape: []int64{2, 3}, Size: 6, MergeFactor: 3}, {Name: "seldom", Shape: []int64{1}, Size: 1, MergeFactor: 1},
		{Name: "emb", Shape: []int64{10, 2}, Size: 20, MergeFactor: 3},
	} {
		if v := s.Variables[i]; v.Name != want.Name || !slices.Equal(v.Shape, want.Shape) || v.Size != want.Size || v.MergeFactor != want.MergeFactor ||
			v.Mode != "Sync" || v.Copies != 2 || v.Bytes < 4*v.Size || v.Staleness.Max != 0 {
			t.Errorf("got %+v, want %+v", v, want)
		}
	}
	if len(s.Partitions) != 9 || !slices.Equal(s.Partitions[0].Variables, []string{"often", "seldom"}) {
		t.Errorf("partitions %+v", s.Partitions)
	}
	for _, p := range s.Partitions {
		if len(p.Backups) != 1 || p.Primary == "" || p.Primary == p.Backups[0] {
			t.Errorf("partition %+v", p)
		}
	}
}

// healthy looks for longer than it takes to find a straggler.
func healthy(t *testing.T) {
	addr := shard(t, actors.ShardConfig{}).Addr()
	train(t, addr, "async", communicator.Async{}, quick, quick, quick)
	train(t, addr, "sync", communicator.Sync{}, 3*quick, 3*quick)
	train(t, addr, "diloco", communicator.DiLoCo{Steps: 10}, quick, quick)
	reduce(t, addr, quick, quick)
	o := lookOn(t, addr)
	o.until("all to join", func(s *status.Status) bool { return len(s.Trainers) == 9 })
	began := time.Now()
	s := o.until("4 s to pass", func(s *status.Status) bool {
		if len(s.Findings) > 0 {
			t.Fatalf("found %v", s.Findings)
		}
		return time.Since(began) > 4*time.Second
	})
	for _, r := range s.Trainers {
		if r.Health != status.OK || r.Throughput <= 0 || r.Throughput > 1.1/quick.Seconds() {
			t.Errorf("%+v", r)
		}
	}
	// Three trainers take turns, so each finds that others came between.
	if v := s.Variables[0]; v.Job != "async" || v.UpdateRate <= 0 || v.UpdateRate > 3.3/quick.Seconds() || v.MergeFactor < 1 || v.Staleness.Mean < 0.5 {
		t.Errorf("%+v", v)
	}
	if v := s.Variables[1]; v.Mode != "DiLoCo" || v.MergeFactor < 5 || v.MergeFactor > 20 {
		t.Errorf("%+v, want about 10 pushes to a round", v)
	}
}

func departed(t *testing.T) {
	addr := shard(t, actors.ShardConfig{}).Addr()
	o := lookOn(t, addr)
	for range 2 { // the second run's curves replace the first's
		c := trainer(t, addr, communicator.Config{})
		check(t, errors.Join(c.Start(t.Context()), c.Report("loss", 1)))
		only := func(s *status.Status) bool {
			return len(s.Tracks) == 1 && s.Tracks[0].Name == nameOf(c) && s.Tracks[0].Curves[0].Name == "loss"
		}
		o.until("the curves", only)
		check(t, c.Stop(t.Context()))
		if s := o.until("it to leave", func(s *status.Status) bool { return len(s.Trainers) == 0 }); !only(s) {
			t.Errorf("tracks %+v", s.Tracks)
		}
	}
}

func straggler(mode communicator.Mode) func(*testing.T) {
	return func(t *testing.T) {
		addr := shard(t, actors.ShardConfig{}).Addr()
		trainers := train(t, addr, "j", mode, quick, slow, quick)
		if f, _ := lookOn(t, addr).finds(status.Straggler, `^Straggler: .* takes .* for a step`); f.Node != nameOf(trainers[1]) {
			t.Errorf("it blames %s, not %s", f.Node, nameOf(trainers[1]))
		}
	}
}

func standstill(t *testing.T) {
	addr := shard(t, actors.ShardConfig{}).Addr()
	trainers := train(t, addr, "j", communicator.Sync{}, quick, time.Hour)
	o := lookOn(t, addr)
	if f, _ := o.finds(status.Straggler, `has kept others waiting for \d+ s`); f.Node != nameOf(trainers[1]) {
		t.Errorf("it blames %s, not %s", f.Node, nameOf(trainers[1]))
	}
	check(t, trainers[1].Suspend(t.Context()))
	o.findsNothing()
}

func slowRank(t *testing.T) {
	addr := seed(t)
	reduce(t, addr, quick, quick, 2*slow)
	lookOn(t, addr).finds(status.Straggler, `^Straggler: rank 2 .* of job "ring" .* takes`)
}

func stalled(t *testing.T) {
	addr := seed(t)
	groups, o := group(t, addr, 2), lookOn(t, addr)
	early := collective.AllreduceAsync(groups[0], "grad", []float32{1}, collective.Sum)
	o.finds(status.StalledCollective, `"ring": rank 0 has waited \d+ s in Allreduce "grad"; missing rank 1`)
	check(t, collective.Allreduce(t.Context(), groups[1], "grad", []float32{1}, collective.Sum))
	must(early.Wait(t.Context()))
	o.findsNothing()

	collective.AllreduceAsync(groups[1], "last", []float32{1}, collective.Sum)
	groups[1].Close()
	o.finds(status.BrokenGroup, `"ring" is broken: rank 1 left the group in the middle of Allreduce "last"`)
}

func missingBackup(t *testing.T) {
	addr := shard(t, actors.ShardConfig{Replicas: 2}).Addr()
	train(t, addr, "j", nil, quick)
	o := lookOn(t, addr)
	o.finds(status.MissingBackup, `1 of 1 partitions have fewer than 2 copies.* Start another shard`)
	shard(t, actors.ShardConfig{Seeds: []string{addr}})
	o.findsNothing()
}

// fill pushes new rows of 100 values, a hundred at a time, until there is a finding. It returns how many it had then.
func fill(t *testing.T, config actors.ShardConfig, maxBytes int64) (*onlooker, int64) {
	addr := shard(t, config).Addr()
	c, o := trainer(t, addr, communicator.Config{Job: "j"}), lookOn(t, addr)
	table := must(c.Table("emb", sparse.Config{Dim: 100, Rule: sgd, MaxBytes: maxBytes}))
	check(t, c.Start(t.Context()))
	ids := make([]uint64, 100)
	for next := uint64(0); next < 10_000; {
		for i := range ids {
			ids[i], next = next, next+1
		}
		check(t, errors.Join(table.Push(t.Context(), ids, make([]float32, 100*len(ids))), c.Flush(t.Context())))
		if s := o.Survey(t.Context(), false); len(s.Findings) > 0 {
			return o, s.Variables[0].Shape[0]
		}
	}
	t.Fatal("it never found anything")
	return nil, 0
}

func fullTable(t *testing.T) {
	o, rows := fill(t, actors.ShardConfig{}, 1<<20)
	if o.finds(status.TableNearLimit, `Table "emb" of job "j" is near its limit: .* are 9\d% of what MaxBytes of 1 MiB holds`); rows < 1500 {
		t.Errorf("it spoke at %d rows, of about 2,300", rows)
	}
}

// fullShard is warned before any push is refused, since fill checks each.
func fullShard(t *testing.T) {
	o, _ := fill(t, actors.ShardConfig{MaxMemory: 3 << 20}, 0)
	o.finds(status.ShardNearLimit, `near its limit: it uses [89]\d% of its 3 MiB.* the table "emb" of job "j"`)
}

func lostJob(t *testing.T) {
	addr := shard(t, actors.ShardConfig{Expect: 2}).Addr()
	second := shard(t, actors.ShardConfig{Seeds: []string{addr}})
	c := trainer(t, addr, communicator.Config{Job: "j"})
	must(c.Table("emb", sparse.Config{Dim: 1, Rule: sgd}))
	check(t, errors.Join(c.Start(t.Context()), c.Stop(t.Context()), second.Stop(t.Context())))
	lookOn(t, addr).finds(status.LostJob, `Job "j" is lost: .*`+second.Addr())
}

func noCoordinator(t *testing.T) {
	_, s := lookOn(t, shard(t, actors.ShardConfig{Expect: 2}).Addr()).finds(status.NoCoordinator, `1 of 2 shards have met`)
	if len(s.Shards) > 0 && s.Shards[0].Health != status.Joining {
		t.Errorf("shards %+v", s.Shards)
	}
}

func notFinite(t *testing.T) {
	addr := shard(t, actors.ShardConfig{}).Addr()
	c, o := train(t, addr, "j", nil, quick)[0], lookOn(t, addr)
	check(t, c.Report("loss", math.Inf(1)))
	o.finds(status.NotFinite, `"loss" of job "j" is NaN or Inf on `+nameOf(c))
	check(t, c.Report("loss", 1))
	o.findsNothing()
}
