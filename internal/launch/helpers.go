package launch

import (
	"context"
	"fmt"
	"slices"
)

// Helpers are children that serve this process, and are not replaced. They must be stopped.
type Helpers struct{ l *launcher }

// NewHelpers has none yet. The secret, if set, replaces BRAID_SECRET for them.
func NewHelpers(secret string) Helpers { return Helpers{newLauncher(Job{Secret: secret})} }

// Start runs this binary, and returns what it gives to Child.Ready.
func (h Helpers) Start(ctx context.Context, name string, task Task, args ...string) (string, error) {
	if err := h.l.start(name, -1, args, task); err != nil {
		return "", err
	}
	for {
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case m := <-h.l.messages:
			switch {
			case m.exited:
				h.l.running = slices.DeleteFunc(h.l.running, func(p *process) bool { return p == m.from })
				return "", m.from.death()
			case m.Error != "":
				return "", fmt.Errorf("%s: %s", m.from.name, m.Error)
			case m.Ready != "":
				return m.Ready, nil
			}
		}
	}
}

// Stop kills them all, and waits for that.
func (h Helpers) Stop() { h.l.stop() }
