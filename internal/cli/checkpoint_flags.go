package cli

import (
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/internal/checkpoint"
)

// checkpointFlags ask for periodic checkpoints. Once resolved, they are zero if none is wanted.
type checkpointFlags actors.Checkpoints

func (f *checkpointFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.Dir, "checkpoint-dir", "", "save periodic checkpoints in `DIR`, a folder for each job")
	flags.DurationVar(&f.Every, "checkpoint-every", 5*time.Minute, "`DURATION` from the end of one checkpoint to the start of the next")
	flags.IntVar(&f.Keep, "checkpoint-keep", 3, "keep the last `N` checkpoints")
}

func (f *checkpointFlags) resolve(cmd *cobra.Command) error {
	if err := refuseEmpty(cmd, "checkpoint-dir"); err != nil {
		return err
	}
	for _, name := range []string{"checkpoint-every", "checkpoint-keep"} {
		if f.Dir == "" && cmd.Flags().Changed(name) {
			return invalid("--%s needs a folder for the checkpoints; add --checkpoint-dir", name)
		}
	}
	switch {
	case f.Dir == "":
		*f = checkpointFlags{}
		return nil
	case f.Every <= 0:
		return invalid("--checkpoint-every must be above 0, such as 5m, got %v", f.Every)
	case f.Keep < 1:
		return invalid("--checkpoint-keep must be at least 1, got %d", f.Keep)
	}
	if err := checkpoint.CheckRoot(f.Dir); err != nil {
		return fmt.Errorf("--checkpoint-dir: %w", err)
	}
	return nil
}

// of returns the folder of a job's checkpoints, or "" if it has none.
func (f *checkpointFlags) of(job string) string {
	if path := checkpoint.Of(f.Dir, job); path != f.Dir {
		return path
	}
	return ""
}

// args returns the flags that have a shard save these checkpoints.
func (f *checkpointFlags) args() []string {
	if f.Dir == "" {
		return nil
	}
	return []string{"--checkpoint-dir", f.Dir, "--checkpoint-every", f.Every.String(), "--checkpoint-keep", strconv.Itoa(f.Keep)}
}
