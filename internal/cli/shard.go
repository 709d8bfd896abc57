package cli

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/actors"
)

func shardCommand() *cobra.Command {
	var network networkFlags
	var cfg actors.ShardConfig
	cmd := &cobra.Command{
		Use:   "shard",
		Short: "Hold a share of the variables of every job in a cluster",
		Long: `Hold a share of the variables of every job in a cluster, until SIGINT or SIGTERM.

The shard prints its address once it listens. Without --join it founds a cluster.
Its values live in memory, and are gone when it ends.`,
		Example: `  # Two shards on this machine; jobs wait until both are in
  braid shard --bind 127.0.0.1:7946 --expect 2
  braid shard --bind 127.0.0.1:7947 --join 127.0.0.1:7946`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if cfg.Seeds, err = network.seeds(cmd); err != nil {
				return err
			}
			if cmd.Flags().Changed("expect") && cfg.Expect < 1 {
				return invalid("--expect must be at least 1, got %d", cfg.Expect)
			}
			if cmd.Flags().Changed("restore") && cfg.Restore == "" {
				return invalid("--restore is empty; name a checkpoint's folder")
			}
			cfg.Bind, cfg.Advertise, cfg.Insecure, cfg.Timeout = network.bind, network.advertise, network.insecure, network.timeout
			return serve(cmd, cfg)
		},
	}
	network.add(cmd, "127.0.0.1:7946")
	cmd.Flags().IntVar(&cfg.Expect, "expect", 0, "make jobs wait until the cluster has `N` shards")
	cmd.Flags().StringVar(&cfg.Restore, "restore", "", "load the checkpoint in `DIR` into the cluster")
	return cmd
}

func serve(cmd *cobra.Command, cfg actors.ShardConfig) error {
	ctx, child := cmd.Context(), launched(cmd.Context())
	cfg.Logger = newLogger(cmd.ErrOrStderr(), slog.LevelInfo)
	if child != nil {
		cfg.Logger = newLogger(child, slog.LevelWarn)
	}
	shard, err := actors.StartShard(ctx, cfg)
	if err != nil {
		return err
	}
	if child != nil {
		child.Ready(shard.Addr())
	} else {
		fmt.Fprintln(cmd.OutOrStdout(), shard.Addr())
	}
	select {
	case <-ctx.Done():
	case <-shard.Done():
		return fmt.Errorf("the shard ended: %w", shard.Err())
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cfg.Timeout)
	defer cancel()
	return shard.Stop(ctx)
}
