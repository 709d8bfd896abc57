package cli_test

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/braid-ml/braid/communicator"
)

// launchForever returns a launcher whose two trainers are well under way.
func launchForever(t *testing.T, shards string, flags ...string) (p *process, out string) {
	train, out := word2vec(t)
	p = train(append(flags, "--trainers", "2", "--shards", shards, "--epochs", forever)...)
	p.await(`trainer 0 .* joined`)
	p.await(`trainer 1 .* joined`)
	p.await(`^all trainers have begun`)
	p.await(`^training: `)
	return p, out
}

// launchStepped is launchForever for a run that an interrupt must save. Progress can
// show before the first step has ended, and until then there is nothing to save.
func launchStepped(t *testing.T, flags ...string) (p *process, out string) {
	p, out = launchForever(t, "1", flags...)
	c, err := communicator.New(communicator.Config{Job: "word2vec", Seeds: []string{p.await(`shard 0 .* listens on (\S+)`)}, ReadOnly: true})
	if err == nil {
		err = c.Start(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = c.Stop(t.Context()) }()
	eventually(t, "a step", func() bool {
		job, err := c.Job(t.Context())
		return err == nil && job.Step > 0
	})
	return p, out
}

func (p *process) child(name string) int {
	pid, _ := strconv.Atoi(p.await(name + ` \(pid (\d+)\)`))
	return pid
}

// checkNoChildren waits for the launcher's children to end. Where nothing adopts orphans, as in
// some containers, they stay as zombies.
func (p *process) checkNoChildren() {
	children := regexp.MustCompile(`\(pid (\d+)\)`).FindAllStringSubmatch(p.stderr.String(), -1)
	if len(children) == 0 {
		p.t.Fatal("the launcher named no children")
	}
	for _, child := range children {
		pid, _ := strconv.Atoi(child[1])
		eventually(p.t, "the end of process "+child[1], func() bool {
			stat, _ := os.ReadFile("/proc/" + child[1] + "/stat")
			return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ")
		})
	}
}

func TestLaunchedTrainersReadEveryWordOnceAndLearn(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ trainers, shards, threads string }{{"1", "1", "1"}, {"2", "2", "4"}, {"8", "1", "1"}} {
		train, out := word2vec(t)
		p := train("--trainers", c.trainers, "--shards", c.shards, "--threads", c.threads, "--epochs", "8")
		p.exits(0)
		if r := p.result(); r.Examples != 8*corpusWords || r.Interrupted {
			t.Errorf("%+v: got %+v, want %d examples", c, r, 8*corpusWords)
		}
		checkLearned(t, out)
		p.checkNoChildren()
	}
}

func TestInterruptFlushesAndSaves(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		sig  syscall.Signal
		sign int // negative for the whole group
	}{
		"Ctrl-C": {syscall.SIGINT, -1}, "SIGINT to the launcher": {syscall.SIGINT, 1},
		"SIGTERM to the group": {syscall.SIGTERM, -1}, "SIGTERM to the launcher": {syscall.SIGTERM, 1},
	} {
		t.Run(name, func(t *testing.T) {
			p, out := launchStepped(t)
			signal(t, c.sign*p.cmd.Process.Pid, c.sig)
			p.exits(0)
			if r := p.result(); !r.Interrupted || r.Examples == 0 || r.MissingParts != nil {
				t.Errorf("got %+v, want an interrupted run with all its parts", r)
			}
			checkSaved(t, out, true)
			p.checkNoChildren()
		})
	}
}

func TestSecondInterruptAborts(t *testing.T) {
	t.Parallel()
	p, out := launchForever(t, "1")
	shard := p.child("shard 0")
	signal(t, shard, syscall.SIGSTOP) // so that the flush cannot end
	eventually(t, "the launcher to abort", func() bool { return p.cmd.Process.Signal(syscall.SIGINT) != nil })
	_ = syscall.Kill(shard, syscall.SIGCONT) // the system may have ended it with its group
	p.exits(130)
	p.await("aborted")
	p.checkNoChildren()
	checkSaved(t, out, false)
}

func TestKilledLauncherLeavesNoOrphan(t *testing.T) {
	t.Parallel()
	p, _ := launchForever(t, "2")
	p.child("shard 1")
	signal(t, p.cmd.Process.Pid, syscall.SIGKILL)
	p.checkNoChildren()
}

func TestDeadShardWithoutABackupIsOneError(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"shard 0", "shard 1"} {
		p, out := launchForever(t, "2")
		signal(t, p.child(name), syscall.SIGKILL)
		p.fails(name + ` \(pid \d+\) died: signal: killed; there is no checkpoint`)
		checkSaved(t, out, false)
		p.checkNoChildren()
	}
}

func TestLaunchedJobLastsWhileATrainerIsLeft(t *testing.T) {
	t.Parallel()
	for _, last := range []string{"is interrupted", "dies"} {
		p, out := launchStepped(t)
		signal(t, p.child("trainer 0"), syscall.SIGKILL)
		p.await("the others go on")
		if last == "dies" {
			signal(t, p.child("trainer 1"), syscall.SIGKILL)
			p.fails("no trainer is left: trainer 1")
		} else {
			signal(t, p.cmd.Process.Pid, syscall.SIGINT)
			p.exits(0)
			p.await("part 0/2 did not finish")
		}
		checkSaved(t, out, last != "dies")
		p.checkNoChildren()
	}
}

func TestTerminalShowsBars(t *testing.T) {
	t.Parallel()
	cmd := exec.Command("braid", "train", "word2vec", "launch_test.go", "--min-count", "1", "--dim", "8", "--trainers", "2", "--out", t.TempDir())
	cmd.Env = append(os.Environ(), "TERM=xterm")
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	if err != nil {
		t.Skipf("no terminal can be made here: %v", err)
	}
	defer terminal.Close()
	shown, _ := io.ReadAll(terminal) // ends with EIO on Linux
	if err := cmd.Wait(); err != nil {
		t.Errorf("%v:\n%s", err, shown)
	}
	if !regexp.MustCompile(`(?s)trainer 0 +\[=+>?\] 100%.*trainer 1 +\[=+>?\] 100%.*Nearest neighbours`).Match(shown) {
		t.Errorf("want two full bars and then the result, got:\n%s", shown)
	}
}
