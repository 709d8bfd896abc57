package cli_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	ossignal "os/signal"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/braid-ml/braid/collective"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
)

// program makes a user's main function of what a rank does.
func program(run func(ctx context.Context, rank, size int) error) func() {
	return func() {
		rank, _ := strconv.Atoi(os.Getenv("BRAID_RANK"))
		size, _ := strconv.Atoi(os.Getenv("BRAID_SIZE"))
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
		err := run(ctx, rank, size)
		if cancel(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
}

// trainTogether pushes rank + 1, and shows what all have pushed.
func trainTogether(ctx context.Context, rank, size int) error {
	c, err := communicator.New(communicator.Config{MinTrainers: size})
	if err != nil {
		return err
	}
	weight := []float32{0}
	w, err := c.Dense("w", weight, optim.SGD{Rate: 1})
	if err != nil {
		return err
	}
	err = errors.Join(c.Start(ctx), w.Push(ctx, []float32{float32(rank + 1)}), c.Barrier(ctx, "pushed"), w.Pull(ctx, weight), c.Stop(ctx))
	fmt.Println("the weight is", weight[0])
	return err
}

// reduceTogether sums rank + 1, and sums again. Between the two, the rank that DIES names is killed, the first time.
func reduceTogether(ctx context.Context, _, _ int) error {
	g, err := collective.Init(ctx, collective.Config{})
	if err != nil {
		return err
	}
	defer g.Close()
	data := []float32{float32(g.Rank() + 1)}
	if err := collective.Allreduce(ctx, g, "grad", data, collective.Sum); err != nil {
		return err
	}
	if os.Getenv("DIES") == strconv.Itoa(g.Rank()) && os.Getenv("BRAID_RESTART") == "0" {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	}
	if err := collective.Allreduce(ctx, g, "grad", data, collective.Sum); err != nil {
		return err
	}
	fmt.Printf("rank %d of %d has %v\n", g.Rank(), g.Size(), data[0])
	return nil
}

// idle ends a script. A shell runs a trap only between commands, or during wait.
const idle = `
echo "up (pid $$) $BRAID_RUN $BRAID_RESTART $BRAID_ELASTIC"
while :; do sleep 1 & wait; done`

// runIdle returns a launcher whose two ranks have run the script, and wait for signals.
func runIdle(t *testing.T, script string, flags ...string) *process {
	p := braid(t, append(append([]string{"run", "-n", "2"}, flags...), "sh", "-c", script+idle)...)
	p.await(`^\[0\] up`)
	p.await(`^\[1\] up`)
	return p
}

func (p *process) rank(number int) int { return p.child(fmt.Sprintf(`\[%d\] up`, number)) }

func stateOf(pid int) string {
	state, _ := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Output()
	return strings.TrimSpace(string(state))
}

// checkNothingLeft waits for the end of every process that the launcher or a rank has named.
func (p *process) checkNothingLeft() {
	fmt.Fprint(&p.stderr, p.stdout.String())
	p.checkNoChildren()
}

// family starts a grandchild, an orphan and, on Linux, a daemon. All ignore SIGTERM, and hold the rank's output.
func family() string {
	script := `trap '' TERM HUP
sleep 300 & echo "(pid $!)"
(sleep 300 & echo "(pid $!)")
`
	if runtime.GOOS == "linux" {
		script += `(setsid sh -c 'sleep 300 & echo "(pid $!) (pid $$)"; exec sleep 300 >&2' &) | head -n 1
`
	}
	return script
}

func TestRunLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*process){
		"the launcher is killed": func(p *process) { signal(p.t, p.cmd.Process.Pid, syscall.SIGKILL) },
		"its group is killed":    func(p *process) { signal(p.t, -p.cmd.Process.Pid, syscall.SIGKILL) },
		"it is stopped and killed": func(p *process) {
			signal(p.t, p.cmd.Process.Pid, syscall.SIGTSTP)
			eventually(p.t, "the launcher to stop", func() bool { return strings.HasPrefix(stateOf(p.cmd.Process.Pid), "T") })
			signal(p.t, p.cmd.Process.Pid, syscall.SIGKILL)
		},
		"the ranks succeed": func(p *process) {
			signal(p.t, p.rank(0), syscall.SIGUSR1)
			signal(p.t, p.rank(1), syscall.SIGUSR1)
			p.exits(0)
		},
		"a rank is killed": func(p *process) {
			signal(p.t, p.rank(1), syscall.SIGKILL)
			p.exits(137)
			p.await(`^braid: sending SIGTERM to ranks \[0\]\nbraid: sending SIGKILL to ranks \[0\]$`)
		},
		"a second signal comes": func(p *process) {
			eventually(p.t, "the launcher to abort", func() bool { return p.cmd.Process.Signal(syscall.SIGTERM) != nil })
			p.exits(143)
			p.await("aborted by a second signal")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			grace := "1m"
			if name == "a rank is killed" {
				grace = "50ms"
			}
			p := runIdle(t, family()+"trap 'exit 0' USR1", "--grace", grace)
			end(p)
			p.checkNothingLeft()
		})
	}
}

