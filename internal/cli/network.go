package cli

import (
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/protocol"
)

// networkFlags say how a process reaches its cluster.
type networkFlags struct {
	securityFlags
	join, bind, advertise string
	timeout               time.Duration
}

func (f *networkFlags) add(cmd *cobra.Command, defaultBind string) {
	flags := cmd.Flags()
	flags.StringVar(&f.join, "join", "", "comma-separated `SEEDS`, each the HOST:PORT of a member of the cluster (default $BRAID_SEEDS)")
	flags.StringVar(&f.bind, "bind", defaultBind, "`HOST:PORT` to listen on, TCP and UDP; with port 0 the system chooses")
	flags.StringVar(&f.advertise, "advertise", "", "`HOST:PORT` at which others reach this process, if not the bound one")
	f.securityFlags.add(cmd)
	flags.DurationVar(&f.timeout, "timeout", time.Minute, "how long to wait for a seed or a shard that does not answer")
}

// resolve checks the flags, and returns the addresses of --join or else of BRAID_SEEDS.
func (f *networkFlags) resolve(cmd *cobra.Command) ([]string, error) {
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
	return seeds, f.securityFlags.resolve(cmd)
}

// config returns the settings with which a communicator reaches the seeds.
func (f *networkFlags) config(seeds []string, log *slog.Logger) communicator.Config {
	return communicator.Config{
		Seeds: seeds, Bind: f.bind, Advertise: f.advertise, Timeout: f.timeout, Logger: log,
		Secret: f.secret, Certificates: f.certificates, Insecure: f.insecure,
	}
}

// refuseEmpty refuses flags that were given no text, as by an unset shell variable.
func refuseEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			return invalid("--%s is empty; give it a value, or leave it out", name)
		}
	}
	return nil
}

func invalid(format string, args ...any) error {
	return protocol.Errorf(protocol.ErrInvalid, format, args...)
}
