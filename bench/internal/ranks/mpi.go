package ranks

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/braid-ml/braid/bench/internal/race"
)

//go:embed peer/allreduce.c
var peerSource string

var mpiSizes = []int{4 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20, 64 << 20}

func besideMPI(ctx context.Context, b *race.Bench) error {
	peer := filepath.Join(b.Temp, "allreduce")
	build := exec.CommandContext(ctx, "mpicc.openmpi", "-O2", "-o", peer, "-x", "c", "-")
	build.Stdin, build.Stderr = strings.NewReader(peerSource), os.Stderr
	if err := build.Run(); err != nil {
		return fmt.Errorf("build the peer: %w", err)
	}
	version, err := exec.CommandContext(ctx, "dpkg-query", "-Wf", "${Version}", "openmpi-bin").Output()
	if err != nil {
		return fmt.Errorf("ask for Open MPI's version: %w", err)
	}
	b.Version("Open MPI", string(version))
	for _, p := range []place{overTCP(2), oneHost(2), overTCP(4), oneHost(4)} {
		all, err := alternate(b.Rounds, len(mpiSizes),
			entrant{"braid", func() ([]float64, error) {
				return p.run(ctx, len(mpiSizes), rankCommand(ctx, b, "allreduce", mpiSizes...)...)
			}},
			entrant{"Open MPI", func() ([]float64, error) { return runMPI(ctx, b, p, peer) }})
		if err != nil {
			return err
		}
		for i, size := range mpiSizes {
			b.Speed(fmt.Sprintf("%s, %d ranks, %s", race.Size(size), p.ranks, p.name), all[i][0], all[i][1], mpiTarget(p, size))
		}
	}
	return nil
}

func mpiTarget(p place, size int) race.Target {
	switch {
	case p.ranks > 2 || p.name == "TCP" && size < 64<<20:
		return race.AtLeast(1)
	case p.name == "TCP":
		return race.AtLeast(1.3)
	case size >= 256<<10:
		return race.AtLeast(1.5)
	}
	return race.Target{}
}

func runMPI(ctx context.Context, b *race.Bench, p place, peer string) ([]float64, error) {
	btl := map[string]string{"TCP": "self,tcp", "one host": "self,vader"}[p.name]
	mpirun, err := start(ctx, nil, nil, slices.Concat([]string{
		"mpirun.openmpi", "--allow-run-as-root", "--use-hwthread-cpus", "--oversubscribe", "-n", strconv.Itoa(p.ranks),
		"--mca", "pml", "ob1", "--mca", "btl", btl, "--mca", "btl_tcp_if_include", "lo", "--mca", "oob_tcp_if_include", "lo",
		peer, fmt.Sprint(b.Turn.Seconds()),
	}, words(mpiSizes))...)
	if err != nil {
		return nil, err
	}
	return figures(len(mpiSizes), mpirun)
}
