package communicator_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
)

// fleet is a cluster of processes that a test harms. Their logs show if it fails.
type fleet struct {
	t        *testing.T
	settings []string // of every process
	env      []string
	// start starts the process with a number, counted from 0.
	start func(number int, cmd *exec.Cmd) error

	log     journal
	started int
	shards  []*process // that should be in the cluster, oldest first
	watcher *process
	losses  int // that the test has caused
}

func newFleet(t *testing.T, replicas int) *fleet {
	f := &fleet{t: t, settings: []string{fmt.Sprint("REPLICAS=", replicas)}, start: func(_ int, cmd *exec.Cmd) error { return cmd.Start() }}
	t.Cleanup(func() {
		if strings.Contains(f.log.String(), "DATA RACE") { // its victim might pass for one of the test's
			t.Error("a process had a data race")
		}
		if t.Failed() {
			t.Log("\n" + f.log.String())
		}
	})
	return f
}

// threeShards is the cluster of most tests, with two copies.
func threeShards(t *testing.T) *fleet { return newFleet(t, 2).form("", "", "") }

// form starts a shard for each list of settings, and waits until they are a cluster.
func (f *fleet) form(shards ...string) *fleet {
	f.t.Helper()
	f.add(append(strings.Fields(shards[0]), fmt.Sprint("EXPECT=", len(shards)))...)
	for _, settings := range shards[1:] {
		f.add(append(strings.Fields(settings), "SEEDS="+f.shards[0].addr)...)
	}
	f.watcher = f.spawn("watcher")
	f.settle()
	return f
}

// spawn starts a process, whose seed is the newest shard unless the settings name another.
func (f *fleet) spawn(role string, settings ...string) *process {
	f.t.Helper()
	cmd, number := exec.Command(os.Args[0]), f.started
	cmd.Env, cmd.Stderr = append(os.Environ(), f.env...), &f.log
	usual := append(slices.Clone(f.settings), fmt.Sprint("LOG=", role, number))
	if len(f.shards) > 0 {
		usual = append(usual, "SEEDS="+f.shards[len(f.shards)-1].addr)
	}
	p := launchBy(f.t, func(cmd *exec.Cmd) error { return f.start(number, cmd) }, cmd, role, append(usual, settings...)...)
	p.addr, f.started = p.answer(), number+1
	f.note("started ", role, number, " ", p.addr)
	return p
}

func (f *fleet) note(words ...any) { f.log.logger().Info("TEST: " + fmt.Sprint(words...)) }

func (f *fleet) add(settings ...string) *process {
	f.t.Helper()
	p := f.spawn("shard", settings...)
	f.shards = append(f.shards, p)
	return p
}

func (f *fleet) forget(p *process) {
	f.shards = slices.DeleteFunc(slices.Clone(f.shards), func(other *process) bool { return other == p })
}

// lose notes that the cluster should give a shard up.
func (f *fleet) lose(p *process) {
	f.note("losing ", p.addr)
	f.forget(p)
	f.losses++
}

// regain notes that a shard that was given up should join again.
func (f *fleet) regain(p *process) {
	f.note("regaining ", p.addr)
	f.shards = append(f.shards, p)
}

func (f *fleet) kill(victims ...*process) {
	for _, p := range victims {
		f.lose(p)
		check(f.t, p.cmd.Process.Kill())
	}
	for _, p := range victims {
		p.kill()
	}
}

// retire drains a shard, and stops it.
func (f *fleet) retire(p *process) {
	f.t.Helper()
	f.note("draining ", p.addr)
	p.ask("drain")
	p.stop()
	f.forget(p)
}

func (f *fleet) status() (status communicator.Status) {
	f.t.Helper()
	check(f.t, json.Unmarshal([]byte(f.watcher.ask("status")), &status))
	return status
}

func (f *fleet) await(what string, holds func(communicator.Status) bool) communicator.Status {
	f.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		if status := f.status(); holds(status) {
			return status
		} else if time.Now().After(deadline) {
			f.t.Fatalf("never saw that %s: %+v", what, status)
		}
	}
}

// settle waits until the cluster is the fleet's shards, at rest, with as many copies as those can hold.
func (f *fleet) settle() communicator.Status {
	f.t.Helper()
	return f.await("the cluster settles", func(status communicator.Status) bool {
		holders := 0
		for _, s := range status.Shards {
			if f.at(s.Addr) == nil {
				return false
			} else if !s.Witness {
				holders++
			}
		}
		return status.Settled && len(status.Shards) == len(f.shards) && status.Losses >= f.losses && (status.Exposed == 0 || holders < status.Replicas)
	})
}

func (f *fleet) at(addr string) *process {
	if i := slices.IndexFunc(f.shards, func(p *process) bool { return p.addr == addr }); i >= 0 {
		return f.shards[i]
	}
	return nil
}

// find returns the first shard that fits, once the cluster has settled.
func (f *fleet) find(fits func(actors.ShardStatus) bool) *process {
	f.t.Helper()
	status := f.settle()
	i := slices.IndexFunc(status.Shards, fits)
	if i < 0 {
		f.t.Fatalf("no shard fits: %+v", status)
	}
	return f.at(status.Shards[i].Addr)
}

// mended is less than settled: for half a minute, a partition keeps off a shard that its primary could not reach.
func mended(status communicator.Status) bool { return status.Exposed == 0 && len(status.Shards) == 3 }

func leads(s actors.ShardStatus) bool   { return s.Leader }
func follows(s actors.ShardStatus) bool { return !s.Leader }

// wantShared checks that every shard but a witness has partitions to serve, so that losing any one shows something.
func (f *fleet) wantShared() {
	f.t.Helper()
	status := f.settle()
	for _, s := range status.Shards {
		if s.Witness != (s.Primaries == 0) || s.Witness && s.Backups > 0 {
			f.t.Fatalf("shard %s has the wrong share: %+v", s.Addr, status)
		}
	}
}

// wantNoFalseLoss checks that the cluster has given up only the shards that the test harmed.
func (f *fleet) wantNoFalseLoss() {
	f.t.Helper()
	if status := f.settle(); status.Losses != f.losses {
		f.t.Fatalf("want %d losses: %+v", f.losses, status)
	}
}

// config returns the settings of a trainer in this process.
func (f *fleet) config() communicator.Config {
	return communicator.Config{Seeds: []string{f.shards[len(f.shards)-1].addr}, Logger: f.log.logger()}
}

// runWatcher answers each line with the cluster's status.
func runWatcher(config communicator.Config) error {
	config.Job, config.ReadOnly = "watcher", true
	c := must(communicator.New(config))
	if err := c.Start(bg); err != nil {
		return err
	}
	fmt.Println("watching")
	return errors.Join(obey(func(ctx context.Context, _ string) (any, error) {
		status, err := c.Status(ctx)
		return string(must(json.Marshal(status))), err
	}), c.Stop(bg))
}
