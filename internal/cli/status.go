package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/secure"
	"github.com/braid-ml/braid/internal/session"
	"github.com/braid-ml/braid/internal/status"
)

type statusFlags struct {
	networkFlags
	json, watch, wait, password bool
	expect                      int
}

func statusCommand() *cobra.Command {
	var f statusFlags
	cmd := &cobra.Command{
		Use:   "status --join SEEDS",
		Short: "Show a cluster's trainers, variables and shards, and say what is wrong",
		Example: `  braid status --join 127.0.0.1:7946
  braid status --join 127.0.0.1:7946 --watch

  # Between the steps of a rolling upgrade
  braid status --join 127.0.0.1:7946 --wait --expect 3 --timeout 10m`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if f.password {
				return f.printPassword(cmd)
			}
			seeds, err := f.resolveCluster(cmd)
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("expect") && (!f.wait || f.expect < 1) {
				return invalid("--expect is how many shards --wait waits for; give both, with at least 1")
			}
			return f.run(cmd.Context(), seeds, cmd.OutOrStdout(), newLogger(cmd.ErrOrStderr(), slog.LevelWarn))
		},
	}
	f.add(cmd, "")
	flags := cmd.Flags()
	flags.BoolVar(&f.json, "json", false, "print the status as one JSON object")
	flags.BoolVar(&f.watch, "watch", false, "show it anew every second, until interrupted; with --json, one object a line")
	flags.BoolVar(&f.wait, "wait", false, "wait, up to --timeout, until nothing is moving and every partition has all its copies")
	flags.IntVar(&f.expect, "expect", 0, "with --wait, also wait for `N` shards, witnesses included")
	flags.BoolVar(&f.password, "password", false, "only print a password that follows from the secret, and opens nothing but dashboards and metrics")
	return cmd
}

func (f *statusFlags) printPassword(cmd *cobra.Command) error {
	if err := f.securityFlags.resolve(cmd); err != nil {
		return err
	}
	keys, err := secure.Load(f.keys())
	if err != nil {
		return err
	}
	if keys.Viewer() == "" {
		return invalid("--password follows from the cluster's secret; add --secret-file, or set BRAID_SECRET")
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), keys.Viewer())
	return err
}

func (f *statusFlags) run(ctx context.Context, seeds []string, out io.Writer, log *slog.Logger) error {
	if f.wait {
		ask := func(ctx context.Context) (communicator.Status, error) {
			return communicator.ClusterStatus(ctx, f.config(seeds, log))
		}
		if _, err := awaitSettled(ctx, ask, f.expect, 500*time.Millisecond, f.timeout); err != nil {
			return err
		}
	}
	observer := status.Observer{Reporter: status.NewReporter(nil, "")}
	node, err := lookOn(ctx, f.node(seeds, log), observer.Reporter)
	if err != nil {
		return fmt.Errorf("describe the cluster: %w", err)
	}
	defer node.Stop()
	for {
		s := observer.Survey(ctx, false)
		if ctx.Err() != nil && f.watch { // that is how watching ends
			return nil
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
		if err := f.show(out, s); err != nil || !f.watch {
			return err
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		case <-node.Context().Done():
			return context.Cause(node.Context())
		}
	}
}

// lookOn joins a cluster, and no job. It waits until the coordinator answers, or until it is clear that there are only ranks.
func lookOn(ctx context.Context, config session.NodeConfig, reporter *status.Reporter) (_ session.Node, err error) {
	if config.Seeds, err = membership.Seeds(config.Seeds...); err != nil {
		return nil, err
	}
	config.Job, config.ReadOnly, config.Reporter = "status", true, reporter
	node, err := actors.NewNode(ctx, config)
	if err != nil {
		return nil, err
	}
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	answered := make(chan error, 1)
	go func() {
		_, err := actors.StatusOf(asking, node)
		answered <- err
	}()
	// Twice in a row, since gossip's members arrive one by one.
	for seen := 0; seen < 2; {
		select {
		case err := <-answered:
			if err != nil {
				node.Stop()
				return nil, err
			}
			return node, nil
		case <-time.After(100 * time.Millisecond):
			if seen++; !status.OnlyRanks(node.View()) {
				seen = 0
			}
		}
	}
	return node, nil
}

func (f *statusFlags) show(out io.Writer, s *status.Status) error {
	if f.json {
		return json.NewEncoder(out).Encode(s)
	}
	var text strings.Builder
	if f.watch {
		if isTerminal(out) {
			text.WriteString("\x1b[H\x1b[2J") // clears the screen
		}
		fmt.Fprintf(&text, "== %s\n", s.Time.Format(time.DateTime))
	}
	writeStatus(&text, s)
	_, err := io.WriteString(out, text.String())
	return err
}

// writeStatus ends with the findings, which then stay in sight however long the tables are.
func writeStatus(w *strings.Builder, s *status.Status) {
	for _, t := range s.Tables() {
		table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, strings.ToUpper(strings.Join(t.Head, "\t")))
		for _, row := range t.Rows {
			fmt.Fprintln(table, strings.Join(row, "\t"))
		}
		if _ = table.Flush(); t.More > 0 {
			fmt.Fprintf(w, "and %d more, which --json has\n", t.More)
		}
		w.WriteString("\n")
	}
	if s.Coordinated {
		voters := 0
		for _, shard := range s.Shards {
			if shard.Voter {
				voters++
			}
		}
		fmt.Fprintf(w, "Jobs: %q\nVoters: %d\nCopies of each partition: %d\nExposed partitions: %d\nShards lost: %d\n", s.Jobs, voters, s.Replicas, s.Exposed, s.Losses)
		if why := unsettled(0, 0, s.Exposed, s.Replicas, s.Settled); why != "" {
			fmt.Fprintf(w, "Not settled: %s.\n\n", why)
		} else {
			w.WriteString("Settled.\n\n")
		}
	}
	for _, finding := range s.Findings {
		fmt.Fprintln(w, "!", status.Plain(finding.Text))
	}
	if len(s.Findings) == 0 {
		w.WriteString("Nothing is wrong.\n")
	}
}
