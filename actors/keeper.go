package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/braid-ml/braid/internal/autosave"
	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/session"
	"github.com/braid-ml/braid/internal/wire"
)

// Checkpoints asks for periodic checkpoints. The zero value asks for none.
// Each holds only what has changed since the last, where it can.
type Checkpoints struct {
	// Dir gets a folder for each job, and is what to restore from. Shards and trainers that share it take turns.
	Dir string
	// Every is the time from the end of one save to the start of the next. The default is 5 minutes.
	Every time.Duration
	// Keep is how many are retained. The default is 3. Those of a run from which this one
	// was not restored do not count, and are never removed.
	Keep int
}

// keeper restores a shard's checkpoints, and saves its periodic ones.
type keeper struct {
	saved    []*checkpoint.Reader
	periodic autosave.Config
}

func newKeeper(ctx context.Context, config ShardConfig, settings *session.NodeConfig) (k *keeper, err error) {
	k = new(keeper)
	if k.periodic, err = autosave.Config(config.Checkpoints).Resolve(); err != nil || config.Restore == "" {
		return k, err
	}
	paths, err := checkpoint.Jobs(config.Restore)
	if err != nil {
		return nil, err
	}
	// One command line serves the first start and every later one.
	if len(paths) == 0 && !sameFolder(config.Restore, k.periodic.Dir) {
		paths = []string{config.Restore}
	}
	for _, path := range paths {
		saved, err := checkpoint.Open(ctx, path)
		if err != nil {
			k.close()
			return nil, err
		}
		k.saved = append(k.saved, saved)
	}
	if len(paths) == 0 {
		cmp.Or(config.Logger, slog.Default()).Info("not restoring: the folder has no checkpoint yet", "dir", config.Restore)
		return k, nil
	}
	settings.Restores = k.jobs()
	return k, nil
}

func sameFolder(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// jobs returns those that the keeper will restore.
func (k *keeper) jobs() (jobs []string) {
	for _, saved := range k.saved {
		jobs = append(jobs, saved.Job())
	}
	return jobs
}

func (k *keeper) close() {
	for _, saved := range k.saved {
		saved.Close()
	}
	k.saved = nil
}

// run returns once there is nothing left to do, or the node ends.
func (k *keeper) run(n *node) {
	if err := k.restoreAll(n); err != nil {
		n.fail(err)
	} else if k.periodic.Dir != "" {
		k.save(n)
	}
}

func (k *keeper) restoreAll(n *node) error {
	defer k.close()
	defer n.restored.Store(true)
	for _, saved := range k.saved {
		if err := restore(n, saved); err != nil {
			return fmt.Errorf("restore %s: %w", saved.Path(), err)
		}
	}
	return nil
}

func restore(n *node, saved *checkpoint.Reader) error {
	coordinator, err := n.Coordinator(n.ctx)
	for errors.Is(err, protocol.ErrUnreachable) && n.ctx.Err() == nil { // the node itself decides when to give up
		coordinator, err = n.Coordinator(n.ctx)
	}
	if err != nil {
		return err
	}
	err = session.Restore(n.ctx, session.Config{Node: n, Coordinator: coordinator, Job: saved.Job()}, wire.Open_ROLE_RECOVERER, saved)
	switch {
	case errors.Is(err, session.ErrIntact):
		n.config.Log.Info("not restoring: the cluster holds the job intact", "job", saved.Job())
		return nil
	case err == nil:
		n.config.Log.Info("restored a checkpoint", "job", saved.Job(), "step", saved.Step(), "path", saved.Path())
	}
	return err
}

func (k *keeper) save(n *node) {
	config := session.Config{Node: n}
	saver := autosave.Saver{
		Config: k.periodic, Log: n.config.Log,
		Jobs: func(ctx context.Context) (_ []string, err error) {
			if config.Coordinator, err = n.Coordinator(ctx); err != nil {
				return nil, err
			}
			status, err := session.Status(ctx, config)
			return status.GetJobs(), err
		},
		Join: func(ctx context.Context, job string) (*session.Session, func(), error) {
			// A job that cannot be opened for now must not hold up the others.
			opening, cancel := context.WithTimeout(ctx, n.config.Timeout)
			defer cancel()
			config.Job = job
			s, err := session.Open(opening, config, wire.Open_ROLE_READER, false)
			return s, func() { s.Close(ctx, protocol.ErrStopped) }, err
		},
	}
	saver.Run(n.ctx)
}
