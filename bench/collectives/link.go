package main

import (
	"context"
	"fmt"
	"time"

	"github.com/braid-ml/braid/internal/netlab"
)

const smallBytes, largeBytes = 256 << 10, 32 << 20

func slowLinks(ctx context.Context) (missed []string, err error) {
	fmt.Printf("\n%-6s %8s %11s %9s %9s %9s | 256 KB, ms: %6s %8s %9s\n", "ranks", "Mbit/s", "round trip", "32 MB, s", "bound", "share", "alone", "urgent", "large")
	for _, c := range []struct {
		ranks int
		link  netlab.Link
	}{
		{2, netlab.Link{Rate: 100e6, RoundTrip: time.Millisecond}},
		{2, netlab.Link{Rate: 100e6, RoundTrip: 10 * time.Millisecond}},
		{4, netlab.Link{Rate: 100e6, RoundTrip: time.Millisecond}},
		{4, netlab.Link{Rate: 100e6, RoundTrip: 10 * time.Millisecond}},
	} {
		large, small, err := onLink(ctx, c.ranks, c.link)
		if err != nil {
			return nil, err
		}
		// Each rank must send all but its own share twice. Packets' headers count against braid.
		bound := 2 * float64(c.ranks-1) / float64(c.ranks) * largeBytes * 8 / c.link.Rate
		fmt.Printf("%-6d %8.0f %11v %9.2f %9.2f %9.3f | %18.0f %8.0f %9.0f\n",
			c.ranks, c.link.Rate/1e6, c.link.RoundTrip, large, bound, bound/large, 1e3*small[0], 1e3*small[1], 1e3*small[2])
		if bound/large < 0.9 {
			missed = append(missed, fmt.Sprintf("%d ranks, %v: %.3f of the link's bound, want 0.9", c.ranks, c.link.RoundTrip, bound/large))
		}
		if small[1] > small[2]/4 {
			missed = append(missed, fmt.Sprintf("%d ranks, %v: priority did not overtake", c.ranks, c.link.RoundTrip))
		}
	}
	return missed, nil
}

func onLink(ctx context.Context, ranks int, link netlab.Link) (large float64, small []float64, err error) {
	lab, err := netlab.New(ranks, link)
	if err != nil {
		return 0, nil, err
	}
	defer lab.Close()
	took, err := measure(ctx, lab.Hosts, "", "allreduce", 1, largeBytes)
	if err != nil {
		return 0, nil, err
	}
	small, err = measure(ctx, lab.Hosts, "", "overtake", 3, smallBytes, largeBytes)
	return took[0], small, err
}
