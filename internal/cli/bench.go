package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/collective"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/gauge"
	"github.com/braid-ml/braid/internal/launch"
	"github.com/braid-ml/braid/internal/meet"
)

const (
	maxBenchRanks = 64
	maxBenchRows  = 100_000_000
)

type benchFlags struct {
	networkFlags
	sizes  []string
	ranks  int
	asJSON bool

	plan  gauge.Plan
	seeds []string // of the cluster to measure, if any
}

// benchReport is the command's JSON.
type benchReport struct {
	Shards   int            `json:"shards"`
	Replicas int            `json:"replicas"`
	Ranks    int            `json:"ranks"`
	Hosts    int            `json:"hosts"` // of the ranks
	Results  []gauge.Result `json:"results"`
}

func benchCommand() *cobra.Command {
	var f benchFlags
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure what this machine, or a cluster, can do",
		Long: `Measure what this machine, or a cluster, can do, and check every result.

One trainer pushes and pulls dense variables and rows, on a shard that the command starts or,
with --join, in a job of its own on that cluster. Allreduce runs on ranks that the command
starts or, under a launcher, on the launcher's.`,
		Example: `  braid bench
  braid bench --join a:7946 --secret-file secret --json

  # Allreduce between machines
  mpirun --host a,b braid bench --secret-file secret`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.resolve(cmd); err != nil {
				return err
			}
			report, err := f.measure(cmd.Context())
			switch {
			case err != nil || report == nil:
				return err
			case f.asJSON:
				return json.NewEncoder(cmd.OutOrStdout()).Encode(report)
			}
			return report.print(cmd.OutOrStdout())
		},
	}
	f.add(cmd, "")
	flags := cmd.Flags()
	flags.DurationVar(&f.plan.Duration, "duration", 12*time.Second, "about how long to measure, in all")
	flags.StringSliceVar(&f.sizes, "sizes", []string{"4KiB", "256KiB", "4MiB", "64MiB"}, "comma-separated `SIZES` of the dense variables and of the tensors")
	flags.IntVar(&f.plan.Rows, "rows", gauge.Rows, "`N` rows in the table")
	flags.IntVar(&f.ranks, "ranks", 2, "`N` ranks to start on this machine, unless under a launcher")
	flags.BoolVar(&f.asJSON, "json", false, "print the results as one JSON object")
	return cmd
}

func (f *benchFlags) resolve(cmd *cobra.Command) (err error) {
	if f.seeds, err = f.networkFlags.resolve(cmd); err != nil {
		return err
	}
	given := cmd.Flags().Changed
	if meet.Launched() && !given("join") {
		f.seeds = nil // a launcher's seeds need not be shards
	}
	for _, text := range f.sizes {
		bytes, err := units.RAMInBytes(strings.TrimSpace(text))
		if err != nil || bytes < 4 || bytes%4 != 0 || bytes > units.GiB {
			return invalid("--sizes must be multiples of 4 bytes, up to 1GiB, such as 4KiB,64MiB; got %q", text)
		}
		f.plan.Sizes = append(f.plan.Sizes, int(bytes))
	}
	f.plan.Sizes, f.plan.Log = slices.Compact(slices.Sorted(slices.Values(f.plan.Sizes))), newLogger(cmd.ErrOrStderr(), slog.LevelInfo)
	switch {
	case len(f.sizes) == 0:
		return invalid("--sizes is empty; give it a value, or leave it out")
	case f.plan.Duration <= 0:
		return invalid("--duration must be above 0, got %v", f.plan.Duration)
	case f.plan.Rows < 1 || f.plan.Rows > maxBenchRows:
		return invalid("--rows must be from 1 to %d, got %d", maxBenchRows, f.plan.Rows)
	case f.ranks < 2 || f.ranks > maxBenchRanks:
		return invalid("--ranks must be from 2 to %d, got %d", maxBenchRanks, f.ranks)
	case given("ranks") && meet.Launched():
		return invalid("--ranks starts ranks on this machine, and a launcher has already started some; leave it out")
	}
	return f.checkKeys()
}

