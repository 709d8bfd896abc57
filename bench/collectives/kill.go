package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/braid-ml/braid/internal/netlab"
)

// kills times from a SIGKILL until the last of the other ranks has printed an error that names the victim.
func kills(ctx context.Context) (missed []string, err error) {
	lab, err := netlab.New(4, netlab.Link{Rate: 100e6, RoundTrip: 10 * time.Millisecond})
	if err != nil {
		return nil, err
	}
	defer lab.Close()
	fmt.Printf("\n%-12s %6s %10s %10s\n", "link", "kills", "median ms", "worst ms")
	one := slices.Repeat(lab.Hosts[:1], 4)
	for _, c := range []struct {
		name, transport string
		hosts           []*netlab.Host
	}{{"shared", "", one}, {"TCP", "tcp", one}, {"100 Mbit/s", "", lab.Hosts}} {
		var times []float64
		for i := range 8 {
			took, err := kill(ctx, c.hosts, c.transport, i%4, []int{4 << 10, 4 << 20}[i/4])
			if err != nil {
				return nil, err
			}
			times = append(times, took.Seconds())
		}
		fmt.Printf("%-12s %6d %10.0f %10.0f\n", c.name, len(times), 1e3*median(times), 1e3*slices.Max(times))
		if slices.Max(times) > 2 {
			missed = append(missed, fmt.Sprintf("%s: a death took %.1f s to notice, want 2", c.name, slices.Max(times)))
		}
	}
	return missed, nil
}

func kill(ctx context.Context, hosts []*netlab.Host, transport string, victim, size int) (took time.Duration, err error) {
	all, err := startRanks(ctx, hosts, transport, "loop", size)
	if err != nil {
		return 0, err
	}
	for _, p := range all {
		defer p.Wait()         //nolint:errcheck // what it printed is the result
		defer p.Process.Kill() //nolint:errcheck // it may have ended
		p.lines.Scan()
	}
	time.Sleep(100 * time.Millisecond) // into the thick of a call
	began := time.Now()
	if err := all[victim].Process.Kill(); err != nil {
		return 0, err
	}
	for rank, p := range all {
		if p.lines.Scan(); rank != victim && !strings.Contains(p.lines.Text(), fmt.Sprintf("rank %d (", victim)) {
			return 0, fmt.Errorf("rank %d was killed, and rank %d said %q", victim, rank, p.lines.Text())
		}
	}
	return time.Since(began), nil
}
