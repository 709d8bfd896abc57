package collective_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/braid-ml/braid/collective"
)

// programs are what the test binary runs as a rank of its own.
var programs = map[string]func(ctx context.Context, g *collective.Group, args []string) error{
	"loop": loop, "elastic": elastic, "overtake": overtake,
	// This one exits as soon as it has its result, without Close.
	"abrupt": func(ctx context.Context, g *collective.Group, _ []string) error {
		if err := works(ctx, g); err != nil {
			return err
		}
		fmt.Println("ended: <nil>")
		os.Exit(0)
		return nil
	},
}

func runProgram(program func(context.Context, *collective.Group, []string) error, args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	timeout, _ := time.ParseDuration(os.Getenv("TIMEOUT"))
	g, err := collective.Init(ctx, collective.Config{Timeout: timeout, Host: os.Getenv("RANK_HOST")})
	if err == nil {
		if err = program(ctx, g, args); err == nil {
			err = g.Close()
		}
	}
	cancel()
	fmt.Println("ended:", err)
	os.Exit(0)
}

type process struct {
	*exec.Cmd
	*journal
}

func newProcess(env []string, args ...string) process {
	p := process{exec.Command(os.Args[0], args...), newJournal()}
	p.Env, p.Stdout, p.Stderr = append(os.Environ(), env...), p.journal, p.journal
	return p
}

func (p process) reap(t *testing.T) {
	t.Cleanup(func() {
		_ = p.Process.Kill()
		_ = p.Wait()
	})
}

func launch(t *testing.T, seed string, size int, env []string, args ...string) (all []process) {
	t.Helper()
	for rank := range size {
		p := newProcess(append([]string{"BRAID_SEEDS=" + seed, fmt.Sprint("BRAID_RANK=", rank), fmt.Sprint("BRAID_SIZE=", size)}, env...), args...)
		must(t, p.Start())
		p.reap(t)
		all = append(all, p)
	}
	return all
}

// loop sums tensors of args[0] values until that fails. The rank args[1] stops calling, as if it were computing.
func loop(ctx context.Context, g *collective.Group, args []string) (err error) {
	n, _ := strconv.Atoi(args[0])
	data := make([]float32, n)
	for step := 0; err == nil; step++ {
		if step == 3 {
			if fmt.Println("running"); args[1] == strconv.Itoa(g.Rank()) {
				<-ctx.Done()
			}
		}
		err = collective.Allreduce(ctx, g, "grad", data, collective.Sum)
	}
	return errors.Join(fails(err, collective.ErrRankLost), err)
}

// The timeout is so long that only seeing the death itself can end the others. The benchmark times it.
func TestEveryRankNamesOneThatIsKilled(t *testing.T) {
	for _, transport := range []string{"", "tcp"} {
		for _, c := range []struct {
			values string
			victim int
			idle   string
		}{{"10", 0, "none"}, {"2000000", 2, "none"}, {"10", 1, "3"}, {"2000000", 3, "3"}} {
			t.Run(fmt.Sprint(transport, c), func(t *testing.T) {
				all := launch(t, startSeed(t), 4, []string{"BRAID_TRANSPORT=" + transport, "TIMEOUT=1h"}, "loop", c.values, c.idle)
				for _, p := range all {
					p.await(t, "running")
				}
				must(t, all[c.victim].Process.Kill())
				for rank, p := range all {
					if rank != c.victim && strconv.Itoa(rank) != c.idle {
						line := p.await(t, "ended:")
						if !strings.HasPrefix(line, `ended: Allreduce "grad"`) || !strings.Contains(line, fmt.Sprintf("rank %d (127.0.0.1:", c.victim)) {
							t.Errorf("rank %d %s", rank, line)
						}
					}
				}
			})
		}
	}
}

func TestAFrozenRankIsNamedAndLearnsOfIt(t *testing.T) {
	all := launch(t, startSeed(t), 3, []string{"TIMEOUT=12s"}, "loop", "10", "none")
	for _, p := range all {
		p.await(t, "running")
	}
	must(t, all[1].Process.Signal(syscall.SIGSTOP))
	for _, rank := range []int{0, 2, 1} {
		if rank == 1 {
			must(t, all[1].Process.Signal(syscall.SIGCONT))
		}
		if line := all[rank].await(t, "ended:"); !strings.Contains(line, "rank 1 (") || !strings.Contains(line, "silent for 2s") {
			t.Errorf("rank %d %s", rank, line)
		}
	}
}

func TestRanksMayExitWithoutClosing(t *testing.T) {
	for _, p := range launch(t, startSeed(t), 4, nil, "abrupt") {
		if line := p.await(t, "ended:"); line != "ended: <nil>" {
			t.Error(line)
		}
	}
}

// elastic adds 1 to a model in each step, whatever the size, and ends 20 steps after it has had each size in args in turn.
func elastic(ctx context.Context, g *collective.Group, args []string) error {
	var progress struct{ Step, Stage, Since int }
	model := make([]float64, 40_000)
	state, err := collective.NewState(model, &progress)
	if err != nil {
		return err
	}
	err = collective.Elastic(ctx, g, state, func(ctx context.Context) error {
		fmt.Printf("size %d rank %d resumed %t\n", g.Size(), g.Rank(), progress.Step > 0)
		for progress.Stage < len(args) {
			grad := slices.Repeat([]float64{1}, len(model))
			progress.Step++ // which a failure must undo
			if err := collective.Allreduce(ctx, g, "grad", grad, collective.Average); err != nil {
				return err
			}
			for i := range model {
				model[i] += grad[i]
			}
			if args[progress.Stage] == strconv.Itoa(g.Size()) {
				if progress.Since++; progress.Since == 20 {
					progress.Stage, progress.Since = progress.Stage+1, 0
				}
			}
			if progress.Step%3 == 0 {
				if err := state.Commit(ctx, g); err != nil {
					return err
				}
				fmt.Println("committed in stage", progress.Stage)
			}
		}
		return nil
	})
	fmt.Println("steps", progress.Step)
	return errors.Join(err, same(model, slices.Repeat([]float64{float64(progress.Step)}, len(model))))
}

func TestAnElasticGroupShrinksAndGrows(t *testing.T) {
	seed, args := startSeed(t), []string{"elastic", "3", "2", "3"}
	all := launch(t, seed, 3, []string{"BRAID_ELASTIC=1"}, args...)
	all[1].await(t, "committed in stage 1")
	must(t, all[0].Process.Kill())
	all[1].await(t, "size 2 rank 0 resumed true")
	all[1].await(t, "committed in stage 2")
	all[0] = launch(t, seed, 1, []string{"BRAID_ELASTIC=1", "BRAID_SIZE=3"}, args...)[0]
	all[0].await(t, "size 3 rank 2 resumed true")
	for _, p := range all {
		if line, steps := p.await(t, "ended:"), p.await(t, "steps"); line != "ended: <nil>" || steps != all[1].await(t, "steps") {
			t.Error(line, steps)
		}
	}
}

func TestAFixedGroupWaitsForAReplacement(t *testing.T) {
	seed, args := startSeed(t), []string{"elastic", "2", "never"}
	all := launch(t, seed, 2, nil, args...)
	all[1].await(t, "committed in stage 1")
	must(t, all[0].Process.Kill())
	launch(t, seed, 1, []string{"BRAID_SIZE=2"}, args...)[0].await(t, "size 2 rank 0 resumed true")
}
