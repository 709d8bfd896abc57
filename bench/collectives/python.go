package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/braid-ml/braid/internal/netlab"
)

func tool(ctx context.Context, name string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "tools/"+name, args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("tools/%s: %w; run this from the top of the checkout", name, err)
	}
	return strings.TrimSpace(string(out)), nil
}

// script runs one of bench/python on two ranks, and returns their figures.
type script func(transport string, want int, args ...string) ([]float64, error)

func fromPython(ctx context.Context) ([]string, error) {
	if _, err := tool(ctx, "build"); err != nil {
		return nil, err
	}
	folder, err := tool(ctx, "environment", "torch")
	if err != nil {
		return nil, err
	}
	lab, err := netlab.New(2, netlab.Link{Rate: 1e9}) // for one host's loopback
	if err != nil {
		return nil, err
	}
	defer lab.Close()
	hosts := slices.Repeat(lab.Hosts[:1], 2)
	python := []string{"env", "PYTHONPATH=python", "BRAID_LIBRARY=bin/libbraid.so", "OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=lo", folder + "/bin/python"}
	run := func(transport string, want int, args ...string) ([]float64, error) {
		all, err := startEach(ctx, hosts, transport, slices.Concat(python, args)...)
		if err != nil {
			return nil, err
		}
		return figures(want, all...)
	}
	missed, err := gradients(run)
	if err != nil {
		return nil, err
	}
	more, err := overheads(run, func(want int) ([]float64, error) { return measure(ctx, hosts, "", "calls", want) })
	return append(missed, more...), err
}

func gradients(run script) (missed []string, _ error) {
	fmt.Printf("\nResNet-50's gradients on 2 ranks, ms\n%-9s %11s %8s %8s %12s %8s %12s %12s\n",
		"link", "Gloo: each", "grouped", "buckets", "braid: each", "grouped", "speed: each", "best of both")
	for _, link := range []struct {
		name, transport string
		target          float64
	}{{"TCP", "tcp", 2}, {"one host", "", 3}} {
		t, err := run(link.transport, 5, "bench/python/gradients.py", fmt.Sprint(*rounds))
		if err != nil {
			return nil, err
		}
		each, best := t[0]/t[3], slices.Min(t[:3])/slices.Min(t[3:])
		fmt.Printf("%-9s %11.1f %8.1f %8.1f %12.1f %8.1f %12.2f %12.2f\n", link.name, 1e3*t[0], 1e3*t[1], 1e3*t[2], 1e3*t[3], 1e3*t[4], each, best)
		if speed := min(each, best); speed < link.target {
			missed = append(missed, fmt.Sprintf("ResNet-50, %s: %.2f times Gloo's speed, want %v", link.name, speed, link.target))
		}
	}
	return missed, nil
}

func overheads(run script, inGo func(want int) ([]float64, error)) (missed []string, _ error) {
	// Each of calls.py's figures, with the place of rank.calls's that it is compared to, and how many calls it has.
	calls := []struct {
		name  string
		inGo  int
		count float64
	}{
		{"allreduce_, NumPy", 0, 1}, {"allreduce_, PyTorch", 0, 1}, {"allreduce_async_ and synchronize", 1, 2},
		{"Dense.pull", 2, 1}, {"Dense.push", 3, 1}, {"Dense.push_pull", 4, 1}, {"Table.pull", 5, 1}, {"Table.push", 6, 1}, {"step", 7, 1},
	}
	ours, theirs := make([][]float64, len(calls)), make([][]float64, len(calls))
	for range *rounds {
		a, err := inGo(calls[len(calls)-1].inGo + 1)
		if err != nil {
			return nil, err
		}
		b, err := run("", len(calls), "bench/python/calls.py", fmt.Sprint(smallCalls))
		if err != nil {
			return nil, err
		}
		for i, call := range calls {
			theirs[i], ours[i] = append(theirs[i], 1e6*a[call.inGo]), append(ours[i], 1e6*b[i])
		}
	}
	fmt.Printf("\n%-34s %7s %7s %7s\n", "4 KB, µs", "Go", "Python", "added")
	for i, call := range calls {
		added := median(ours[i]) - median(theirs[i])
		fmt.Printf("%-34s %7.1f %7.1f %7.1f\n", call.name, median(theirs[i]), median(ours[i]), added)
		if added >= 15*call.count {
			missed = append(missed, fmt.Sprintf("Python adds %.1f µs to %s, want under 15 a call", added, call.name))
		}
	}
	return missed, nil
}
