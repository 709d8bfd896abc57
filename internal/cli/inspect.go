package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/internal/dataset"
)

func inspectCommand() *cobra.Command {
	var source dataset.Source
	var options dataset.Options
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "inspect PATH...",
		Short: "Describe a model, a checkpoint or data",
		Long: `Describe a model, a checkpoint or data.

A model or a checkpoint is verified, and its variables are listed. Data is read whole, as "braid train
ctr" would read it with the same flags. It may be files, folders, patterns, or - for standard input.`,
		Example: `  braid inspect train.csv --label clicked
  braid inspect model --json`,
	}
	addSourceFlags(cmd, &source)
	addColumnFlags(cmd, &options)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if len(paths) == 0 {
			return invalid("name a model, a checkpoint or data, as in %q", "braid inspect train.csv")
		}
		if err := refuseEmpty(cmd, "label", "positive"); err != nil {
			return err
		}
		source.Paths = paths
		found, err := inspect(cmd, source, options)
		if err != nil {
			return err
		}
		if asJSON {
			out := json.NewEncoder(cmd.OutOrStdout())
			out.SetEscapeHTML(false)
			return out.Encode(found)
		}
		out := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
		found.print(out)
		return out.Flush()
	}
	return cmd
}

// inspected is a description that is also its own JSON.
type inspected interface{ print(w io.Writer) }

func inspect(cmd *cobra.Command, source dataset.Source, options dataset.Options) (inspected, error) {
	for _, path := range source.Paths {
		saved, err := checkpointAt(path)
		switch {
		case err != nil:
			return nil, err
		case saved == "":
			continue
		case len(source.Paths) > 1:
			return nil, invalid("%s is a model or a checkpoint; inspect it alone", path)
		}
		for _, name := range []string{"label", "positive", "categorical", "encoding", "decimal"} {
			if cmd.Flags().Changed(name) {
				return nil, invalid("--%s is for data, and %s is a model or a checkpoint; leave it out", name, path)
			}
		}
		return inspectSaved(cmd.Context(), saved)
	}
	d, err := dataset.Inspect(cmd.Context(), source, options)
	return inspectedData{"data", d}, err
}

type inspectedData struct {
	Kind string `json:"kind"`
	*dataset.Description
}

func (d inspectedData) print(w io.Writer) {
	const listed = 10
	for _, f := range d.Files[:min(len(d.Files), listed)] {
		fmt.Fprintf(w, "%s: %s\n", printable(f.Path), describeFile(f))
	}
	if len(d.Files) > listed {
		fmt.Fprintf(w, "and %d more files\n", len(d.Files)-listed)
	}
	fmt.Fprintf(w, "\nExamples\t%d\n", d.Examples)
	for _, class := range []struct {
		name, label string
		count       int64
	}{{"Positive", d.Positive, d.Positives}, {"Negative", d.Negative, d.Examples - d.Positives}} {
		if fmt.Fprintf(w, "%s\t%d", class.name, class.count); class.count > 0 {
			fmt.Fprintf(w, " (%.3g%%), with the label %q", 100*float64(class.count)/float64(d.Examples), class.label)
		}
		fmt.Fprintln(w)
	}
	if p := d.Pairs; p != nil && p.Count > 0 {
		fmt.Fprintf(w, "Features\t%.1f in an example, with ids from %d to %d\n", float64(p.Count)/float64(d.Examples), p.MinID, p.MaxID)
	}
	fmt.Fprintf(w, "Digest\t%s\n", d.Digest)
	if len(d.Columns) > 0 {
		fmt.Fprintln(w, "\nCOLUMN\tKIND\tMISSING\tVALUES")
	}
	for _, c := range d.Columns {
		values := "none"
		if c.Min != nil {
			values = fmt.Sprintf("%.15g to %.15g", *c.Min, *c.Max)
		} else if c.First != "" {
			values = fmt.Sprintf("such as %q", c.First)
		}
		fmt.Fprintf(w, "%s\t%s\t%d\t%s\n", printable(c.Name), c.Kind, c.Missing, values)
	}
	for _, hint := range d.Hints {
		fmt.Fprintln(w, "\nNote:", printable(hint))
	}
}

func describeFile(f dataset.FileDescription) string {
	facts := []string{map[string]string{"libsvm": "LIBSVM", "parquet": "Parquet", "csv": "a table"}[f.Format]}
	if f.Separator != "" {
		facts[0] += " separated by " + map[string]string{",": "commas", ";": "semicolons", "\t": "tabs", "|": "|", " ": "spaces"}[f.Separator]
		facts = append(facts, map[bool]string{true: "with a header", false: "with no header"}[f.Header])
	}
	if f.Compression != "" {
		facts = append(facts, "compressed by "+f.Compression)
	}
	text := fmt.Sprintf("%s; %d examples", strings.Join(facts, ", "), f.Examples)
	if f.FirstLine > 0 {
		text += fmt.Sprintf(" from line %d on", f.FirstLine)
	}
	return text
}

// printable quotes a user's text if it could move a terminal's cursor.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) || r == unicode.ReplacementChar }) {
		return strconv.Quote(text)
	}
	return text
}
