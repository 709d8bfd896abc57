package cli_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/lease"
)

const (
	markedRows  = 40000
	commonMarks = 60 // features of every row; they make batches small, and so a run last
)

// marked returns a command that makes one pass over rows that each have a feature of their own.
// The model has a weight for that feature only if the row was trained on, which covered checks.
func marked(t *testing.T) (start func(flags ...string) *process, covered func()) {
	var text, common strings.Builder
	for id := range commonMarks {
		fmt.Fprintf(&common, " %d:1", id+1)
	}
	for row := range markedRows {
		fmt.Fprintf(&text, "%d%s %d:1\n", row%2, &common, 1000+row)
	}
	dir := t.TempDir()
	data, out := filepath.Join(dir, "rows.svm"), filepath.Join(dir, "model")
	if err := os.WriteFile(data, []byte(text.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	start = func(flags ...string) *process {
		t.Helper()
		return braid(t, append([]string{"train", "ctr", data, "--out", out, "--json", "--epochs", "1", "--threads", "1"}, flags...)...)
	}
	return start, func() {
		t.Helper()
		listed := braid(t, "export", out, "--out", filepath.Join(dir, "model.npz")).await(`"weights.ids".*\[(\d+)\]`)
		if weights, _ := strconv.Atoi(listed); weights != markedRows+commonMarks+1 {
			t.Errorf("the model has seen %d of the %d rows", weights-commonMarks-1, markedRows)
		}
	}
}

// complete waits for a run to succeed with all its chunks done.
func complete(p *process) result {
	p.t.Helper()
	p.exits(0)
	r := p.result()
	if r.Interrupted || r.Done != r.Chunks || r.Chunks == 0 {
		p.t.Errorf("got %+v, want all chunks done", r)
	}
	return r
}

func TestKilledTrainerSkipsNoData(t *testing.T) {
	t.Parallel()
	for i, mode := range allModes {
		victim := i % 2
		t.Run(fmt.Sprintf("%s/part %d", mode, victim), func(t *testing.T) {
			if i > 1 && mode != "sync" {
				needFull(t)
			}
			t.Parallel()
			train, covered := marked(t)
			p := train("--trainers", "3", "--mode", mode)
			p.await("^all trainers have begun")
			signal(t, p.child(fmt.Sprint("trainer ", victim)), syscall.SIGKILL)
			r := complete(p)
			if r.Repeated == 0 || r.Repeated > r.Chunks/3 || !slices.Equal(r.MissingParts, []int{victim}) || r.Examples > markedRows {
				t.Errorf("got %+v, want a few repeats, for part %d alone", r, victim)
			}
			p.await("the others go on")
			covered()
			p.checkNoChildren()
		})
	}
}

func TestTrainerKilledWhileReadingIsReplaced(t *testing.T) {
	t.Parallel()
	train, covered := marked(t)
	p := train("--trainers", "2", "--mode", "geo")
	signal(t, p.child("trainer 0"), syscall.SIGKILL)
	complete(p)
	covered()
}

func TestExtraTrainerJoinsAndLeaves(t *testing.T) {
	t.Parallel()
	_, addr := startShard(t)
	train, _ := word2vec(t)
	flags := []string{"--join", addr, "--mode", "sync", "--epochs", forever}
	first := train(flags...)
	first.await("^training: ")
	extra := train(append(flags, "--part", "extra", "--out", "")...)
	leaveOnceTraining(extra)
	leaveOnceTraining(first)
	if total, own := first.result(), extra.result(); own.Examples == 0 || total.Examples <= own.Examples || total.MissingParts != nil {
		t.Errorf("part 0 reports %+v, and the extra trainer %+v", total, own)
	}
}

func status(t *testing.T, flags ...string) (s communicator.Status) {
	t.Helper()
	p := braid(t, append([]string{"status", "--json"}, flags...)...)
	p.exits(0)
	if err := json.Unmarshal([]byte(p.stdout.String()), &s); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestLauncherReplacesAKilledShard(t *testing.T) {
	t.Parallel()
	p, out := launchForever(t, "2", "--replicas", "2")
	witness := p.await(`the witness .* listens on (\S+)`)
	for i, name := range []string{"shard 0", "shard 1"} {
		signal(t, p.child(name), syscall.SIGKILL)
		eventually(t, "the loss of "+name, func() bool { return status(t, "--join", witness, "--wait", "--expect", "3").Losses > i })
	}
	signal(t, p.cmd.Process.Pid, syscall.SIGINT)
	p.exits(0)
	if r := p.result(); r.MissingParts != nil || strings.Contains(p.stderr.String(), "drain") {
		t.Errorf("got %+v, want all parts and a quiet end", r)
	}
	checkLearned(t, out)
	p.checkNoChildren()
}

func TestSignalledShardDrains(t *testing.T) {
	t.Parallel()
	old, addr := startShard(t, "--host", "old")
	train, out := word2vec(t)
	p := train("--join", addr, "--epochs", forever)
	p.await("^training: ")
	young, next := startShard(t, "--join", addr, "--host", "young", "--max-memory", "64MiB")
	status(t, "--join", next, "--wait", "--expect", "2")
	signal(t, old.cmd.Process.Pid, syscall.SIGTERM)
	old.exits(0)
	old.await("^drained")

	s := status(t, "--join", next, "--wait")
	if len(s.Shards) != 1 || s.Shards[0].Host != "young" || s.Shards[0].Primaries == 0 || s.Losses > 0 {
		t.Errorf("got %+v, want everything on the young shard", s)
	}
	braid(t, "status", "--join", next).await(`young +\d+ +0 +leader, voter\n(?s:.*)^Settled`)
	braid(t, "status", "--join", next, "--wait", "--expect", "2", "--timeout", "2s").fails("not settled .* 1 of 2 shards")
	leaveOnceTraining(p)
	p.result()
	checkLearned(t, out)

	signal(t, young.cmd.Process.Pid, syscall.SIGTERM)
	young.exits(0)
	young.await("nowhere to drain to")
}

func TestDrainThatRunsOutOfTimeIsAnError(t *testing.T) {
	t.Parallel()
	leader, addr := startShard(t)
	p, _ := startShard(t, "--join", addr, "--drain-timeout", "200ms")
	status(t, "--join", addr, "--wait", "--expect", "2")
	signal(t, leader.cmd.Process.Pid, syscall.SIGSTOP)
	if _, err := syscall.Wait4(leader.cmd.Process.Pid, nil, syscall.WUNTRACED, nil); err != nil {
		t.Fatal(err)
	}
	signal(t, p.cmd.Process.Pid, syscall.SIGTERM)
	p.fails("raise --drain-timeout")
}

// awaitPosition waits for a checkpoint in which some chunks are done.
func awaitPosition(t *testing.T, dir string) {
	eventually(t, "a checkpoint with a data position", func() bool {
		saved, err := checkpoint.Open(t.Context(), dir)
		if err != nil {
			return false
		}
		defer saved.Close()
		position, _ := saved.Blob(lease.Prefix + "train/0")
		return strings.Contains(string(position), `"done":[[`)
	})
}

func TestResumeFromCheckpointsSkipsNoData(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, victim, after string }{
		"everything is killed":      {"--trainers 3 --mode sync", "", "--trainers 2 --shards 2 --mode sync"},
		"the one process is killed": {"--threads 64", "", ""},
		"the shard is killed":       {"--trainers 2 --threads 8", "shard 0", "--trainers 2"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			train, covered := marked(t)
			dir := t.TempDir()
			flags := func(more string) []string { return append(strings.Fields(more), "--checkpoint-dir", dir) }
			p := train(flags(c.before + " --checkpoint-every 10ms")...)
			if awaitPosition(t, dir); c.victim == "" {
				signal(t, -p.cmd.Process.Pid, syscall.SIGKILL)
				p.exits(-1)
			} else {
				signal(t, p.child(c.victim), syscall.SIGKILL)
				p.fails("restore the checkpoint in " + dir + ".* --resume")
			}
			train(flags(c.after)...).fails("holds checkpoints .* --resume .* --fresh")

			p = train(flags(c.after + " --resume")...)
			r := complete(p)
			done, _ := strconv.Atoi(p.await(`going on with (\d+) of`))
			if size := float64(markedRows) / float64(r.Chunks); math.Abs(float64(r.Examples)-size*float64(r.Chunks-done)) > float64(done) {
				t.Errorf("with %d chunks done before, got %+v, want just the other rows", done, r)
			}
			covered()
		})
	}
}

func TestFreshSetsEarlierCheckpointsAside(t *testing.T) {
	t.Parallel()
	train, _ := word2vec(t)
	dir := t.TempDir()
	p := train("--epochs", "100000", "--checkpoint-dir", dir, "--checkpoint-every", "10ms")
	eventually(t, "a checkpoint", func() bool { return checkpoint.Of(dir, "word2vec") != dir })
	leaveOnceTraining(p)
	p = train("--checkpoint-dir", dir, "--fresh")
	complete(p)
	braid(t, "export", p.await(`moved .* to (\S+)`), "--out", filepath.Join(t.TempDir(), "old.npz")).exits(0)
	train("--checkpoint-dir", dir, "--resume").await("nothing to resume")
}

func TestResumeFromAClusterGoesOnWithItsData(t *testing.T) {
	t.Parallel()
	_, addr := startShard(t)
	train, covered := marked(t)
	dir := t.TempDir()
	p := train("--join", addr, "--threads", "64", "--checkpoint-dir", dir, "--checkpoint-every", "10ms")
	awaitPosition(t, dir)
	signal(t, p.cmd.Process.Pid, syscall.SIGINT)
	p.exits(0)
	if r := complete(train("--join", addr, "--resume")); r.Examples >= markedRows {
		t.Errorf("got %+v, want only the rest of the rows", r)
	}
	covered()

	_, empty := startShard(t)
	train("--join", empty, "--resume", "--checkpoint-dir", dir).fails("braid shard --restore " + dir)
}

func TestSecretGuardsAClusterAndStaysOutOfArguments(t *testing.T) {
	t.Parallel()
	const secret = "seven-geese-walk-over-the-old-bridge"
	file := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(file, []byte(secret+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	p, _ := launchForever(t, "1", "--secret-file", file)
	addr := p.await(`listens on (\S+)`)
	for _, name := range []string{"shard 0", "trainer 1"} {
		if args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.child(name))); strings.Contains(string(args), secret) {
			t.Errorf("%s has the secret in its arguments", name)
		}
	}
	braid(t, "status", "--join", addr, "--timeout", "10s").fails("(?i)secret")
	if s := status(t, "--join", addr, "--secret-file", file); !slices.Equal(s.Jobs, []string{"word2vec"}) {
		t.Errorf("got %+v, want the launched job", s)
	}
}

func needFull(t *testing.T) {
	if os.Getenv("BRAID_FULL") != "1" {
		t.Skip("a long check; set BRAID_FULL=1")
	}
}

func TestCTRKeepsItsAUCThroughAShardAndHalfItsTrainers(t *testing.T) {
	needFull(t)
	const data = "../../../shared/data/a9a/"
	if _, err := os.Stat(data); err != nil {
		t.Skipf("no data: %v", err)
	}
	train := func() *process {
		return braid(t, "train", "ctr", data+"train.svm", "--test", data+"test.svm", "--out", t.TempDir(), "--json", "--trainers", "4", "--replicas", "2", "--epochs", "30")
	}
	calm := complete(train())
	p := train()
	p.await(`^training: [4-8]\d%`) // reading the data is the first 30%
	for _, name := range []string{"shard 0", "trainer 0", "trainer 2"} {
		signal(t, p.child(name), syscall.SIGKILL)
	}
	stormy := complete(p)
	p.await(`shard 0 .* died.*starting another`)
	t.Logf("calm AUC %.5f; stormy %.5f, with %d of %d chunks repeated", calm.AUC, stormy.AUC, stormy.Repeated, stormy.Chunks)
	if math.Abs(calm.AUC-stormy.AUC) > 0.003 || calm.AUC < 0.89 || stormy.Repeated == 0 || !slices.Equal(stormy.MissingParts, []int{0, 2}) {
		t.Errorf("got %+v, and in the calm %+v", stormy, calm)
	}
}
