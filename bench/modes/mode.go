package main

import (
	"cmp"
	"flag"
	"fmt"
	"io"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/optim"
)

// parseMode reads the flags of the benchmark's own trainers.
func parseMode(args []string) (config communicator.Config, pushPull bool, err error) {
	f := flag.NewFlagSet("", flag.ContinueOnError)
	f.SetOutput(io.Discard)
	var (
		name      = f.String("mode", "async", "")
		steps     = f.Int("geo-steps", 0, "")
		staleness = f.Int("staleness", 4, "")
		quorum    = f.Int("quorum", 0, "")
		grace     = f.Duration("grace", 0, "")
		fragments = f.Int("fragments", 0, "")
		rate      = f.Float64("outer-rate", 0, "")
		momentum  = f.Float64("outer-momentum", -1, "")
		rule      geo.Rule
	)
	f.BoolVar(&pushPull, "push-pull", false, "")
	f.IntVar(&config.MaxMerge, "max-merge", 0, "")
	f.Func("combine", "", func(text string) (err error) {
		rule, err = geo.ParseRule(text)
		return err
	})
	c := &config.Compression
	for name, codec := range map[string]*compress.Codec{"compress": &c.Push, "compress-pulls": &c.Pull, "compress-flush": &c.Flush} {
		f.Func(name, "", func(text string) (err error) {
			*codec, err = compress.Parse(text)
			return err
		})
	}
	if err := f.Parse(args); err != nil {
		return config, false, err
	} else if f.NArg() > 0 {
		return config, false, fmt.Errorf("%q is not a flag", f.Arg(0))
	}
	var outer optim.Rule
	switch {
	case *momentum == 0:
		outer = optim.SGD{Rate: cmp.Or(*rate, 0.7)}
	case *momentum > 0 || *rate != 0:
		outer = optim.Momentum{Rate: cmp.Or(*rate, 0.7), Momentum: max(*momentum, 0), Nesterov: true}
	}
	config.Mode = map[string]communicator.Mode{
		"async":      communicator.Async{},
		"bounded":    communicator.Bounded{Staleness: *staleness},
		"half-async": communicator.HalfAsync{Quorum: *quorum, Grace: *grace},
		"sync":       communicator.Sync{},
		"geo":        communicator.Geo{Steps: *steps, Combine: rule},
		"diloco":     communicator.DiLoCo{Steps: *steps, Fragments: *fragments, Quorum: *quorum, Grace: *grace, Outer: outer},
	}[*name]
	if config.Mode == nil {
		return config, false, fmt.Errorf("--mode %q: want async, bounded, half-async, sync, geo or diloco", *name)
	}
	return config, pushPull, nil
}
