package ranks

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/braid-ml/braid/bench/internal/race"
	"github.com/braid-ml/braid/internal/netlab"
)

// kills times from a SIGKILL until the last of the other ranks has printed an error that names the victim.
func kills(ctx context.Context, b *race.Bench) error {
	lab, err := newLab(4, netlab.Link{Rate: 100e6, RoundTrip: 10 * time.Millisecond})
	if err != nil {
		return err
	}
	defer lab.Close()
	for _, p := range []place{oneHost(4), overTCP(4), across("100 Mbit/s", lab)} {
		var times []float64
		for i := range 8 {
			took, err := kill(ctx, p, i%4, rankCommand(ctx, b, "loop", []int{4 << 10, 4 << 20}[i/4]))
			if err != nil {
				return err
			}
			times = append(times, took.Seconds())
		}
		b.Value("Noticing a SIGKILL, "+p.name, race.Seconds, race.Of("braid", times...), race.Target{})
		b.Value("The worst of 8, "+p.name, race.Seconds, race.Of("braid", slices.Max(times)), race.AtMost(2))
	}
	return nil
}

func kill(ctx context.Context, where place, victim int, command []string) (took time.Duration, err error) {
	all, err := where.start(ctx, command...)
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
