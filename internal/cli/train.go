package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/launch"
	"github.com/braid-ml/braid/internal/models"
)

// trainCommand completes a model's command with the flags and the running that all models share.
func trainCommand(cmd *cobra.Command, defaultEpochs int, model func(data []string) models.Model) *cobra.Command {
	var flags trainFlags
	flags.add(cmd, defaultEpochs)
	cmd.RunE = func(cmd *cobra.Command, data []string) error {
		if len(data) == 0 {
			return invalid("name the data to train on; see %q", cmd.CommandPath()+" --help")
		}
		if err := flags.resolve(cmd); err != nil {
			return err
		}
		t := &trainer{trainFlags: flags, model: model(data)}
		if err := t.model.Check(cmd.Context()); err != nil {
			return err
		}
		if child := launched(cmd.Context()); child != nil {
			return trainLaunched(cmd.Context(), t, child)
		}
		if flags.part == 0 {
			if err := checkOut(flags.out); err != nil {
				return err
			}
		}
		res, err := trainOnScreen(cmd, t)
		if res != nil {
			err = errors.Join(err, res.print(cmd.OutOrStdout(), flags.json))
		}
		return err
	}
	return cmd
}

// trainOnScreen trains in this process or in launched ones, and shows the user how it goes.
func trainOnScreen(cmd *cobra.Command, t *trainer) (res *result, err error) {
	ctx := cmd.Context()
	screen := newScreen(cmd.ErrOrStderr(), t.trainers)
	defer screen.close()
	defer context.AfterFunc(ctx, screen.interrupted)()
	if !t.launch {
		t.log = newLogger(screen, slog.LevelInfo)
		t.libraryLog = t.log
		t.show = func(p launch.Progress) { screen.progress(t.part, p) }
		t.joined = func() {
			if len(t.cluster) > 0 {
				fmt.Fprintf(screen, "joined job %q as part %d/%d\n", t.job, t.part, t.parts)
			}
		}
		return t.run(ctx)
	}
	encoded, err := launch.Run(ctx, launch.Job{
		Trainers: t.trainers, Shards: t.shards, Args: os.Args[1:], Timeout: t.timeout,
		Log: screen, Progress: screen.progress,
	})
	if encoded != nil {
		err = errors.Join(err, json.Unmarshal(encoded, &res))
	}
	return res, err
}

// trainLaunched trains one part, and tells the launcher in place of the user.
func trainLaunched(ctx context.Context, t *trainer, child *launch.Child) error {
	t.log, t.libraryLog = newLogger(child, slog.LevelInfo), newLogger(child, slog.LevelWarn)
	t.show, t.joined = child.Progress, func() { child.Ready(child.Seed) }
	t.launched = true
	res, err := t.run(ctx)
	if res != nil {
		encoded, encodeErr := json.Marshal(res)
		child.Result(encoded)
		err = errors.Join(err, encodeErr)
	}
	return err
}

// checkOut makes sure that the model can be saved in dir, and leaves no trace.
func checkOut(dir string) error {
	if err := checkpoint.Check(dir); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	// What does not exist yet will be made in the nearest folder that does.
	dir = filepath.Clean(dir)
	for _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir; _, err = os.Lstat(dir) {
		dir = filepath.Dir(dir)
	}
	probe, err := os.CreateTemp(dir, ".braid-probe-")
	if err != nil {
		return invalid("--out: cannot write in %s: %w; choose another folder", dir, errors.Unwrap(err))
	}
	probe.Close()
	return os.Remove(probe.Name())
}
