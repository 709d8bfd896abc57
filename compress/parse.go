package compress

import (
	"strconv"
	"strings"

	"github.com/braid-ml/braid/internal/protocol"
)

// formats are the codecs that write every value, and have no settings.
var formats = map[string]Codec{
	"none": nil, "fp16": FP16{}, "bf16": BF16{}, "int8": Int8{}, "int4": Int4{},
	"one-bit": OneBit{}, "onebit": OneBit{}, "1bit": OneBit{},
}

// Parse reads none (a nil Codec), fp16, bf16, int8, int4, one-bit, dithering, natural-dithering, top-k or
// random-k, in any case. Dithering may be followed by its bits: "dithering:3". The last two may be followed
// by a share, by how to write the chosen values, or by both: "top-k:0.05", "random-k+fp16", "top-k:0.25+int8".
// Its errors wrap communicator.ErrInvalid.
func Parse(text string) (Codec, error) {
	codec, why := parse(strings.ToLower(text))
	if why != "" {
		return nil, protocol.Errorf(protocol.ErrInvalid, "codec %q: %s", text, why)
	}
	return codec, nil
}

const onlyPicks = "only top-k and random-k take a share or a second codec, as in top-k:0.25+int8"

// parse returns a codec, or why the text is none.
func parse(text string) (codec Codec, why string) {
	head, thenText, hasThen := strings.Cut(text, "+")
	name, shareText, hasShare := cut(head)
	top := name == "top-k" || name == "topk"
	if !top && name != "random-k" && name != "randomk" {
		codec, why = parseFormat(head, "want none, fp16, bf16, int8, int4, one-bit, dithering, natural-dithering, top-k or random-k")
		if why == "" && hasThen {
			return nil, onlyPicks
		}
		return codec, why
	}
	share, err := strconv.ParseFloat(shareText, 64)
	if valid := err == nil && share > 0 && share <= 1; hasShare && !valid {
		return nil, "the share must be above 0 and at most 1, as in " + name + ":0.05"
	}
	var then Codec
	if hasThen {
		if then, why = parseFormat(thenText, "want fp16, bf16, int8, int4, one-bit or dithering after the +"); why != "" {
			return nil, why
		}
	}
	if top {
		return TopK{Share: share, Then: then}, ""
	}
	return RandomK{Share: share, Then: then}, ""
}

// parseFormat is parse for the codecs that write every value.
func parseFormat(text, unknown string) (codec Codec, why string) {
	name, bitsText, hasBits := cut(text)
	if natural := name == "natural-dithering"; natural || name == "dithering" {
		bits, err := strconv.Atoi(bitsText)
		if valid := err == nil && bits >= 3 && bits <= 8; hasBits && !valid {
			return nil, "the bits must be from 3 to 8, as in " + name + ":4"
		}
		return Dithering{Bits: bits, Natural: natural}, ""
	}
	codec, ok := formats[name]
	switch {
	case !ok:
		return nil, unknown
	case hasBits:
		return nil, onlyPicks
	}
	return codec, ""
}

func cut(text string) (name, number string, hasNumber bool) {
	name, number, hasNumber = strings.Cut(text, ":")
	return strings.TrimSpace(name), strings.TrimSpace(number), hasNumber
}
