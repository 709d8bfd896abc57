// Command collectives measures allreduce beside Open MPI, on slow links and from Python, and how soon a death
// is noticed. It needs root, iproute2, Open MPI and micromamba. docs/performance.md explains the method.
//
//	go run ./bench/collectives [-only mpi,link,kill,python] [-check]
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
)

var (
	only   = flag.String("only", "mpi,link,kill,python", "the parts to run")
	rounds = flag.Int("rounds", 7, "how often each contender takes its turn")
	turn   = flag.Duration("turn", 150*time.Millisecond, "how long one turn lasts, for each size")
	check  = flag.Bool("check", false, "exit with status 1 if a target is missed")
	role   = flag.String("role", "", "run as one of the benchmark's own ranks")
)

// A part prints its table, and returns the targets that it missed.
var parts = map[string]func(context.Context) (missed []string, err error){"mpi": besideMPI, "link": slowLinks, "kill": kills, "python": fromPython}

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal("bench: ", err)
	}
}

func run(ctx context.Context) error {
	if *role != "" {
		return runRank(ctx, *role, flag.Args())
	}
	if *rounds < 1 {
		return fmt.Errorf("-rounds %d: want at least 1", *rounds)
	}
	var missed []string
	for name := range strings.SplitSeq(*only, ",") {
		if parts[name] == nil {
			return fmt.Errorf("-only %q: want some of %v", name, slices.Sorted(maps.Keys(parts)))
		}
		m, err := parts[name](ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		missed = append(missed, m...)
	}
	for _, m := range missed {
		fmt.Println("missed:", m)
	}
	if *check && len(missed) > 0 {
		os.Exit(1)
	}
	return nil
}

func median(x []float64) float64 { return slices.Sorted(slices.Values(x))[len(x)/2] }
