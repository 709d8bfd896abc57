package cli

import (
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/internal/protocol"
)

// networkFlags say how a shard or a trainer reaches its cluster.
type networkFlags struct {
	join, bind, advertise string
	insecure              bool
	timeout               time.Duration
}

func (f *networkFlags) add(cmd *cobra.Command, defaultBind string) {
	flags := cmd.Flags()
	flags.StringVar(&f.join, "join", "", "comma-separated `SEEDS`, each the HOST:PORT of a member of the cluster (default $BRAID_SEEDS)")
	flags.StringVar(&f.bind, "bind", defaultBind, "`HOST:PORT` to listen on, TCP and UDP; with port 0 the system chooses")
	flags.StringVar(&f.advertise, "advertise", "", "`HOST:PORT` at which others reach this process, if not the bound one")
	flags.BoolVar(&f.insecure, "insecure", false, "allow addresses beyond loopback, where anyone who reaches the port can read and change the model")
	flags.DurationVar(&f.timeout, "timeout", time.Minute, "how long to wait for a seed or a shard that does not answer")
}

// seeds checks the flags, and returns the addresses of --join or else of BRAID_SEEDS.
func (f *networkFlags) seeds(cmd *cobra.Command) ([]string, error) {
	if f.timeout <= 0 {
		return nil, invalid("--timeout must be above 0, got %v", f.timeout)
	}
	list, given := f.join, cmd.Flags().Changed("join")
	if !given {
		list = os.Getenv("BRAID_SEEDS")
	}
	seeds := strings.Fields(strings.ReplaceAll(list, ",", " "))
	if given && len(seeds) == 0 {
		return nil, invalid("--join is empty; give the HOST:PORT of a shard")
	}
	return seeds, nil
}

func invalid(format string, args ...any) error {
	return protocol.Errorf(protocol.ErrInvalid, format, args...)
}
