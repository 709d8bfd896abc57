// Command bench measures braid against bare TCP, with real processes on loopback,
// and checks every result. docs/performance.md explains the method.
//
//	go run ./bench [-only dense,sparse,allocs,memory] [-check]
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"
)

var (
	only   = flag.String("only", "dense,sparse,allocs,memory", "the parts to run")
	rounds = flag.Int("rounds", 9, "how often each contender takes its turn")
	turn   = flag.Duration("turn", 150*time.Millisecond, "how long one turn lasts")
	rows   = flag.Int("rows", 10_000_000, "the rows of the memory part")
	check  = flag.Bool("check", false, "exit with status 1 if a target is missed")
	serve  = flag.String("serve", "", "run as one of the benchmark's own servers")
)

// A part prints its table, and returns the targets that it missed.
var parts = map[string]func(context.Context) (missed []string, err error){
	"dense": dense, "sparse": sparseRows, "allocs": allocations, "memory": memory,
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal("bench: ", err)
	}
}

func run(ctx context.Context) error {
	if *serve != "" {
		return runServer(ctx, *serve)
	}
	names := strings.Split(*only, ",")
	for _, name := range names {
		if parts[name] == nil {
			return fmt.Errorf("-only %q: want some of %v", name, slices.Sorted(maps.Keys(parts)))
		}
	}
	if *rounds < 1 || *rows < 1 {
		return fmt.Errorf("-rounds %d -rows %d: want at least 1 of each", *rounds, *rows)
	}
	fmt.Printf("%s %s/%s, %d cores\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	var missed []string
	for _, name := range names {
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

// race lets the contenders take turns, so that a slow spell of the machine hits
// them all, and returns each one's median of its turns' mean time.
func race(contenders ...func() error) ([]time.Duration, error) {
	means := make([][]time.Duration, len(contenders))
	for round := range *rounds + 1 {
		for i, op := range contenders {
			n, began := 0, time.Now()
			for ; n < 2 || time.Since(began) < *turn; n++ {
				if err := op(); err != nil {
					return nil, err
				}
			}
			if round > 0 { // the first warms up
				means[i] = append(means[i], time.Since(began)/time.Duration(n))
			}
		}
	}
	medians := make([]time.Duration, len(contenders))
	for i, m := range means {
		slices.Sort(m)
		medians[i] = m[len(m)/2]
	}
	return medians, nil
}
