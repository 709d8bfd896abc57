package main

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

	"github.com/braid-ml/braid/internal/netlab"
)

//go:embed peer/allreduce.c
var peerSource string

var mpiSizes = []int{4 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20, 64 << 20}

func besideMPI(ctx context.Context) (missed []string, err error) {
	folder, err := os.MkdirTemp("", "bench")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	peer := filepath.Join(folder, "allreduce")
	build := exec.CommandContext(ctx, "mpicc.openmpi", "-O2", "-o", peer, "-x", "c", "-")
	build.Stdin, build.Stderr = strings.NewReader(peerSource), os.Stderr
	if err := build.Run(); err != nil {
		return nil, fmt.Errorf("build the peer: %w; install openmpi-bin and libopenmpi-dev", err)
	}
	lab, err := netlab.New(2, netlab.Link{Rate: 1e9}) // for one host's loopback
	if err != nil {
		return nil, err
	}
	defer lab.Close()
	fmt.Printf("\n%-6s %-7s %10s %12s %12s %7s\n", "ranks", "link", "KB", "Open MPI ms", "braid ms", "speed")
	for _, ranks := range []int{2, 4} {
		for _, link := range []struct{ name, transport, btl string }{{"shared", "", "self,vader"}, {"TCP", "tcp", "self,tcp"}} {
			theirs, ours := make([][]float64, len(mpiSizes)), make([][]float64, len(mpiSizes))
			for range *rounds {
				a, err := runMPI(ctx, lab.Hosts[0], peer, ranks, link.btl)
				if err != nil {
					return nil, err
				}
				b, err := measure(ctx, slices.Repeat(lab.Hosts[:1], ranks), link.transport, "allreduce", len(mpiSizes), mpiSizes...)
				if err != nil {
					return nil, err
				}
				for i := range mpiSizes {
					theirs[i], ours[i] = append(theirs[i], a[i]), append(ours[i], b[i])
				}
			}
			for i, size := range mpiSizes {
				speed := median(theirs[i]) / median(ours[i])
				fmt.Printf("%-6d %-7s %10d %12.4f %12.4f %7.2f\n", ranks, link.name, size>>10, 1e3*median(theirs[i]), 1e3*median(ours[i]), speed)
				if ranks == 2 && size >= 256<<10 && speed < 1 {
					missed = append(missed, fmt.Sprintf("%d KB, %s: %.2f of Open MPI's speed, want 1", size>>10, link.name, speed))
				}
			}
		}
	}
	return missed, nil
}

func runMPI(ctx context.Context, host *netlab.Host, peer string, ranks int, btl string) ([]float64, error) {
	p, err := start(ctx, host, nil, slices.Concat([]string{
		"mpirun.openmpi", "--allow-run-as-root", "--use-hwthread-cpus", "--oversubscribe", "-n", strconv.Itoa(ranks),
		"--mca", "pml", "ob1", "--mca", "btl", btl, "--mca", "btl_tcp_if_include", "lo", "--mca", "oob_tcp_if_include", "lo",
		peer, fmt.Sprint(turn.Seconds()),
	}, words(mpiSizes))...)
	if err != nil {
		return nil, err
	}
	return figures(len(mpiSizes), p)
}
