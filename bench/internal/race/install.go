package race

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
)

// Needs is what must be there before a part runs, since it runs without a network.
type Needs struct {
	Debian       []string // packages
	Environments []string // names that tools/environment knows
	Build        bool     // bin/braid and bin/libbraid.so, from the checkout
}

// HasPeers reports whether others' programs will run. Several choose a network interface by themselves.
func (n Needs) HasPeers() bool { return len(n.Debian)+len(n.Environments) > 0 }

// Installed is what came of the parts' needs.
type Installed struct {
	Folders  map[string]string // of environments
	Failures map[string]string // by part
}

// Python returns the interpreter of an environment that the part needs.
func (i Installed) Python(environment string) string { return i.Folders[environment] + "/bin/python" }

// Install meets the parts' needs. A part whose peer cannot be had is noted, and does not stop the others.
func Install(ctx context.Context, parts []Part) Installed {
	i := Installed{map[string]string{}, map[string]string{}}
	for _, p := range parts {
		if err := i.meet(ctx, p.Needs); err != nil {
			i.Failures[p.Name] = err.Error()
		}
	}
	return i
}

func (i Installed) meet(ctx context.Context, n Needs) (err error) {
	if len(n.Debian) > 0 {
		_, err = script(ctx, ".ci/install", n.Debian...)
	}
	if n.Build && err == nil {
		_, err = script(ctx, "tools/build")
	}
	for _, name := range n.Environments {
		if err == nil && i.Folders[name] == "" {
			log.Printf("preparing the environment %q", name)
			i.Folders[name], err = script(ctx, "tools/environment", name)
		}
	}
	return err
}

func script(ctx context.Context, path string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	return strings.TrimSpace(string(out)), nil
}
