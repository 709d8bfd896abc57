package cli

import (
	"context"
	"io"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/braid-ml/braid/internal/admin"
	"github.com/braid-ml/braid/internal/wire"
)

// completionWait is how long a key press may wait for a cluster.
const completionWait = 2 * time.Second

func completionCommand() *cobra.Command {
	shells := []string{"bash", "zsh", "fish"}
	return &cobra.Command{
		Use:   "completion bash|zsh|fish",
		Short: "Print a script that has a shell complete commands, flags, jobs and shards",
		Example: `  source <(braid completion bash)    # in ~/.bashrc, with the package bash-completion
  source <(braid completion zsh)     # in ~/.zshrc, after compinit
  braid completion fish | source     # in ~/.config/fish/config.fish`,
		ValidArgs: shells,
		Args:      cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			root, out := cmd.Root(), cmd.OutOrStdout()
			switch append(args, "")[0] {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			}
			return invalid("name the shell, one of %v", shells)
		},
	}
}

// choices are the values of flags, by name, that take one of a few words.
var choices = map[string][]string{
	"mode":           modeNames,
	"combine":        {"overlap", "blend", "paddle", "sum"},
	"compress":       {"none", "fp16", "bf16", "int8", "int4", "one-bit", "dithering", "natural-dithering", "top-k", "random-k"},
	"compress-pulls": {"none", "fp16", "bf16", "int8"},
	"model":          {"lr", "fm"},
	"decimal":        {"point", "comma"},
	"format":         {"safetensors", "npz"},
}

// completeFlags offers paths only for flags whose help asks for one, under cmd and all its commands.
func completeFlags(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		switch placeholder, _ := pflag.UnquoteUsage(flag); placeholder {
		case "FILE", "PATH", "": // the last is a switch's
		case "DIR":
			_ = cmd.MarkFlagDirname(flag.Name) // it fails only for an unknown flag
		default:
			// It fails for a flag that has its own completion, which then stands.
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(choices[flag.Name], cobra.ShellCompDirectiveNoFileComp))
		}
	})
	for _, sub := range cmd.Commands() {
		completeFlags(sub)
	}
}

// needsQuotes matches the names that are not offered. Cobra's script for bash puts what several have
// in common on the line as it is, where it would run, and it cuts a name at a tab or a line end.
var needsQuotes = regexp.MustCompile(`[^\pL\pM\pN._:/@+,=-]`)

func (f *networkFlags) completeJob(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(f.glance(cmd, args).GetJobs(), needsQuotes.MatchString), cobra.ShellCompDirectiveNoFileComp
}

func (f *networkFlags) completeShard(cmd *cobra.Command, args []string, _ string) (addrs []string, _ cobra.ShellCompDirective) {
	for _, m := range f.glance(cmd, args).GetMembers() {
		addrs = append(addrs, m.Shard.GetAddr())
	}
	return addrs, cobra.ShellCompDirectiveNoFileComp
}

// glance returns the cluster's status, or nil if the argument has been given or no cluster answers at once.
func (f *networkFlags) glance(cmd *cobra.Command, args []string) (seen *wire.Status) {
	if len(args) > 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionWait)
	defer cancel()
	cmd.SetContext(ctx)
	cmd.SetErr(io.Discard)
	_ = f.visit(cmd, func(c *admin.Cluster) (err error) {
		seen, err = c.Status(ctx)
		return err
	})
	return seen
}
