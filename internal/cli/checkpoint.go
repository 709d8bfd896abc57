package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/internal/admin"
	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/protocol"
)

func checkpointCommand() *cobra.Command {
	var network networkFlags
	var out string
	var force bool
	cmd := &cobra.Command{
		Use:   "checkpoint JOB --out DIR --join SEEDS",
		Short: "Save a job of a cluster, while it trains",
		Long: `Save a job of a cluster, while it trains.

The shards stream the job to this process, so DIR need only be on this machine. An earlier
checkpoint of the job in DIR is replaced in one step, at the end.`,
		Example: `  braid checkpoint clicks --out snapshot --join 127.0.0.1:7946`,
		Args:    oneArgument("job"),
		RunE: func(cmd *cobra.Command, args []string) error {
			job := args[0]
			if out == "" {
				return invalid("--out is missing; name the folder to save the job in")
			}
			if err := cmp.Or(protocol.CheckName("job", job), checkOut(out)); err != nil {
				return err
			}
			if other := checkpoint.JobIn(out); other != "" && other != job && !force {
				return invalid("--out: %s holds a checkpoint of job %q; choose another folder, or pass --force to replace it", out, other)
			}
			return network.visit(cmd, func(c *admin.Cluster) error {
				step, err := c.Checkpoint(cmd.Context(), job, out)
				if err != nil {
					return fmt.Errorf("checkpoint job %q: %w", job, err)
				}
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "saved job %q at step %d in %s\n", job, step, out)
				return err
			})
		},
		ValidArgsFunction: network.completeJob,
	}
	network.add(cmd, "")
	cmd.Flags().StringVar(&out, "out", "", "`DIR` to save the job in")
	cmd.Flags().BoolVar(&force, "force", false, "replace another job's checkpoint in --out")
	return cmd
}