func TestRankEndsWithItsKeeper(t *testing.T) {
	t.Parallel()
	p := runIdle(t, `echo "keeper (pid $PPID)"; sleep 300 & echo "(pid $!)"`, "--shards", "0", "--grace", "0s")
	signal(t, p.child(`\[1\] keeper`), syscall.SIGKILL)
	p.exits(1)
	p.await(`^braid: rank 1 .* has lost the braid process`)
	p.checkNothingLeft()
}

func TestRunForwardsSignalsAndKeepsItsShards(t *testing.T) {
	t.Parallel()
	if ossignal.Ignored(syscall.SIGHUP) { // under nohup; children inherit that, but not a handler
		ossignal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	for name, sig := range map[string]syscall.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "HUP": syscall.SIGHUP, "QUIT": syscall.SIGQUIT} {
		t.Run(name, func(t *testing.T) {
			p := runIdle(t, `trap 'echo saving' USR1; trap 'trainer; exit 0' `+name, "--restarts", "1")
			signal(t, p.cmd.Process.Pid, syscall.SIGUSR1)
			p.await(`^\[0\] saving`)
			p.await(`^\[1\] saving`)
			signal(t, -p.cmd.Process.Pid, sig) // as a terminal does
			p.exits(0)
			p.await(`^\[1\] the weight is -3`)
		})
	}
}

func TestInterruptedRunIsNotRestarted(t *testing.T) {
	t.Parallel()
	for _, elastic := range []string{"--elastic=false", "--elastic"} {
		p := runIdle(t, "", "--shards", "0", "--restarts", "1", elastic)
		signal(t, p.cmd.Process.Pid, syscall.SIGTERM)
		p.exits(143)
	}
}

func TestCtrlZStopsTheWholeRun(t *testing.T) {
	t.Parallel()
	p := runIdle(t, "")
	for _, sig := range []syscall.Signal{syscall.SIGTSTP, syscall.SIGCONT} {
		signal(t, p.cmd.Process.Pid, sig)
		for _, pid := range []int{p.cmd.Process.Pid, p.rank(0), p.rank(1), p.child("shard 0")} {
			eventually(t, fmt.Sprint(sig, " at ", pid), func() bool { return strings.HasPrefix(stateOf(pid), "T") == (sig == syscall.SIGTSTP) })
		}
	}
}

func TestElasticRunReplacesOnlyTheDeadRank(t *testing.T) {
	t.Parallel()
	p := runIdle(t, "trap 'exit 0' USR1", "--shards", "0", "--elastic", "--restarts", "1", "--grace", "0s")
	run := p.await(`^\[0\] up \S+ \S+ (\S+) 0 1$`)
	signal(t, p.rank(1), syscall.SIGKILL)
	replacement, _ := strconv.Atoi(p.await(`^\[1\] up \(pid (\d+)\) ` + run + ` 1 1$`))
	signal(t, replacement, syscall.SIGKILL)
	p.await("SIGKILL; the others go on")
	signal(t, p.rank(0), syscall.SIGUSR1)
	p.exits(0)
	if n := strings.Count(p.stdout.String(), " up "); n != 3 {
		t.Errorf("%d ranks started, want 3", n)
	}
}

