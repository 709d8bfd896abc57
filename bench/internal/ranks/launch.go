package ranks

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

	"github.com/braid-ml/braid/bench/internal/race"
	"github.com/braid-ml/braid/internal/netlab"
)

const hostVariable = "BENCH_HOST"

// place is where a group's ranks run, and how they are linked.
type place struct {
	name  string
	ranks int
	env   []string
	hosts []*netlab.Host // one for each rank, or none for this host's loopback
}

func oneHost(ranks int) place { return place{"one host", ranks, []string{"BRAID_TRANSPORT="}, nil} }

func overTCP(ranks int) place { return place{"TCP", ranks, []string{"BRAID_TRANSPORT=tcp"}, nil} }

func across(name string, lab *netlab.Lab) place { return place{name, len(lab.Hosts), nil, lab.Hosts} }

// process is a rank, or mpirun with all of its. It ends with its part's context at the latest.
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
	if host == nil {
		return process{cmd, bufio.NewScanner(out)}, cmd.Start()
	}
	return process{cmd, bufio.NewScanner(out)}, host.Start(cmd)
}

// rankCommand runs one of the tasks of rank.go.
func rankCommand(ctx context.Context, b *race.Bench, task string, sizes ...int) []string {
	return race.Self(ctx, "rank", slices.Concat([]string{task, b.Turn.String()}, words(sizes))...).Args
}

func (p place) start(ctx context.Context, command ...string) (all []process, _ error) {
	for rank := range p.ranks {
		var host *netlab.Host
		bind, seed := "127.0.0.1", "127.0.0.1"
		if p.hosts != nil {
			host = p.hosts[rank]
			bind, seed = host.Addr.String(), p.hosts[0].Addr.String()
		}
		started, err := start(ctx, host, append([]string{
			fmt.Sprint("BRAID_RANK=", rank), fmt.Sprint("BRAID_SIZE=", p.ranks), hostVariable + "=" + bind,
			"BRAID_SEEDS=" + seed + ":7000", fmt.Sprintf("BRAID_BIND=%s:%d", bind, 7000+rank), "BRAID_INSECURE=1",
		}, p.env...), command...)
		if err != nil {
			return nil, err
		}
		all = append(all, started)
	}
	return all, nil
}

// run returns the so many figures that the command's ranks report.
func (p place) run(ctx context.Context, want int, command ...string) ([]float64, error) {
	all, err := p.start(ctx, command...)
	if err != nil {
		return nil, err
	}
	return figures(want, all...)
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

// entrant is a contender whose turn is a whole run, with a figure for each piece of work.
type entrant struct {
	name string
	turn func() ([]float64, error)
}

// alternate returns, for each piece of work, every entrant's figure.
func alternate(rounds, pieces int, entrants ...entrant) ([][]race.Figure, error) {
	all := make([][]race.Figure, pieces)
	for piece := range all {
		all[piece] = make([]race.Figure, len(entrants))
	}
	for range rounds {
		for i, e := range entrants {
			samples, err := e.turn()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", e.name, err)
			}
			for piece, sample := range samples {
				all[piece][i] = race.Of(e.name, append(all[piece][i].Samples, sample)...)
			}
		}
	}
	return all, nil
}
