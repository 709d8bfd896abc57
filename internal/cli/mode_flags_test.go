package cli

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/optim"
)

func resolveMode(t *testing.T, args string) *modeFlags {
	t.Helper()
	f, cmd := new(modeFlags), new(cobra.Command)
	f.add(cmd)
	if err := cmd.ParseFlags(strings.Fields(args)); err != nil {
		t.Fatal(err)
	}
	if err := f.resolve(cmd); err != nil {
		t.Fatalf("%s: %v", args, err)
	}
	return f
}

func TestFlagsBecomeTheMode(t *testing.T) {
	nesterov := func(rate, momentum float64) communicator.Mode {
		return communicator.DiLoCo{Outer: optim.Momentum{Rate: rate, Momentum: momentum, Nesterov: true}}
	}
	for args, want := range map[string]communicator.Mode{
		"":           communicator.Async{},
		"--mode geo": communicator.Geo{},
		"--mode geo --geo-steps 7 --combine paddle": communicator.Geo{Steps: 7, Combine: geo.Paddle},
		"--mode bounded":                          communicator.Bounded{Staleness: 4},
		"--mode bounded --staleness 0":            communicator.Bounded{},
		"--mode half-async --quorum 3 --grace 1s": communicator.HalfAsync{Quorum: 3, Grace: time.Second},
		"--mode sync":                             communicator.Sync{},
		"--mode diloco":                           communicator.DiLoCo{},
		"--mode diloco --outer-rate 0.5":          nesterov(0.5, 0.9),
		"--mode diloco --outer-momentum 0.5":      nesterov(0.7, 0.5),
		"--mode diloco --outer-momentum 0":        communicator.DiLoCo{Outer: optim.SGD{Rate: 0.7}},
		"--mode diloco --geo-steps 9 --fragments 3 --quorum 2 --grace 1s": communicator.DiLoCo{Steps: 9, Fragments: 3, Quorum: 2, Grace: time.Second},
	} {
		if got := resolveMode(t, args).mode; got != want {
			t.Errorf("%s: got %#v, want %#v", args, got, want)
		}
	}
}

func TestEitherCompressFlagOverridesTheModel(t *testing.T) {
	for args, want := range map[string]*communicator.Compression{
		"":                      nil,
		"--compress none":       {},
		"--compress one-bit":    {Push: compress.OneBit{}},
		"--compress-pulls bf16": {Pull: compress.BF16{}},
	} {
		if got := resolveMode(t, args).compression; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %#v, want %#v", args, got, want)
		}
	}
}

func TestTalliesAddUp(t *testing.T) {
	var sum tally
	sum.add(tally{BytesSent: 1, BytesReceived: 10}) // a part with no data
	sum.add(tally{Ledger: ledger{Accepted: 30}, BytesSent: 2, BytesReceived: 20, Staleness: staleness{Mean: 1, Max: 9}})
	sum.add(tally{Ledger: ledger{Accepted: 10}, BytesSent: 4, BytesReceived: 40, Staleness: staleness{Mean: 5, Max: 6}})
	if want := (tally{Ledger: ledger{Accepted: 40}, BytesSent: 7, BytesReceived: 70, Staleness: staleness{Mean: 2, Max: 9}}); sum != want {
		t.Errorf("got %+v, want %+v", sum, want)
	}
}
