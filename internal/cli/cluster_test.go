package cli_test

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
)

func startShard(t *testing.T, flags ...string) (p *process, addr string) {
	p = braid(t, append([]string{"shard", "--bind", "127.0.0.1:0"}, flags...)...)
	return p, p.await(`^127\.0\.0\.1:\d+$`)
}

func TestShardExitsCleanlyOnASignal(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		shard, addr := startShard(t)
		braid(t, "shard", "--bind", addr).fails("in use|taken")
		signal(t, shard.cmd.Process.Pid, sig)
		shard.exits(0)
	}
}

func TestUnreachableSeedIsNamed(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	seed := silent.Addr().String()
	train, _ := word2vec(t)
	trainer := train("--join", seed, "--timeout", "1s")
	shard, _ := startShard(t, "--join", seed, "--timeout", "1s")
	trainer.fails(seed)
	shard.fails(seed)
}

func TestDeadShardIsNamed(t *testing.T) {
	t.Parallel()
	shard, addr := startShard(t)
	train, out := word2vec(t)
	p := train("--join", addr, "--epochs", forever, "--timeout", "5s")
	p.await("^training: ")
	signal(t, shard.cmd.Process.Pid, syscall.SIGKILL)
	p.fails(addr)
	p.await(`made \d+ pushes: \d+ applied, 0 refused, \d+ unconfirmed`)
	checkSaved(t, out, false)
}

func TestPartZeroWaitsForALatePartAndSetsTheEpochs(t *testing.T) {
	t.Parallel()
	_, addr := startShard(t)
	train, out := word2vec(t)
	first := train("--join", addr, "--part", "0/2", "--epochs", "100")
	first.await("^joined")
	second := train("--join", addr, "--part", "1/2", "--epochs", "10", "--out", "")
	second.exits(0)
	second.await("--epochs 10 is ignored: the run under way has 100")
	total, own := finished(first, 100*corpusWords), second.result()
	if total.Examples <= own.Examples || total.Ledger.Accepted <= own.Ledger.Accepted {
		t.Errorf("part 0 reports %+v, which does not include part 1's %+v", total, own)
	}
	checkLearned(t, out)
}

func TestPartWithNothingToTrainStaysForTheOthers(t *testing.T) {
	t.Parallel()
	_, addr := startShard(t)
	dir := t.TempDir()
	data := filepath.Join(dir, "text")
	if err := os.WriteFile(data, []byte("one short line"), 0o600); err != nil {
		t.Fatal(err)
	}
	var parts []*process
	for _, part := range []string{"0/3", "1/3", "2/3"} {
		p := braid(t, "train", "word2vec", data, "--min-count", "1", "--out", dir, "--join", addr, "--part", part)
		if parts = append(parts, p); len(parts) < 3 {
			p.await("waiting.* trainers .* to join")
		}
	}
	for _, p := range parts {
		p.exits(0)
	}
}

func TestFinishedJobAsksForResumeOrFresh(t *testing.T) {
	t.Parallel()
	_, addr := startShard(t)
	train, out := word2vec(t)
	both := func(flags ...string) {
		t.Helper()
		second := train(append(flags, "--join", addr, "--part", "1/2")...)
		first := train(append(flags, "--join", addr, "--part", "0/2")...)
		second.exits(0)
		first.exits(0)
		if r := first.result(); r.Examples != 4*corpusWords {
			t.Errorf("%v: %d examples, want %d", flags, r.Examples, 4*corpusWords)
		}
	}
	both("--epochs", "4")
	train("--join", addr).fails("--resume.*--fresh")
	both("--epochs", "4", "--resume", "--rate", "1e-9")
	checkLearned(t, out)
	train("--join", addr, "--resume", "--dim", "4").fails("8")

	// The saved model is a checkpoint, from which another cluster goes on.
	_, restored := startShard(t, "--restore", out)
	train("--join", restored, "--resume", "--rate", "1e-9").exits(0)
	checkLearned(t, out)

	both("--epochs", "4", "--fresh", "--dim", "4")
	if dim := len(readVectors(t, out)["cat"]); dim != 4 {
		t.Errorf("after --fresh the vectors have %d numbers, want 4", dim)
	}
}

func TestDeadPartIsReportedThoughItFinishedAnEarlierRun(t *testing.T) {
	t.Parallel()
	_, addr := startShard(t)
	train, out := word2vec(t)
	earlier := train("--join", addr, "--part", "1/2")
	train("--join", addr, "--part", "0/2").exits(0)
	earlier.exits(0)
	if err := os.RemoveAll(out); err != nil {
		t.Fatal(err)
	}
	first := train("--join", addr, "--part", "0/2", "--resume", "--epochs", forever)
	second := train("--join", addr, "--part", "1/2", "--resume", "--epochs", forever)
	first.await("^training: ")
	second.await("^training: ")
	signal(t, second.cmd.Process.Pid, syscall.SIGKILL)
	signal(t, first.cmd.Process.Pid, syscall.SIGINT)
	first.exits(0)
	first.await("part 1/2 did not finish")
	if r := first.result(); !slices.Equal(r.MissingParts, []int{1}) {
		t.Errorf("missing parts %v, want [1]", r.MissingParts)
	}
	checkSaved(t, out, true)
}

