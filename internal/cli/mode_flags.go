package cli

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/internal/codec"
	"github.com/braid-ml/braid/optim"
)

const (
	maxOuterRate = 10
	maxMomentum  = 0.9999999 // the most that optim takes
	maxCacheMB   = 1 << 30

	// The defaults of communicator.DiLoCo.
	librarySteps, libraryRate, libraryMomentum = 100, 0.7, 0.9
)

var modeNames = []string{"async", "geo", "bounded", "half-async", "sync", "diloco"}

// modesUsing lists the modes in which each flag has an effect.
var modesUsing = map[string][]string{
	"geo-steps":      {"geo", "diloco"},
	"cache-mb":       {"geo", "diloco"},
	"combine":        {"geo"},
	"staleness":      {"bounded"},
	"quorum":         {"half-async", "diloco"},
	"grace":          {"half-async", "diloco"},
	"outer-rate":     {"diloco"},
	"outer-momentum": {"diloco"},
	"fragments":      {"diloco"},
}

// modeFlags say when trainers exchange updates, and in what form.
type modeFlags struct {
	modeName, combine                   string
	steps, fragments, staleness, quorum int
	grace                               time.Duration
	outerRate, outerMomentum            float64
	pushCodec, pullCodec                string
	cacheMB                             int64

	// What resolve derives.
	mode        communicator.Mode
	compression *communicator.Compression // nil lets the model choose
	agreed      string                    // the flags that all parts of a job must share
}

func (f *modeFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.modeName, "mode", "async", "how trainers share updates: "+strings.Join(modeNames, ", "))
	flags.IntVar(&f.steps, "geo-steps", 0, "geo, diloco: `N` local steps between exchanges (default chosen from the size of the data)")
	flags.StringVar(&f.combine, "combine", "overlap", "geo: `RULE` that merges the trainers' progress: overlap, blend, paddle or sum")
	flags.Int64Var(&f.cacheMB, "cache-mb", 256, "geo, diloco: `MiB` of each table's rows that a trainer keeps")
	flags.IntVar(&f.staleness, "staleness", 4, "bounded: `S` steps that a trainer may be ahead of the slowest")
	flags.IntVar(&f.quorum, "quorum", 0, "half-async, diloco: `K` trainers close a round (default three quarters of them, and all under diloco)")
	flags.DurationVar(&f.grace, "grace", 0, "half-async, diloco: how long a round that has its quorum waits for the others")
	flags.Float64Var(&f.outerRate, "outer-rate", 0, "diloco: `RATE` of the outer optimizer (default the model's choice, or 0.7 with --outer-momentum)")
	flags.Float64Var(&f.outerMomentum, "outer-momentum", 0, "diloco: its Nesterov `MOMENTUM`; 0 is none (default the model's choice, or 0.9 with --outer-rate)")
	flags.IntVar(&f.fragments, "fragments", 0, "diloco: `N` pieces of the model, exchanged in turn (default 4)")
	flags.StringVar(&f.pushCodec, "compress", "none", "`CODEC` of pushes: none, fp16, bf16, int8, int4, one-bit, dithering, top-k or random-k; also as natural-dithering:3 or top-k:0.25+int8")
	flags.StringVar(&f.pullCodec, "compress-pulls", "none", "`CODEC` of pulls: none, fp16, bf16 or int8")
	// What is left out is the model's to choose.
	flags.Lookup("compress").DefValue, flags.Lookup("compress-pulls").DefValue = "", ""
}

// resolve refuses values that make no sense, alone or together, and derives the library's settings.
func (f *modeFlags) resolve(cmd *cobra.Command) error {
	flags := cmd.Flags()
	rule, err := geo.ParseRule(f.combine)
	switch {
	case rule == geo.Leap:
		return invalid("--combine leap is for dense variables, and the model is made of tables; the valid values are: overlap, blend, paddle, sum")
	case err != nil:
		return invalid("unknown --combine %q; the valid values are: overlap, blend, paddle, sum", f.combine)
	case rule == geo.Paddle && flags.Changed("outer-momentum"):
		return invalid("--combine paddle cannot go with --outer-momentum: Paddle's rule resends what it held back, so momentum would count it twice; " +
			"use --mode geo --combine paddle, or --mode diloco --outer-momentum")
	case !slices.Contains(modeNames, f.modeName):
		return invalid("unknown --mode %q; the valid values are: %s", f.modeName, strings.Join(modeNames, ", "))
	}
	if err := f.checkRanges(flags.Changed); err != nil {
		return err
	}
	f.agreed = "--mode " + f.modeName
	for _, name := range slices.Sorted(maps.Keys(modesUsing)) {
		flag, modes := flags.Lookup(name), modesUsing[name]
		if flag.Changed && !slices.Contains(modes, f.modeName) {
			return invalid("--%s has no effect under --mode %s; leave it out, or use --mode %s", name, f.modeName, strings.Join(modes, " or "))
		}
		// Momentum 0 is not the same as none given, and each machine may have its own size of cache.
		if value := flag.Value.String(); flag.Changed && (value != flag.DefValue || name == "outer-momentum") && name != "cache-mb" {
			f.agreed += " --" + name + " " + value
		}
	}
	if flags.Changed("compress") || flags.Changed("compress-pulls") {
		if f.compression, err = f.parseCodecs(rule); err != nil {
			return err
		}
	}
	if !flags.Changed("combine") {
		rule = geo.Default
	}
	f.mode = f.newMode(rule, flags.Changed)
	return nil
}

