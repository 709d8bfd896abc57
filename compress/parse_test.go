package compress_test

import (
	"errors"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/internal/protocol"
	_ "github.com/braid-ml/braid/internal/seeded"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]compress.Codec{
		"none":                 nil,
		"FP16":                 compress.FP16{},
		" bf16\r\n":            compress.BF16{},
		"int8":                 compress.Int8{},
		"one-bit":              compress.OneBit{},
		"OneBit":               compress.OneBit{},
		"1bit":                 compress.OneBit{},
		"dithering":            compress.Dithering{},
		"Natural-Dithering: 3": compress.Dithering{Bits: 3, Natural: true},
		"top-k+dithering:8":    compress.TopK{Then: compress.Dithering{Bits: 8}},
		"top-k":                compress.TopK{},
		"topk:.05":             compress.TopK{Share: 0.05},
		"top-k:1+none":         compress.TopK{Share: 1},
		"Top-K: 0.25 + INT8":   compress.TopK{Share: 0.25, Then: compress.Int8{}},
		"random-k:1e-3":        compress.RandomK{Share: 0.001},
		"randomk+1bit":         compress.RandomK{Then: compress.OneBit{}},
	} {
		if got, err := compress.Parse(text); err != nil || got != want {
			t.Errorf("%q: got %#v and error %v, want %#v", text, got, err, want)
		}
	}
}

func TestParseNamesTheRemedy(t *testing.T) {
	for remedy, texts := range map[string][]string{
		"want none, fp16, bf16, int8, int4, one-bit, dithering, natural-dithering, top-k or random-k": {"", "gzip", "top-k=0.1", "+int8"},
		"above 0 and at most 1, as in top-k:0.05":                                                     {"top-k:", "top-k:0", "top-k:5", "top-k:5%", "top-k:-1", "top-k:nan", "top-k:0,5"},
		"want fp16, bf16, int8, int4, one-bit or dithering after the +":                               {"top-k+", "top-k+random-k", "top-k+int8+fp16"},
		"as in top-k:0.25+int8":          {"int8:0.5", "int8+top-k", "top-k+int8:0.5", "dithering+int8"},
		"from 3 to 8, as in dithering:4": {"dithering:", "dithering:2", "dithering:9", "top-k+dithering:0.5"},
	} {
		for _, text := range texts {
			_, err := compress.Parse(text)
			if !errors.Is(err, protocol.ErrInvalid) || !strings.Contains(err.Error(), remedy) || !strings.Contains(err.Error(), text) {
				t.Errorf("%q: got %v, want %q", text, err, remedy)
			}
		}
	}
}

func TestParseReadsWhatStringWrites(t *testing.T) {
	formats := []compress.Codec{nil, compress.FP16{}, compress.BF16{}, compress.Int8{}, compress.Int4{}, compress.OneBit{},
		compress.Dithering{}, compress.Dithering{Bits: 3, Natural: true}}
	rapid.Check(t, func(t *rapid.T) {
		share, then := rapid.Float64Range(0, 1).Draw(t, "share"), rapid.SampledFrom(formats).Draw(t, "then")
		for _, want := range append(formats[1:], compress.TopK{Share: share, Then: then}, compress.RandomK{Share: share, Then: then}) {
			if got, err := compress.Parse(want.String()); err != nil || got != want {
				t.Fatalf("%q: got %#v and error %v", want, got, err)
			}
		}
	})
}
