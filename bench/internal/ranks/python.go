package ranks

import (
	"context"
	"fmt"

	"github.com/braid-ml/braid/bench/internal/race"
)

// script is the command that runs one of bench/python on the checkout's package.
func script(b *race.Bench, environment string, args ...string) []string {
	return append([]string{"env", "PYTHONPATH=python", "BRAID_LIBRARY=bin/libbraid.so", "OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=lo", b.Python(environment)}, args...)
}

func overheads(ctx context.Context, b *race.Bench) error {
	// Each of calls.py's figures, with the place of rank.calls's that it is compared to, and how many calls it has.
	calls := []struct {
		name  string
		inGo  int
		count float64
	}{
		{"allreduce_ of an array", 0, 1}, {"allreduce_ of a tensor", 0, 1}, {"allreduce_async_ and synchronize", 1, 2},
		{"Dense.pull", 2, 1}, {"Dense.push", 3, 1}, {"Dense.push_pull", 4, 1}, {"Table.pull", 5, 1}, {"Table.push", 6, 1}, {"step", 7, 1},
	}
	added := make([][]float64, len(calls))
	for range b.Rounds {
		inGo, err := oneHost(2).run(ctx, calls[len(calls)-1].inGo+1, rankCommand(ctx, b, "calls")...)
		if err != nil {
			return err
		}
		inPython, err := oneHost(2).run(ctx, len(calls), script(b, "torch", "bench/python/calls.py", fmt.Sprint(smallCalls))...)
		if err != nil {
			return err
		}
		for i, call := range calls {
			added[i] = append(added[i], 1e6*(inPython[i]-inGo[call.inGo]))
		}
	}
	for i, call := range calls {
		b.Value("Added to "+call.name, "µs", race.Of("braid", added[i]...), race.AtMost(15*call.count))
	}
	return nil
}
