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
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/communicator"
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
		if err := checkEarlier(cmd, &flags); err != nil {
			return err
		}
		res, err := trainOnScreen(cmd, t)
		if res != nil {
			err = errors.Join(err, res.print(cmd.OutOrStdout(), flags.json))
		}
		return err
	}
	return cmd
}

// checkEarlier keeps a run on this machine from mixing its checkpoints with those of another.
func checkEarlier(cmd *cobra.Command, f *trainFlags) error {
	switch {
	case len(f.cluster) > 0 || f.resume || f.checkpoints.of(f.job) == "":
		return nil
	case !f.fresh:
		return invalid("%s holds checkpoints of job %q from an earlier run; pass --resume to go on from the newest, or --fresh to start again", f.checkpoints.Dir, f.job)
	}
	aside, err := checkpoint.SetAside(cmd.Context(), f.checkpoints.Dir, f.job)
	if aside != "" {
		cmd.PrintErrln("moved the earlier run's checkpoints to", aside)
	}
	return err
}

// trainOnScreen trains in this process or in launched ones, and shows the user how it goes.
func trainOnScreen(cmd *cobra.Command, t *trainer) (res *result, err error) {
	ctx := cmd.Context()
	screen := newScreen(cmd.ErrOrStderr())
	defer screen.close()
	defer context.AfterFunc(ctx, screen.interrupted)()
	if !t.launch {
		t.log = newLogger(screen, slog.LevelInfo)
		t.libraryLog = t.log
		t.show = func(p launch.Progress) { screen.progress(min(t.part, t.parts), p) }
		t.joined = func() {
			if len(t.cluster) > 0 {
				fmt.Fprintf(screen, "joined job %q as part %s\n", t.job, t.partOf)
			}
		}
		return t.run(ctx)
	}
	return launchJob(ctx, &t.trainFlags, screen)
}

// launchJob trains in processes on this machine.
func launchJob(ctx context.Context, f *trainFlags, screen *screen) (res *result, err error) {
	if err := f.checkKeys(); err != nil {
		return nil, err
	}
	if err := shareDashboard(ctx, f.http, f.keys(), screen); err != nil {
		return nil, err
	}
	job := launch.Job{
		Trainers: f.trainers, Shards: f.shards, Replicated: f.replicas > 1, Args: os.Args[1:], Secret: f.secret,
		ShardArgs: slices.Concat([]string{"--timeout", f.timeout.String(), "--replicas", strconv.Itoa(f.replicas)}, f.checkpoints.args(), f.certificateArgs()),
		Log:       screen, Progress: screen.progress,
	}
	if f.resume {
		if job.Restore = f.checkpoints.of(f.job); job.Restore == "" {
			fmt.Fprintln(screen, nothingToResume)
		}
	}
	encoded, err := launch.Run(ctx, job)
	if errors.Is(err, communicator.ErrShardLost) {
		remedy := "there is no checkpoint to restore; --checkpoint-dir keeps some, and with --replicas 2 a run outlives a shard"
		if saved := f.checkpoints.of(f.job); saved != "" {
			remedy = fmt.Sprintf("to restore the checkpoint in %s, run this command again with --resume", saved)
		}
		err = fmt.Errorf("%w; %s", err, remedy)
	}
	if encoded != nil {
		err = errors.Join(err, json.Unmarshal(encoded, &res))
	}
	return res, err
}

// trainLaunched trains one part, and tells the launcher in place of the user.
func trainLaunched(ctx context.Context, t *trainer, child *launch.Child) error {
	t.log, t.libraryLog = newLogger(child, slog.LevelInfo), newLogger(child, slog.LevelWarn)
	t.show, t.joined = child.Progress, func() { child.Ready(strings.Join(child.Seeds, ",")) }
	t.child = child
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
