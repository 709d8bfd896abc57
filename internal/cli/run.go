package cli

import (
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/internal/launch"
	"github.com/braid-ml/braid/internal/secure"
)

func runCommand() *cobra.Command {
	var ranks launch.Ranks
	cmd := &cobra.Command{
		Use:   "run -n N [flags] -- COMMAND [ARG...]",
		Short: "Run copies of your own program on this machine, as the ranks of one job",
		Long: `Run copies of your own program on this machine, as the ranks of one job.

Each gets BRAID_SEEDS, BRAID_RANK and BRAID_SIZE, from which a communicator or a collective group
finds the others. Their output is prefixed with their rank. The exit status is that of the first
to fail, and nothing that they start outlives this command.`,
		Example: `  braid run -n 4 -- ./train --epochs 3

  # Collectives need no shard; start all ranks again, twice at most, if one fails
  braid run -n 2 --shards 0 --restarts 2 -- python train.py`,
		DisableFlagParsing: true, // until -np has been respelled
		RunE: func(cmd *cobra.Command, args []string) error {
			flags := cmd.Flags()
			if err := flags.Parse(respell(cmd, args)); err != nil {
				return cmd.FlagErrorFunc()(cmd, err)
			}
			if flags.Changed("help") {
				return cmd.Help()
			}
			ranks.Command = flags.Args()
			if err := resolveRanks(&ranks, flags.Changed); err != nil {
				return err
			}
			if err := shareDashboard(cmd.Context(), "", secure.Config{}, cmd.ErrOrStderr()); err != nil {
				return err
			}
			return launch.RunRanks(cmd.Context(), ranks)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // what follows the command is its own
	flags.IntVarP(&ranks.Size, "np", "n", 0, "run `N` ranks; also as -np")
	flags.IntVar(&ranks.Shards, "shards", 1, "start `S` shards beside them; 0 is enough for collectives")
	flags.IntVar(&ranks.Replicas, "replicas", 1, "`N` copies of each partition, 1 or 2; with 2, a shard that dies is replaced")
	flags.DurationVar(&ranks.Grace, "grace", 5*time.Second, "how long the others have, once a rank fails, until SIGTERM, and again until SIGKILL")
	flags.IntVar(&ranks.Restarts, "restarts", 0, "after a failure, start all ranks again, up to `N` times; with --elastic, only the one that failed")
	flags.BoolVar(&ranks.Elastic, "elastic", false, "let the other ranks go on when one fails, and set BRAID_ELASTIC=1")
	return cmd
}

// respell turns mpirun's -np, which would read as -n p, into --np, but leaves the command's arguments alone.
func respell(cmd *cobra.Command, args []string) []string {
	args = slices.Clone(args)
	for i := 0; i < len(args) && strings.HasPrefix(args[i], "-") && args[i] != "--"; i++ {
		if args[i] == "-np" || strings.HasPrefix(args[i], "-np=") {
			args[i] = "-" + args[i]
		}
		if flag := cmd.Flags().Lookup(strings.TrimPrefix(args[i], "--")); args[i] == "-n" || flag != nil && flag.NoOptDefVal == "" {
			i++ // its value
		}
	}
	return args
}

func resolveRanks(r *launch.Ranks, given func(string) bool) error {
	const example = `as in "braid run -n 2 -- ./train"`
	if err := checkReplicas(r.Replicas); err != nil {
		return err
	}
	if !given("shards") {
		r.Shards = r.Replicas
	}
	switch {
	case !given("np"):
		return invalid("say how many ranks to run, before the command, %s", example)
	case r.Size < 1 || r.Size > maxLocal:
		return invalid("-n must be from 1 to %d, got %d", maxLocal, r.Size)
	case len(r.Command) == 0:
		return invalid("name the command to run, %s", example)
	case r.Shards < 0 || r.Shards > maxLocal:
		return invalid("--shards must be from 0 to %d, got %d", maxLocal, r.Shards)
	case r.Replicas > max(r.Shards, 1):
		return invalid("--replicas %d keeps each copy on a different shard, so --shards %d is too few; raise it, or leave it out", r.Replicas, r.Shards)
	case r.Grace < 0:
		return invalid("--grace must be 0 or more, got %v", r.Grace)
	case r.Restarts < 0:
		return invalid("--restarts must be 0 or more, got %d", r.Restarts)
	}
	return nil
}
