package cli

import (
	"fmt"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/internal/export"
)

func exportCommand() *cobra.Command {
	var format, out string
	cmd := &cobra.Command{
		Use:   "export DIR --format safetensors|npz --out FILE",
		Short: "Write a checkpoint's weights to one file for NumPy or PyTorch",
		Long: `Write the weights of the checkpoint in DIR to one file, and list what it holds.

A dense variable keeps its name and shape. A table becomes NAME.ids (uint64, ascending)
and NAME.rows (float32, one row for each id). Optimizer state is left out.`,
		Example: `  braid export model --format safetensors --out model.safetensors
  braid export model --out model.npz`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return invalid("export takes one checkpoint folder, and got %d; for example: braid export model --out model.npz", len(args))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if out == "" {
				return invalid("export needs --out FILE, such as --out model.safetensors")
			}
			if format == "" {
				format = strings.ToLower(strings.TrimPrefix(filepath.Ext(out), "."))
				if format != "safetensors" && format != "npz" {
					return invalid("the name %q does not tell the format; add --format safetensors or --format npz", out)
				}
			}
			tensors, err := export.Write(cmd.Context(), args[0], format, out)
			if err != nil {
				return err
			}
			list := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			for _, t := range tensors {
				if t.Renamed {
					cmd.PrintErrf("variable %q is exported as %q: its name is taken, or not allowed in %s\n", t.Variable, t.Name, format)
				}
				fmt.Fprintf(list, "%q\t%s\t%v\n", t.Name, t.Type, t.Shape)
			}
			return list.Flush()
		},
	}
	cmd.Flags().StringVar(&format, "format", "", "safetensors or npz (default: the extension of --out)")
	cmd.Flags().StringVar(&out, "out", "", "the `FILE` to write; an existing one is replaced")
	return cmd
}
