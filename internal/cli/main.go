package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/internal/launch"
)

const exitInterrupted = 130

var errInterrupted = errors.New("interrupted")

// Main runs the command in os.Args and returns the exit status.
// A command's context ends at the first SIGINT or SIGTERM; a second one ends the process.
func Main() int {
	launch.Keep()
	ctx, interrupt := context.WithCancel(context.Background())
	defer interrupt()
	child := launch.Self(interrupt)
	if child == nil {
		watchSignals(interrupt)
	}
	err := rootCommand().ExecuteContext(context.WithValue(ctx, childKey{}, child))
	switch {
	case err == nil:
		return 0
	case child != nil:
		child.Fail(err)
		return 1
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		err = errInterrupted
	}
	fmt.Fprintln(os.Stderr, "braid:", err)
	if failure, ok := errors.AsType[*launch.Failure](err); ok {
		return failure.Status
	}
	if errors.Is(err, errInterrupted) || errors.Is(err, launch.ErrInterrupted) {
		return exitInterrupted
	}
	return 1 // even after a signal: a drain or a save that failed must not pass for an ordinary stop
}

func rootCommand() *cobra.Command {
	root := group(&cobra.Command{
		Use:   "braid",
		Short: "Train models on many processes, through parameter shards",
		Example: `  # Word vectors from Go's own source, with two trainers and a shard
  braid train word2vec "$(go env GOROOT)/src/net" --trainers 2 --shards 1 --out vectors`,
		Version:           version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}, runCommand(), shardCommand(), statusCommand(), benchCommand(), inspectCommand(), predictCommand(), exportCommand(), group(&cobra.Command{
		Use:   "train",
		Short: "Train a built-in model, on this machine or as one trainer of a cluster",
		Example: `  braid train word2vec books/ --trainers 2 --shards 1 --out vectors
  braid train ctr train.csv --test test.csv --label clicked --out model`,
	}, word2vecCommand(), ctrCommand()),
		checkpointCommand(), drainCommand(), dropCommand(), completionCommand(), versionCommand())
	root.SetVersionTemplate("{{.Version}}\n")
	completeFlags(root)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %q", err, cmd.CommandPath()+" --help")
	})
	return root
}

// group makes cmd a list of commands. Left to itself, cobra answers an unknown one with success.
func group(cmd *cobra.Command, commands ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(commands...)
	cmd.Args = cobra.ArbitraryArgs
	cmd.FParseErrWhitelist.UnknownFlags = true // they belong to the command that was meant
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var names []string
		for _, c := range commands {
			names = append(names, c.Name())
		}
		if len(args) > 0 {
			return invalid("unknown command %q; %q takes one of %v", args[0], cmd.CommandPath(), names)
		}
		cmd.SetOut(cmd.ErrOrStderr())
		_ = cmd.Help()
		return invalid("%q needs one of %v", cmd.CommandPath(), names)
	}
	return cmd
}

func watchSignals(interrupt func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		<-signals
		interrupt()
		// Some supervisors signal a process and then its group, which is still one request.
		for first := time.Now(); time.Since(first) < 100*time.Millisecond; {
			<-signals
		}
		fmt.Fprintln(os.Stderr, "braid: aborted")
		os.Exit(exitInterrupted)
	}()
}

type childKey struct{}

// launched returns this process's link to its launcher, or nil if it has none.
func launched(ctx context.Context) *launch.Child {
	child, _ := ctx.Value(childKey{}).(*launch.Child)
	return child
}
