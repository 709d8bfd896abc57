package codec

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/internal/protocol"
)

func TestResolve(t *testing.T) {
	for _, test := range []struct {
		codec         compress.Codec
		want          Spec
		exact, rounds bool
	}{
		{nil, Spec{}, true, true},
		{(*compress.TopK)(nil), Spec{}, true, true},
		{compress.FP16{}, Spec{Format: FP16}, false, true},
		{&compress.BF16{}, Spec{Format: BF16}, false, true},
		{compress.Int8{}, Spec{Format: Int8}, false, true},
		{compress.OneBit{}, Spec{Format: OneBit}, false, false},
		{compress.Dithering{}, Spec{Format: 0x84}, false, false},
		{compress.TopK{Then: &compress.Dithering{Bits: 8, Natural: true}}, Spec{0x98, Top, 0.01}, false, false},
		{compress.TopK{}, Spec{Raw, Top, 0.01}, false, false},
		{&compress.TopK{Share: 1, Then: &compress.Int8{}}, Spec{Int8, Top, 1}, false, false},
		{compress.RandomK{Then: compress.OneBit{}}, Spec{OneBit, Random, 0.01}, false, false},
	} {
		got, err := Resolve(test.codec)
		if err != nil || got != test.want || got.Exact() != test.exact || got.Rounds() != test.rounds {
			t.Errorf("%+v: got %+v, exact %v, rounds %v, error %v", test, got, got.Exact(), got.Rounds(), err)
		}
	}
}

func TestResolveNamesTheFault(t *testing.T) {
	type foreign struct{ compress.Codec }
	circular := &compress.TopK{}
	circular.Then = circular
	for want, codec := range map[string]compress.Codec{
		"compress.TopK: Share is 5; want above 0 and at most 1": compress.TopK{Share: 5},
		"compress.RandomK: Share is -0.1":                       compress.RandomK{Share: -0.1},
		"compress.Dithering: Bits is 2; want 3 to 8":            compress.Dithering{Bits: 2},
		"Bits is 260":  compress.TopK{Then: compress.Dithering{Bits: 260}},
		"Share is NaN": compress.TopK{Share: math.NaN()},
		"Then is a compress.RandomK; want nil, FP16": compress.TopK{Then: compress.RandomK{}},
		"Then is a compress.TopK":                    circular,
		"foreign is not a codec":                     foreign{},
	} {
		if _, err := Resolve(codec); !errors.Is(err, protocol.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCheckRefusesWhatResolveNeverMakes(t *testing.T) {
	for _, s := range []Spec{{Format: OneBit + 1}, {Format: dithered | 2}, {Format: dithered | 9}, {Format: 0xa4}, {Raw, Random + 1, 0.5}, {Share: 0.5}, {Pick: Top}, {Raw, Random, math.Inf(1)}} {
		if err := s.Check(); !errors.Is(err, protocol.ErrInvalid) {
			t.Errorf("%+v: %v", s, err)
		}
	}
}
