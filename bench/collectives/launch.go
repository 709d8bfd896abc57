package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/braid-ml/braid/internal/netlab"
)

const hostVariable = "BENCH_HOST"

// process is a rank, or mpirun with all of its. The lab kills those that an error leaves running.
type process struct {
	*exec.Cmd
	lines *bufio.Scanner
}

func start(ctx context.Context, host *netlab.Host, env []string, command ...string) (process, error) {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	out, err := cmd.StdoutPipe()
	if err != nil {
		return process{}, err
	}
	return process{cmd, bufio.NewScanner(out)}, host.Start(cmd)
}

// startRanks starts one on each of hosts, which are all the same or all different.
func startRanks(ctx context.Context, hosts []*netlab.Host, transport, role string, sizes ...int) ([]process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return startEach(ctx, hosts, transport, slices.Concat([]string{self, "-role", role, "-turn", turn.String()}, words(sizes))...)
}

func startEach(ctx context.Context, hosts []*netlab.Host, transport string, command ...string) (all []process, _ error) {
	for rank, host := range hosts {
		bind, seed := "127.0.0.1", "127.0.0.1"
		if hosts[0] != hosts[1] {
			bind, seed = host.Addr.String(), hosts[0].Addr.String()
		}
		p, err := start(ctx, host, []string{
			fmt.Sprint("BRAID_RANK=", rank), fmt.Sprint("BRAID_SIZE=", len(hosts)), "BRAID_TRANSPORT=" + transport, hostVariable + "=" + bind,
			"BRAID_SEEDS=" + seed + ":7000", fmt.Sprintf("BRAID_BIND=%s:%d", bind, 7000+rank), "BRAID_INSECURE=1",
		}, command...)
		if err != nil {
			return nil, err
		}
		all = append(all, p)
	}
	return all, nil
}

func words(sizes []int) (all []string) {
	for _, size := range sizes {
		all = append(all, strconv.Itoa(size))
	}
	return all
}

// figures waits for the processes, and returns the so many figures that they reported.
func figures(want int, all ...process) (got []float64, err error) {
	for _, p := range all {
		for p.lines.Scan() {
			if text, ok := strings.CutPrefix(p.lines.Text(), "= "); ok {
				figure, failure := strconv.ParseFloat(text, 64)
				got, err = append(got, figure), errors.Join(err, failure)
			}
		}
		err = errors.Join(err, p.Wait())
	}
	if err == nil && len(got) != want {
		err = fmt.Errorf("%s reported %d figures, want %d", all[0].Path, len(got), want)
	}
	return got, err
}

func measure(ctx context.Context, hosts []*netlab.Host, transport, role string, want int, sizes ...int) ([]float64, error) {
	all, err := startRanks(ctx, hosts, transport, role, sizes...)
	if err != nil {
		return nil, err
	}
	return figures(want, all...)
}