func (f *modeFlags) checkRanges(given func(string) bool) error {
	switch {
	case given("geo-steps") && f.steps < 1:
		return invalid("--geo-steps must be at least 1, got %d; leave it out to have it chosen from the size of the data", f.steps)
	case given("fragments") && f.fragments < 1:
		return invalid("--fragments must be at least 1, got %d", f.fragments)
	case given("geo-steps") && f.fragments > f.steps:
		return invalid("--fragments %d is more than --geo-steps %d, and at most one fragment leaves in a step; lower the one or raise the other", f.fragments, f.steps)
	case !given("geo-steps") && f.fragments > librarySteps:
		return invalid("--fragments %d needs as many steps between exchanges; lower it, or add --geo-steps %[1]d or more", f.fragments)
	case given("quorum") && f.quorum < 1:
		return invalid("--quorum must be at least 1, got %d", f.quorum)
	case f.staleness < 0:
		return invalid("--staleness must be 0 (in step with the slowest) or more, got %d", f.staleness)
	case f.grace < 0:
		return invalid("--grace must be 0 or more, such as 50ms, got %v", f.grace)
	case given("outer-rate") && !(f.outerRate > 0 && f.outerRate <= maxOuterRate):
		return invalid("--outer-rate must be above 0 and at most %d, such as 0.7, got %v", maxOuterRate, f.outerRate)
	case !(f.outerMomentum >= 0 && f.outerMomentum <= maxMomentum):
		return invalid("--outer-momentum must be from 0 (none) to %v, such as 0.9, got %v", maxMomentum, f.outerMomentum)
	case f.cacheMB < 1 || f.cacheMB > maxCacheMB:
		return invalid("--cache-mb must be from 1 to %d, got %d", maxCacheMB, f.cacheMB)
	}
	return nil
}

// parseCodecs also refuses what tables cannot do, since the built-in models are made of them.
func (f *modeFlags) parseCodecs(rule geo.Rule) (*communicator.Compression, error) {
	push, err := compress.Parse(f.pushCodec)
	if err != nil {
		return nil, invalid("--compress: %w", err)
	}
	if push != nil && rule == geo.Blend {
		return nil, invalid("--combine blend sends whole rows, while --compress works on their changes; leave one out")
	}
	pull, err := compress.Parse(f.pullCodec)
	if err != nil {
		return nil, invalid("unknown --compress-pulls %q; the valid values are: none, fp16, bf16, int8", f.pullCodec)
	}
	if spec, err := codec.Resolve(pull); err != nil || !spec.Fine() {
		return nil, invalid("--compress-pulls cannot be %s: the model is made of tables, whose pulls can only be rounded finely; use fp16, bf16 or int8", f.pullCodec)
	}
	return &communicator.Compression{Push: push, Pull: pull}, nil
}

// newMode leaves at zero what the user left out, for the model or the library to choose.
func (f *modeFlags) newMode(rule geo.Rule, given func(string) bool) communicator.Mode {
	switch f.modeName {
	case "geo":
		return communicator.Geo{Steps: f.steps, Combine: rule}
	case "bounded":
		return communicator.Bounded{Staleness: f.staleness}
	case "half-async":
		return communicator.HalfAsync{Quorum: f.quorum, Grace: f.grace}
	case "sync":
		return communicator.Sync{}
	case "diloco":
		return communicator.DiLoCo{Steps: f.steps, Fragments: f.fragments, Quorum: f.quorum, Grace: f.grace, Outer: f.outer(given)}
	}
	return communicator.Async{}
}

func (f *modeFlags) outer(given func(string) bool) optim.Rule {
	rate := cmp.Or(f.outerRate, libraryRate)
	switch {
	case !given("outer-rate") && !given("outer-momentum"):
		return nil
	case given("outer-momentum") && f.outerMomentum == 0: // optim.Momentum would take it for its default
		return optim.SGD{Rate: rate}
	}
	return optim.Momentum{Rate: rate, Momentum: cmp.Or(f.outerMomentum, libraryMomentum), Nesterov: true}
}

// inRounds reports whether the mode takes a trainer's steps one at a time.
func (f *modeFlags) inRounds() bool {
	return f.modeName == "sync" || f.modeName == "half-async" || f.modeName == "diloco"
}
