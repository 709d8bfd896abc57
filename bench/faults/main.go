package main

import (
	"cmp"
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
	only    = flag.String("only", "kill,freeze,throughput", "the parts to run")
	kills   = flag.Int("kills", 20, "how many shards are killed")
	freezes = flag.Int("freezes", 4, "how many shards are frozen")
	rounds  = flag.Int("rounds", 9, "how often each cluster takes its turn")
	turn    = flag.Duration("turn", 300*time.Millisecond, "how long one turn lasts")
	check   = flag.Bool("check", false, "exit with status 1 if a target is missed")
	serve   = flag.Int("serve", 0, "run as one of the benchmark's own shards, with so many replicas")
)

// patience ends a part that a fault in braid would make endless.
const patience = 5 * time.Minute

// A part prints its table, and returns the targets that it missed.
var parts = map[string]func(context.Context) (missed []string, err error){
	"kill": killed, "freeze": frozen, "throughput": throughput,
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal("faults: ", err)
	}
}

func run(ctx context.Context) error {
	if *serve > 0 {
		return runShard(ctx, *serve, flag.Args())
	}
	names := strings.Split(*only, ",")
	for _, name := range names {
		if parts[name] == nil {
			return fmt.Errorf("-only %q: want some of %v", name, slices.Sorted(maps.Keys(parts)))
		}
	}
	if *kills < 2 || *freezes < 2 || *rounds < 1 {
		return fmt.Errorf("-kills %d -freezes %d -rounds %d: want at least 2, 2 and 1", *kills, *freezes, *rounds)
	}
	fmt.Printf("%s %s/%s, %d cores; %d shards and %d trainers\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), shards, trainers)
	var missed []string
	for _, name := range names {
		ctx, cancel := context.WithTimeout(ctx, patience)
		m, err := parts[name](ctx)
		if cancel(); err != nil {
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

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }
