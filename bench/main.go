// Command bench installs braid's peers, lets them take turns with it, and checks every result.
// Run it from the top of the checkout. docs/performance.md explains the method.
//
//	go run ./bench [-only PARTS] [-json FILE] [-check]
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/klauspost/cpuid/v2"

	"github.com/braid-ml/braid/bench/internal/race"
	"github.com/braid-ml/braid/bench/internal/ranks"
	"github.com/braid-ml/braid/bench/internal/shards"
	"github.com/braid-ml/braid/bench/internal/training"
)

var parts = slices.Concat(shards.Parts, ranks.Parts, training.Parts)

var (
	only   = flag.String("only", strings.Join(names(), ","), "the `parts` to run")
	rounds = flag.Int("rounds", 7, "how often each contender takes its turn; whole commands take fewer")
	turn   = flag.Duration("turn", 150*time.Millisecond, "how long a turn of short calls lasts")
	output = flag.String("json", "", "also write the report to this `file`")
	check  = flag.Bool("check", false, "exit with status 1 if a target is missed or a part is skipped")
	role   = flag.String("role", "", "run as one of the benchmark's own servers or ranks")
)

// patience ends a part that a fault in braid or a peer would make endless.
const patience = 30 * time.Minute

func main() {
	log.SetFlags(0)
	flag.Parse()
	do := run
	if *role != "" {
		do = play
	}
	if err := do(context.Background()); err != nil {
		log.Fatal("bench: ", err)
	}
}

func play(ctx context.Context) error {
	roles := maps.Clone(shards.Roles)
	maps.Copy(roles, ranks.Roles)
	if roles[*role] == nil {
		return fmt.Errorf("there is no role %q", *role)
	}
	return roles[*role](ctx, flag.Args())
}

func names() (all []string) {
	for _, p := range parts {
		all = append(all, p.Name)
	}
	return all
}

func choose() (chosen []race.Part, _ error) {
	for name := range strings.SplitSeq(*only, ",") {
		i := slices.Index(names(), name)
		if i < 0 {
			return nil, fmt.Errorf("-only %q: want some of %s", name, strings.Join(names(), ","))
		}
		chosen = append(chosen, parts[i])
	}
	if *rounds < 1 || *turn <= 0 || flag.NArg() > 0 {
		return nil, errors.New("want -rounds and -turn above 0, and no arguments; -only chooses parts")
	}
	if _, err := os.Stat("tools/environment"); err != nil {
		return nil, errors.New("run this from the top of braid's checkout")
	}
	return chosen, nil
}

func run(ctx context.Context) error {
	chosen, err := choose()
	if err != nil {
		return err
	}
	b := &race.Bench{Rounds: *rounds, Turn: *turn}
	if text := os.Getenv(installedVariable); text != "" {
		err = json.Unmarshal([]byte(text), &b.Installed)
	} else if b.Installed = race.Install(ctx, chosen); slices.ContainsFunc(chosen, func(p race.Part) bool { return p.Needs.HasPeers() }) {
		err = isolate(ctx, b.Installed)
	}
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	if b.Temp, err = os.MkdirTemp("", "braid-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.Temp)
	b.Machine = fmt.Sprintf("%s, %d cores, %s/%s, %s", cpuid.CPU.BrandName, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())
	b.Command = strings.Join(append([]string{"go run ./bench"}, os.Args[1:]...), " ")

	// A part that fails costs the others nothing, but fails the run.
	var failures error
	for _, p := range chosen {
		if err := measure(ctx, b, p); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", p.Name, err))
		}
		if err := errors.Join(b.PrintPart(os.Stdout), save(b.Report), ctx.Err()); err != nil {
			return errors.Join(failures, err)
		}
	}
	if met := b.Conclude(os.Stdout); !met && *check {
		failures = errors.Join(failures, errors.New("not every target was met"))
	}
	return failures
}

func measure(ctx context.Context, b *race.Bench, p race.Part) error {
	b.Begin(p.Name)
	if reason, failed := b.Failures[p.Name]; failed {
		b.Skip(errors.New(reason))
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := p.Run(ctx, b)
	if err != nil {
		b.Skip(err)
	}
	if errors.Is(err, race.ErrSkip) {
		return nil
	}
	return err
}

func save(r race.Report) error {
	if *output == "" {
		return nil
	}
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(*output, append(text, '\n'), 0o666)
}
