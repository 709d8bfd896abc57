package race

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"
)

// ErrSkip marks a part that lacks a data set or a peer. The report says so, and the other parts run.
var ErrSkip = errors.New("skipped")

// Part is a piece of the benchmark that -only can name.
type Part struct {
	Name  string
	Needs Needs
	Run   func(context.Context, *Bench) error
}

// Role is the benchmark's own program, running as a server or a rank of some part.
type Role func(ctx context.Context, args []string) error

// Bench is one run. Its working directory is the top of the checkout.
type Bench struct {
	Report
	Installed
	Rounds int           // how often each contender takes its turn
	Turn   time.Duration // how long one lasts, where calls are short
	Temp   string        // a folder that is removed at the end
}

// Self returns the command that runs this program in a role.
func Self(ctx context.Context, role string, args ...string) *exec.Cmd {
	self, err := os.Executable()
	cmd := exec.CommandContext(ctx, self, append([]string{"-role", role, "--"}, args...)...)
	cmd.Stderr, cmd.Err = os.Stderr, errors.Join(cmd.Err, err)
	return cmd
}

// Contender takes one turn, and returns what it measured.
type Contender struct {
	Name string
	Turn func() (float64, error)
}

// Calls is a contender that repeats a call for a turn, after one that warms the caches. It measures the seconds of one.
func (b *Bench) Calls(name string, call func() error) Contender {
	return Contender{name, func() (float64, error) {
		err := call()
		n, began := 0, time.Now()
		for ; err == nil && (n < 2 || time.Since(began) < b.Turn); n++ {
			err = call()
		}
		return time.Since(began).Seconds() / float64(n), err
	}}
}

// Alternate lets the contenders take turns, so that a slow spell of the machine hits them all.
func Alternate(rounds int, contenders ...Contender) ([]Figure, error) {
	figures := make([]Figure, len(contenders))
	for range rounds {
		for i, c := range contenders {
			sample, err := c.Turn()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.Name, err)
			}
			figures[i] = Of(c.Name, append(figures[i].Samples, sample)...)
		}
	}
	return figures, nil
}
