package cli_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
)

func succeeds(t *testing.T, pattern string, args ...string) string {
	t.Helper()
	p := braid(t, args...)
	p.exits(0)
	return p.await(pattern)
}

func TestRunningJobIsSavedAndDroppedOnlyByForce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	secret, saved := filepath.Join(dir, "secret"), filepath.Join(dir, "saved\a")
	if err := os.WriteFile(secret, []byte("a secret for this test"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, addr := startShard(t, "--secret-file", secret)
	in := func(args ...string) []string { return append(args, "--join", addr, "--secret-file", secret) }
	braid(t, in("checkpoint", "words", "--out", saved)...).fails("holds no job")

	train, _ := word2vec(t)
	train(in("--job", "done", "--epochs", "4")...).exits(0)
	running := train(in("--job", "words", "--epochs", forever)...)
	running.await("^training: .*loss")
	braid(t, "drop", "done", "--join", addr).fails("secret")
	braid(t, in("checkpoint", "wrods", "--out", saved)...).fails(`no such job; it has \["done" "words"\]`)
	succeeds(t, "^done\nwords$", "__complete", "drop", "--join", addr, "--secret-file", secret, "")

	succeeds(t, `^saved job "words" at step \d+`, in("checkpoint", "words", "--out", saved)...)
	succeeds(t, `^saved job "words"`, in("checkpoint", "words", "--out", saved)...)
	braid(t, in("checkpoint", "done", "--out", saved)...).fails(`holds a checkpoint of job "words".*--force`)

	braid(t, in("drop", "words")...).fails("trainers are still in the job.*--force")
	if running.ended() {
		t.Fatal("a drop that was refused has ended the trainer")
	}
	succeeds(t, `^dropped job "words".*its last checkpoint is ".*saved\\a`, in("drop", "words", "--force")...)
	running.fails("dropped")

	// Another cluster gets what the first had learned, since this rate teaches nothing.
	succeeds(t, `^saved job "done"`, in("checkpoint", "done", "--out", saved, "--force")...)
	succeeds(t, `^dropped job "done"`, in("drop", "done")...)
	braid(t, in("drop", "done")...).fails("holds no job")
	_, restored := startShard(t, "--restore", saved)
	again, out := word2vec(t)
	again("--join", restored, "--job", "done", "--resume", "--rate", "1e-9").exits(0)
	checkLearned(t, out)
}

func TestDrainedShardsExitAndLoseNoPush(t *testing.T) {
	t.Parallel()
	first, a := startShard(t, "--replicas", "2", "--expect", "3")
	second, b := startShard(t, "--join", a)
	_, c := startShard(t, "--join", a)
	train, _ := word2vec(t)
	running := train("--join", c, "--epochs", forever)
	running.await("^training: .*loss")

	braid(t, "drain", "127.0.0.1:0", "--join", c).fails("no such shard; give one of .*" + b)
	succeeds(t, "^"+b+"$", "__complete", "drain", "--join", c, "")
	succeeds(t, "one voter", "drain", strings.Replace(a, "127.0.0.1", "localhost", 1), "--join", a)
	first.exits(0)
	braid(t, "drain", b, "--join", c).fails("1 of its 2 copies.*--force")
	succeeds(t, `^drained shard-\w+ at `+b, "drain", b, "--join", c, "--force")
	second.exits(0)
	braid(t, "drain", c, "--join", c, "--force").fails("no other shard")

	signal(t, running.cmd.Process.Pid, syscall.SIGTERM)
	running.exits(0)
	running.result()
	succeeds(t, `"losses": ?0`, "status", "--join", c, "--json")
}

// A shard with too little memory keeps a drain from ending, for as long as the test needs.
func TestDrainLastsWhileAnyoneWaitsForIt(t *testing.T) {
	t.Parallel()
	shard, addr := startShard(t)
	c, err := communicator.New(communicator.Config{Seeds: []string{addr}})
	if err != nil {
		t.Fatal(err)
	}
	values := make([]float32, 1<<20)
	values[len(values)-1] = 7
	w, err := c.Dense("w", values, optim.SGD{Rate: 1})
	if err == nil {
		err = c.Start(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = c.Stop(t.Context()) }()
	draining := func(want bool) {
		t.Helper()
		eventually(t, "draining to be "+strconv.FormatBool(want), func() bool {
			status, err := c.Status(t.Context())
			return err == nil && len(status.Shards) > 1 && status.Shards[0].Draining == want
		})
	}
	small, _ := startShard(t, "--join", addr, "--max-memory", "1MiB")
	draining(false)
	braid(t, "drain", addr, "--join", addr, "--drain-timeout", "500ms").fails("serves on")
	draining(false)

	// The shard's own signal joins a drain, which then outlasts the command.
	command := braid(t, "drain", addr, "--join", addr)
	draining(true)
	signal(t, shard.cmd.Process.Pid, syscall.SIGTERM)
	shard.await("draining")
	signal(t, command.cmd.Process.Pid, syscall.SIGINT)
	command.exits(130)
	startShard(t, "--join", addr)
	shard.exits(0)
	shard.await("^drained")
	if small.ended() {
		t.Error("the small shard has ended")
	}
	values[len(values)-1] = 0
	if err := c.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := w.Pull(t.Context(), values); err != nil || values[len(values)-1] != 7 {
		t.Errorf("the last value is %v, want 7: %v", values[len(values)-1], err)
	}
	if status, err := c.Status(t.Context()); err != nil || status.Losses > 0 || len(status.Jobs) != 1 {
		t.Errorf("got %+v and %v, want the job and no loss", status, err)
	}
}

func TestShardsThatAreAllSignalledAtOnceExit(t *testing.T) {
	t.Parallel()
	first, addr := startShard(t, "--replicas", "2", "--expect", "3", "--drain-timeout", "30s")
	second, _ := startShard(t, "--join", addr, "--drain-timeout", "30s")
	third, _ := startShard(t, "--join", addr, "--drain-timeout", "30s")
	train, _ := word2vec(t)
	train("--join", addr).exits(0)
	shards := []*process{third, second, first}
	for _, p := range shards {
		signal(t, p.cmd.Process.Pid, syscall.SIGTERM)
	}
	for _, p := range shards {
		p.exits(0)
	}
}
