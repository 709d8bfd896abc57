package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/internal/admin"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/status"
)

func dropCommand() *cobra.Command {
	var network networkFlags
	var force bool
	cmd := &cobra.Command{
		Use:   "drop JOB --join SEEDS",
		Short: "Free a job's values on the shards",
		Long: `Free a job's values on the shards.

Its checkpoints stay, and all that it has learned since the last of them is lost.
A shard that starts with --restore brings the job back from those.`,
		Example: `  braid checkpoint clicks --out final --join 127.0.0.1:7946
  braid drop clicks --join 127.0.0.1:7946`,
		Args: oneArgument("job"),
		RunE: func(cmd *cobra.Command, args []string) error {
			job := args[0]
			if err := protocol.CheckName("job", job); err != nil {
				return err
			}
			return network.visit(cmd, func(c *admin.Cluster) error {
				was, err := c.Drop(cmd.Context(), job, force)
				if err != nil {
					return fmt.Errorf("drop job %q: %w", job, err)
				}
				saved := "the cluster knew of no checkpoint"
				if was.GetSaved() != "" {
					saved = "its last checkpoint is " + status.Plain(was.GetSaved())
				}
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "dropped job %q at step %d; %s\n", job, was.GetStep(), saved)
				return err
			})
		},
		ValidArgsFunction: network.completeJob,
	}
	network.add(cmd, "")
	cmd.Flags().BoolVar(&force, "force", false, "drop it even while it has trainers, which then fail")
	return cmd
}