func leaveOnceTraining(p *process) {
	p.t.Helper()
	p.await("^training: .*loss")
	signal(p.t, p.cmd.Process.Pid, syscall.SIGTERM)
	p.exits(0)
}

func TestInterruptedPartCanBeStartedAgain(t *testing.T) {
	t.Parallel()
	_, addr := startShard(t)
	train, _ := word2vec(t)
	first := train("--join", addr, "--part", "0/2", "--epochs", forever)
	second := train("--join", addr, "--part", "1/2", "--epochs", forever)
	for _, p := range []*process{first, second} {
		p.await("^training: ")
	}
	signal(t, second.cmd.Process.Pid, syscall.SIGTERM)
	second.exits(0)
	leaveOnceTraining(train("--join", addr, "--part", "1/2"))
	signal(t, first.cmd.Process.Pid, syscall.SIGTERM)
	first.exits(0)
	if r := first.result(); r.MissingParts != nil {
		t.Errorf("parts %v are missing", r.MissingParts)
	}
}

func TestClashingPartsAreRefused(t *testing.T) {
	t.Parallel()
	_, addr := startShard(t)
	train, _ := word2vec(t)
	first := train("--join", addr, "--part", "0/3")
	first.await("^joined")
	train("--join", addr, "--part", "0/3").fails("another trainer is part 0")
	train("--join", addr, "--part", "1/2").fails("1/2.*0/3")
	second, third := train("--join", addr, "--part", "1/3"), train("--join", addr, "--part", "2/3")
	for _, p := range []*process{first, second, third} {
		p.exits(0)
	}
	if r := first.result(); r.Examples != 2*corpusWords {
		t.Errorf("%d examples, want %d", r.Examples, 2*corpusWords)
	}
}

func TestPartsHearOfPartZerosFailure(t *testing.T) {
	t.Parallel()
	_, addr := startShard(t)
	train, _ := word2vec(t)
	second := train("--join", addr, "--part", "1/2")
	second.await("^joined")
	train("--join", addr, "--part", "0/2", "--min-count", "1000000").fails("lower --min-count")
	second.fails("part 0.*lower --min-count")
}

func TestPartsWithOtherDataAreRefused(t *testing.T) {
	t.Parallel()
	_, addr := startShard(t)
	train, _ := word2vec(t)
	first := train("--join", addr, "--part", "0/2")
	first.await("^joined")
	train("--join", addr, "--part", "1/2", "cluster_test.go").fails("the same DATA")
	first.exits(0)
	first.await("part 1/2 failed: .*the same DATA")
	if r := first.result(); r.Examples != 2*corpusWords {
		t.Errorf("part 0 trained on %d examples, want all %d", r.Examples, 2*corpusWords)
	}
}

func TestInterruptBeforeTrainingKeepsTheOldModel(t *testing.T) {
	t.Parallel()
	_, addr := startShard(t)
	train, out := word2vec(t)
	train().exits(0)
	before, _ := os.ReadFile(filepath.Join(out, "manifest.json"))
	p := train("--join", addr, "--part", "0/2")
	p.await("^joined")
	signal(t, p.cmd.Process.Pid, syscall.SIGINT)
	p.exits(130)
	p.await("nothing was saved")
	if after, err := os.ReadFile(filepath.Join(out, "manifest.json")); err != nil || !slices.Equal(before, after) {
		t.Errorf("the old model is gone: %v", err)
	}
}

func TestInterruptedPartZeroSavesWhileOthersTrain(t *testing.T) {
	t.Parallel()
	_, addr := startShard(t)
	train, out := word2vec(t)
	first := train("--join", addr, "--part", "0/2", "--epochs", forever)
	second := train("--join", addr, "--part", "1/2", "--epochs", forever)
	for _, p := range []*process{first, second} {
		p.await("^training: ")
	}
	for _, p := range []*process{first, second} {
		signal(t, p.cmd.Process.Pid, syscall.SIGINT)
		p.exits(0)
		if r := p.result(); !r.Interrupted {
			t.Errorf("got %+v, want it interrupted", r)
		}
		checkSaved(t, out, true)
	}
	first.await("saved without waiting any longer: part 1/2")
}

func TestPartZeroThatComesBackAfterTheOthersSaves(t *testing.T) {
	t.Parallel()
	_, addr := startShard(t, "--timeout", "2s") // after which it gives up the part that is killed
	train, out := word2vec(t)

	first := train("--join", addr, "--part", "0/2", "--epochs", "20")
	first.await("waiting.* trainers .* to join")
	signal(t, first.cmd.Process.Pid, syscall.SIGSTOP)
	second := train("--join", addr, "--part", "1/2")
	second.await("^joined")
	signal(t, first.cmd.Process.Pid, syscall.SIGKILL) // it was frozen, so it cannot have saved
	second.exits(0)
	checkSaved(t, out, false)

	again := train("--join", addr, "--part", "0/2", "--epochs", "20", "--resume", "--timeout", "3s")
	again.exits(0)
	again.await("all the data was done")
	var r result
	if err := json.Unmarshal([]byte(again.stdout.String()), &r); err != nil || r.Interrupted || r.Chunks == 0 || r.Done != r.Chunks || r.MissingParts != nil {
		t.Errorf("got %+v and %v, want a whole run", r, err)
	}
	checkLearned(t, out)

	train("--join", addr, "--part", "1/2", "--resume").await("waiting for part 0")
}
