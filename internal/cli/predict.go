package cli

import (
	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/internal/dataset"
	"github.com/braid-ml/braid/internal/models/ctr"
)

func predictCommand() *cobra.Command {
	var source dataset.Source
	cmd := &cobra.Command{
		Use:   "predict DIR DATA...",
		Short: "Print a click model's probability for each example",
		Long: `Print the probability that each example is positive, one a line, in the order of DATA.

DIR is the --out of "braid train ctr"; no cluster is needed. DATA may lack the label. If it has a
header, its columns may come in any order. It is files, folders, patterns, or - for standard input.`,
		Example: "  braid predict model new.csv > probabilities.txt",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 {
				return invalid("name the model's folder and then the data, as in %q", "braid predict model new.csv")
			}
			source.Paths = args[1:]
			return ctr.Predict(cmd.Context(), args[0], source, cmd.OutOrStdout())
		},
	}
	addSourceFlags(cmd, &source)
	return cmd
}
