package cli

import (
	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/internal/models"
	"github.com/braid-ml/braid/internal/models/ctr"
)

func ctrCommand() *cobra.Command {
	var cfg ctr.Config
	cmd := &cobra.Command{
		Use:   "ctr DATA... --out DIR",
		Short: "Learn to predict clicks, or any label with two values",
		Long: `Learn to predict clicks, or any label with two values.

DATA is LIBSVM, CSV, TSV or Parquet files of any size, or folders or patterns of them. Text may be
compressed by gzip, zstd or bzip2. Columns of text are categories, and numbers need no scaling; "braid
inspect" shows how DATA is read. Give every trainer the same DATA: each takes its share.`,
		Example: `  # Four trainers and two shards on this machine
  braid train ctr train.csv --label clicked --test test.csv --trainers 4 --shards 2 --out model

  # A factorization machine over columns of ids
  braid train ctr clicks.tsv.gz --model fm --categorical all --out model`,
	}
	flags := cmd.Flags()
	flags.StringVar(&cfg.Test, "test", "", "`FILE`, folder or pattern on which to report AUC and log loss")
	flags.StringVar(&cfg.Model, "model", "lr", "lr (logistic regression), or fm (a factorization machine, which also learns pairs of features)")
	flags.IntVar(&cfg.Dim, "dim", 8, "factors of each feature, with --model fm")
	flags.Float64Var(&cfg.Rate, "rate", 0, "learning rate (default 1.5/√F, for F features in an example)")
	l2 := flags.Float64("l2", 0, "penalty on the squared weights; liblinear's 1/C (default F/6.25, at least 1)")
	flags.Float64Var(&cfg.BatchScale, "batch-scale", 1, "multiplies the size of batches: larger ones are faster, until the weights swing")
	addSourceFlags(cmd, &cfg.Source)
	addColumnFlags(cmd, &cfg.Options)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if err := refuseEmpty(cmd, "test", "label", "positive"); err != nil {
			return err
		}
		switch {
		case flags.Changed("dim") && cfg.Model == "lr":
			return invalid("--dim is the size of a factorization machine; add --model fm")
		case flags.Changed("rate") && cfg.Rate == 0:
			return invalid("--rate must be a positive number such as 0.1, got 0")
		case cfg.BatchScale == 0:
			return invalid("--batch-scale must be a positive number such as 4, got 0")
		case flags.Changed("l2"):
			cfg.L2 = l2
		}
		return nil
	}
	return trainCommand(cmd, 3, func(data []string) models.Model {
		cfg.Paths = data
		return ctr.New(cfg)
	})
}
