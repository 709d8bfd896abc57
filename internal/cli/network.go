package cli

import (
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/admin"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/session"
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

// resolveCluster is resolve for a command that is about a running cluster.
func (f *networkFlags) resolveCluster(cmd *cobra.Command) ([]string, error) {
	seeds, err := f.resolve(cmd)
	if err == nil && len(seeds) == 0 {
		err = invalid("name the cluster: add --join, or set BRAID_SEEDS")
	}
	return seeds, err
}

// visit joins the cluster for as long as do runs.
func (f *networkFlags) visit(cmd *cobra.Command, do func(*admin.Cluster) error) error {
	seeds, err := f.resolveCluster(cmd)
	if err != nil {
		return err
	}
	cluster, err := admin.Join(cmd.Context(), f.node(seeds, newLogger(cmd.ErrOrStderr(), slog.LevelInfo)))
	if err != nil {
		return err
	}
	defer cluster.Leave()
	return do(cluster)
}

// node returns the settings with which a bare node reaches the seeds.
func (f *networkFlags) node(seeds []string, log *slog.Logger) session.NodeConfig {
	return session.NodeConfig{
		Network:  membership.Network{Bind: f.bind, Advertise: f.advertise, Seeds: seeds, Insecure: f.insecure},
		Security: f.keys(), Timeout: f.timeout, Log: log,
	}
}

// oneArgument says what the argument is, if there is not just one.
func oneArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return invalid(`name one %s, as "braid status" shows it; see %q`, what, cmd.CommandPath()+" --help")
		}
		return nil
	}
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
