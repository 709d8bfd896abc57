package communicator

import (
	"context"

	"github.com/braid-ml/braid/internal/autosave"
	"github.com/braid-ml/braid/internal/session"
)

func resolveCheckpoints(c Checkpoints) (Checkpoints, error) {
	resolved, err := autosave.Config(c).Resolve()
	return Checkpoints(resolved), err
}

// autosave saves periodic checkpoints until the communicator's life ends.
func (c *Communicator) autosave() {
	if c.config.Checkpoints.Dir == "" {
		return
	}
	saver := autosave.Saver{
		Config: autosave.Config(c.config.Checkpoints), Log: c.config.Logger,
		Jobs: func(context.Context) ([]string, error) { return []string{c.config.Job}, nil },
		Join: func(ctx context.Context, _ string) (*session.Session, func(), error) {
			t, err := c.current(ctx)
			if err != nil {
				return nil, nil, err
			}
			return t.Session, func() {}, nil
		},
	}
	saver.Run(c.life)
}
