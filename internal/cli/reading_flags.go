package cli

import (
	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/internal/dataset"
)

func addEncodingFlag(cmd *cobra.Command, encoding *string) {
	cmd.Flags().StringVar(encoding, "encoding", "", "`NAME` of the files' encoding, such as windows-1252 (default UTF-8, or UTF-16 with a byte order mark)")
}

// addSourceFlags adds the flags that say how files were saved.
func addSourceFlags(cmd *cobra.Command, source *dataset.Source) {
	addEncodingFlag(cmd, &source.Encoding)
	cmd.Flags().StringVar(&source.Decimal, "decimal", "", "`MARK` before the decimals of 1.234 and 1,234: point or comma (default as in the file's other numbers)")
}

// addColumnFlags adds the flags that say what a table's columns mean.
func addColumnFlags(cmd *cobra.Command, o *dataset.Options) {
	flags := cmd.Flags()
	flags.StringVar(&o.Label, "label", "", "`COLUMN` to predict, by name or by position from 1 (default the first)")
	flags.StringVar(&o.Positive, "positive", "", "`VALUE` of the label whose probability is predicted (default 1, true or yes)")
	flags.StringSliceVar(&o.Categorical, "categorical", nil, "`COLUMNS` whose numbers are ids, separated by commas, or all")
}