func TestLateReplacementDoesNotRepeatTheJob(t *testing.T) {
	t.Parallel()
	p := runIdle(t, `trap 'exit 0' USR1; trap 'echo "marked $BRAID_FINISHED"; exec reducer' USR2`, "--shards", "0", "--elastic", "--restarts", "1", "--grace", "0s")
	signal(t, p.rank(1), syscall.SIGKILL)
	replacement, _ := strconv.Atoi(p.await(`^\[1\] up \(pid (\d+)\) \S+ 1 1$`))
	signal(t, p.rank(0), syscall.SIGUSR1)
	p.await(`^braid: waiting for ranks \[1\]`)
	signal(t, replacement, syscall.SIGUSR2)
	p.exits(0)
	p.await(`^\[1\] .* finished before this replacement`)
	if _, err := os.Stat(p.await(`^\[1\] marked (.+)$`)); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the launcher left its file behind: %v", err)
	}
}

func TestRunThatLosesAShard(t *testing.T) {
	t.Parallel()
	p := runIdle(t, "", "--grace", "0s")
	signal(t, p.child("shard 0"), syscall.SIGKILL)
	p.exits(1)
	p.await(`^braid: shard 0 .* died: signal: killed\n\z`)

	p = runIdle(t, `[ $BRAID_RESTART = 0 ] || exec trainer`, "--grace", "0s", "--restarts", "1")
	signal(t, p.child("shard 0"), syscall.SIGKILL)
	p.exits(0)
	p.await(`^\[0\] the weight is -3`)

	p = runIdle(t, `trap 'exec trainer' USR1`, "--replicas", "2")
	if err := exec.Command("braid", "status", "--wait", "--expect", "3", "--join", p.await(`shard 0 .* listens on (\S+)`)).Run(); err != nil {
		t.Fatal(err)
	}
	signal(t, p.child("shard 1"), syscall.SIGKILL)
	p.await(`(?s)starting another.*shard 1 [^\n]* listens`)
	signal(t, p.cmd.Process.Pid, syscall.SIGUSR1)
	p.exits(0)
	p.await(`^\[0\] the weight is -3`)
}

func TestStalledReaderDoesNotHoldUpASignal(t *testing.T) {
	t.Parallel()
	cmd := exec.Command("braid", "run", "-n", "2", "--shards", "0", "--grace", "0s", "yes")
	cmd.SysProcAttr = &processAttributes
	out, err := cmd.StdoutPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	if _, err := io.CopyN(io.Discard, out, 1<<20); err != nil {
		t.Error(err)
	}
	signal(t, cmd.Process.Pid, syscall.SIGTERM)
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 143 {
		t.Errorf("got %v, want status 143", cmd.ProcessState)
	}
}

func TestRankZeroPromptsOnTheTerminal(t *testing.T) {
	t.Parallel()
	cmd := exec.Command("braid", "run", "-n", "1", "--shards", "0", "sh", "-c", `printf 'name? '; read name; printf '%s\r' "hello $name" 50%; exec sleep 300`)
	terminal, err := pty.Start(cmd)
	if err != nil {
		t.Skipf("no terminal can be made here: %v", err)
	}
	defer terminal.Close()
	defer cmd.Process.Kill() //nolint:errcheck // it has ended, unless the test has failed
	var shown output
	go io.Copy(&shown, terminal) //nolint:errcheck // it ends with EIO on Linux
	for _, step := range [][2]string{{`\[0\] name\? $`, "ada\n"}, {`hello ada\r\[0\] 50%\r$`, "\x03"}, {"killed by SIGINT", ""}} {
		eventually(t, step[0], func() bool { return regexp.MustCompile(step[0]).MatchString(shown.String()) })
		fmt.Fprint(terminal, step[1])
	}
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 130 {
		t.Errorf("got %v, want status 130", cmd.ProcessState)
	}
}
