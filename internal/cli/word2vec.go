package cli

import (
	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/internal/models"
	"github.com/braid-ml/braid/internal/models/word2vec"
)

func word2vecCommand() *cobra.Command {
	var cfg word2vec.Config
	cmd := &cobra.Command{
		Use:   "word2vec DATA... --out DIR",
		Short: "Learn word vectors from text files or folders",
		Long: `Learn word vectors by skip-gram with negative sampling.

DATA is text files, plain or compressed by gzip, zstd or bzip2, or folders or patterns of them. A word
is a run of letters of any script, in lower case, and learns from the words on its line. The vectors
go to DIR/vectors.txt.`,
		Example: `  # Two trainers and a shard on this machine
  braid train word2vec "$(go env GOROOT)/src/net" --trainers 2 --shards 1 --out vectors

  # The first of four trainers in a cluster
  braid train word2vec books/ --join 127.0.0.1:7946 --job books --part 0/4 --out vectors`,
	}
	flags := cmd.Flags()
	flags.IntVar(&cfg.Dim, "dim", 100, "numbers in a vector")
	flags.IntVar(&cfg.Window, "window", 5, "how many words on each side are a word's context, at most")
	flags.IntVar(&cfg.Negatives, "negatives", 5, "random words to contrast with each true one")
	flags.Float64Var(&cfg.Sample, "sample", 1e-4, "thin out words whose share of the text is above this; 0 keeps all")
	flags.IntVar(&cfg.MinCount, "min-count", 5, "leave out words that occur fewer times")
	flags.Float64Var(&cfg.Rate, "rate", 0.05, "learning rate at the start; it falls linearly to 0")
	addEncodingFlag(cmd, &cfg.Encoding)
	return trainCommand(cmd, 5, func(data []string) models.Model {
		cfg.Data, cfg.Out = data, flags.Lookup("out").Value.String()
		cfg.Checkpoints = flags.Lookup("checkpoint-dir").Value.String()
		return word2vec.New(cfg)
	})
}
