package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/communicator"
)

func statusCommand() *cobra.Command {
	var network networkFlags
	var asJSON, wait bool
	var expect int
	cmd := &cobra.Command{
		Use:   "status --join SEEDS",
		Short: "Show a cluster's shards, and whether it may lose one",
		Example: `  braid status --join 127.0.0.1:7946

  # Between the steps of a rolling upgrade
  braid status --join 127.0.0.1:7946 --wait --expect 3 --timeout 10m`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			seeds, err := network.resolve(cmd)
			switch {
			case err != nil:
				return err
			case len(seeds) == 0:
				return invalid("name the cluster: add --join, or set BRAID_SEEDS")
			case cmd.Flags().Changed("expect") && (!wait || expect < 1):
				return invalid("--expect is how many shards --wait waits for; give both, with at least 1")
			}
			config := network.config(seeds, newLogger(cmd.ErrOrStderr(), slog.LevelWarn))
			ask := func(ctx context.Context) (communicator.Status, error) { return communicator.ClusterStatus(ctx, config) }
			var status communicator.Status
			if wait {
				status, err = awaitSettled(cmd.Context(), ask, expect, 500*time.Millisecond, network.timeout)
			} else {
				status, err = ask(cmd.Context())
			}
			switch {
			case err != nil:
				return err
			case asJSON:
				return json.NewEncoder(cmd.OutOrStdout()).Encode(status)
			}
			return printStatus(cmd.OutOrStdout(), status)
		},
	}
	network.add(cmd, "")
	flags := cmd.Flags()
	flags.BoolVar(&asJSON, "json", false, "print the status as one JSON object")
	flags.BoolVar(&wait, "wait", false, "wait, up to --timeout, until nothing is moving and every partition has all its copies")
	flags.IntVar(&expect, "expect", 0, "with --wait, also wait for `N` shards, witnesses included")
	return cmd
}

// awaitSettled asks until the cluster has so many shards and is at rest.
func awaitSettled(ctx context.Context, ask func(context.Context) (communicator.Status, error), shards int, every, timeout time.Duration) (communicator.Status, error) {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for why := "it does not answer"; ; {
		status, err := ask(limited)
		switch {
		case err == nil:
			if why = unsettled(status, shards); why == "" {
				return status, nil
			}
		case limited.Err() == nil && !errors.Is(err, communicator.ErrUnreachable):
			return status, err
		}
		select {
		case <-time.After(every):
		case <-limited.Done():
			if ctx.Err() != nil {
				return status, ctx.Err()
			}
			return status, fmt.Errorf("the cluster has not settled within --timeout %v: %s", timeout, why)
		}
	}
}

// unsettled says what a cluster is waiting for, if anything.
func unsettled(s communicator.Status, shards int) string {
	switch {
	case len(s.Shards) < shards:
		return fmt.Sprintf("it has %d of %d shards", len(s.Shards), shards)
	case s.Exposed > 0:
		return fmt.Sprintf("%d partitions have fewer than %d copies", s.Exposed, s.Replicas)
	case !s.Settled:
		return "partitions or votes are moving, or a shard is silent"
	}
	return ""
}

func printStatus(w io.Writer, s communicator.Status) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ADDRESS\tHOST\tPRIMARIES\tBACKUPS\tROLES")
	voters := 0
	for _, shard := range s.Shards {
		var roles []string
		for i, has := range []bool{shard.Leader, shard.Voter, shard.Witness, shard.Draining, shard.Silent} {
			if has {
				roles = append(roles, []string{"leader", "voter", "witness", "draining", "silent"}[i])
			}
		}
		if shard.Voter {
			voters++
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%s\n", shard.Addr, shard.Host, shard.Primaries, shard.Backups, strings.Join(roles, ", "))
	}
	fmt.Fprintf(table, "\nJobs: %q\nVoters: %d\nCopies of each partition: %d\nExposed partitions: %d\nShards lost: %d\n", s.Jobs, voters, s.Replicas, s.Exposed, s.Losses)
	if why := unsettled(s, 0); why != "" {
		fmt.Fprintf(table, "Not settled: %s.\n", why)
	} else {
		fmt.Fprintln(table, "Settled.")
	}
	return table.Flush()
}