// measure returns no report on ranks other than 0.
func (f *benchFlags) measure(ctx context.Context) (_ *benchReport, err error) {
	r := new(benchReport)
	if child := launched(ctx); child != nil {
		child.Ready("rank")
		_, err = f.sum(ctx, r, f.localRank(child.Task))
		return nil, err
	}
	if !meet.Launched() {
		if err := f.onShards(ctx, r); err != nil {
			return nil, err
		}
		return r, f.onLocalRanks(ctx, r)
	}
	// The sums go first, so that the other ranks need not wait.
	rank, err := f.sum(ctx, r, collective.Config{Bind: f.bind, Advertise: f.advertise, Secret: f.secret, Certificates: f.certificates, Insecure: f.insecure})
	if err != nil || rank != 0 {
		return nil, err
	}
	return r, f.onShards(ctx, r)
}

func (f *benchFlags) onShards(ctx context.Context, r *benchReport) error {
	config := f.config(f.seeds, f.plan.Log)
	if len(f.seeds) == 0 {
		helpers := launch.NewHelpers(f.secret)
		defer helpers.Stop()
		addr, err := helpers.Start(ctx, "the shard", launch.Task{}, append([]string{"shard", "--bind", "127.0.0.1:0"}, f.certificateArgs()...)...)
		if err != nil {
			return err
		}
		config.Seeds, config.Bind, config.Advertise = []string{addr}, "", ""
	}
	status, err := communicator.ClusterStatus(ctx, config)
	if err != nil {
		return err
	}
	for _, shard := range status.Shards {
		if !shard.Witness {
			r.Shards++
		}
	}
	f.plan.Log.Info("measuring a trainer", "seeds", strings.Join(config.Seeds, ","))
	results, err := f.plan.Shards(ctx, config)
	r.Replicas, r.Results = status.Replicas, append(results, r.Results...)
	return err
}

func (f *benchFlags) onLocalRanks(ctx context.Context, r *benchReport) error {
	seed, err := meet.StartSeed(ctx, f.plan.Log)
	if err != nil {
		return err
	}
	defer seed.Close()
	helpers := launch.NewHelpers("")
	defer helpers.Stop()
	task := launch.Task{Parts: f.ranks, Seeds: []string{seed.Addr()}}
	for task.Part = f.ranks - 1; task.Part > 0; task.Part-- {
		_, err := helpers.Start(ctx, fmt.Sprint("rank ", task.Part), task,
			"bench", "--duration", f.plan.Duration.String(), "--sizes", strings.Join(f.sizes, ","), "--timeout", f.timeout.String())
		if err != nil {
			return err
		}
	}
	_, err = f.sum(ctx, r, f.localRank(task))
	return err
}

func (*benchFlags) localRank(task launch.Task) collective.Config {
	return collective.Config{Rank: task.Part, Size: task.Parts, Seeds: task.Seeds, Bind: "127.0.0.1:0"}
}

// sum measures allreduce as one rank of a group.
func (f *benchFlags) sum(ctx context.Context, r *benchReport, config collective.Config) (rank int, _ error) {
	plan := f.plan
	config.Timeout, config.Logger = f.timeout, plan.Log
	g, err := collective.Init(ctx, config)
	if err != nil {
		return 0, err
	}
	if rank = g.Rank(); rank == 0 {
		r.Ranks, r.Hosts = g.Size(), g.CrossSize()
		plan.Log.Info("measuring allreduce", "ranks", r.Ranks)
	} else {
		plan.Log = slog.New(slog.DiscardHandler)
	}
	results, err := plan.Allreduce(ctx, g)
	r.Results = append(r.Results, results...)
	return rank, errors.Join(err, g.Close())
}

func (r *benchReport) print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORK\tSIZE\tTIME\tSPREAD\tRATE")
	for _, result := range r.Results {
		size, rate := units.BytesSize(float64(result.Bytes)), units.HumanSize(result.PerSecond)+"/s"
		if result.Rows > 0 {
			size, rate = fmt.Sprint(result.Rows, " rows"), units.CustomSize("%.4g%s rows/s", result.PerSecond, 1000, []string{"", "k", "M", "G"})
		}
		took := units.CustomSize("%.4g%s", result.Seconds*1e9, 1000, []string{"ns", "µs", "ms", "s"})
		fmt.Fprintf(table, "%s\t%s\t%s\t±%.0f%%\t%s\n", result.Work, size, took, 50*(result.Slowest-result.Fastest)/result.Seconds, rate)
	}
	fmt.Fprintf(table, "\nShards: %d\nCopies of each partition: %d\nRanks: %d\nHosts of the ranks: %d\nEvery result was checked.\n", r.Shards, r.Replicas, r.Ranks, r.Hosts)
	return table.Flush()
}
