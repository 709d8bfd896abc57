package autosave

import (
	"cmp"
	"fmt"
	"path/filepath"
	"time"

	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/protocol"
)

// Config is actors.Checkpoints.
type Config struct {
	Dir   string
	Every time.Duration
	Keep  int
}

// Resolve checks the settings, fills in the defaults, and makes the folder.
func (c Config) Resolve() (_ Config, err error) {
	switch {
	case c == Config{}:
		return c, nil
	case c.Every < 0 || c.Keep < 0:
		return c, protocol.Errorf(protocol.ErrInvalid, "Checkpoints.Every is %v and Checkpoints.Keep %d; neither may be negative", c.Every, c.Keep)
	case c.Dir == "":
		return c, protocol.Errorf(protocol.ErrInvalid, "Checkpoints.Every or Checkpoints.Keep is set without Checkpoints.Dir; name a folder")
	}
	c.Every, c.Keep = cmp.Or(c.Every, 5*time.Minute), cmp.Or(c.Keep, 3)
	if c.Dir, err = filepath.Abs(c.Dir); err == nil {
		err = checkpoint.CheckRoot(c.Dir)
	}
	if err != nil {
		return c, fmt.Errorf("Checkpoints.Dir: %w", err)
	}
	return c, nil
}
