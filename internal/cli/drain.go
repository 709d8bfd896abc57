package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/internal/admin"
)

func drainCommand() *cobra.Command {
	var network networkFlags
	var force bool
	var limit time.Duration
	cmd := &cobra.Command{
		Use:   "drain SHARD --join SEEDS",
		Short: "Have a shard hand over its partitions and exit, while training goes on",
		Long: `Have a shard hand over its partitions and exit, while training goes on.

SHARD is its HOST:PORT, or its name. If this command is interrupted or runs out of time,
the shard serves on.`,
		Example: `  braid drain 127.0.0.1:7947 --join 127.0.0.1:7946`,
		Args:    oneArgument("shard"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if limit <= 0 {
				return invalid("--drain-timeout must be above 0, got %v", limit)
			}
			return network.visit(cmd, func(c *admin.Cluster) error {
				ctx, cancel := context.WithTimeout(cmd.Context(), limit)
				defer cancel()
				shard, err := c.Drain(ctx, args[0], force)
				if errors.Is(err, context.DeadlineExceeded) {
					err = fmt.Errorf("it had not drained after %v, and serves on; give the other shards room for its partitions, or raise --drain-timeout", limit)
				}
				if err != nil {
					return fmt.Errorf("drain shard %s: %w", args[0], err)
				}
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "drained %s at %s\n", shard.Name, shard.Addr)
				return err
			})
		},
		ValidArgsFunction: network.completeShard,
	}
	network.add(cmd, "")
	cmd.Flags().BoolVar(&force, "force", false, "drain it even if too few shards are left for a backup of each partition")
	cmd.Flags().DurationVar(&limit, "drain-timeout", 10*time.Minute, "how long the shard may take to hand over its partitions")
	return cmd
}
