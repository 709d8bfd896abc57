package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// release is set by the linker, in tools/release, the wheel and the Dockerfile.
var release string

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "version",
		Short:             "Print the version",
		Example:           "  braid version",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), version())
			return err
		},
	}
}

// version falls back on what Go has recorded of the module, which in a checkout names the commit.
func version() string {
	var module string
	if info, ok := debug.ReadBuildInfo(); ok {
		module = strings.Trim(strings.TrimPrefix(info.Main.Version, "v"), "()")
	}
	return fmt.Sprintf("braid %s (%s, %s/%s)", cmp.Or(release, module, "devel"), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
