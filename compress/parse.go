package compress

import (
	"strconv"
	"strings"

	"github.com/braid-ml/braid/internal/protocol"
)

// formats are the codecs that write every value.
var formats = map[string]Codec{
	"none": nil, "fp16": FP16{}, "bf16": BF16{}, "int8": Int8{}, "int4": Int4{},
	"one-bit": OneBit{}, "onebit": OneBit{}, "1bit": OneBit{},
}

// Parse reads none (a nil Codec), fp16, bf16, int8, int4, one-bit, top-k or random-k, in any case.
// The last two may be followed by a share, by how to write the chosen values, or by both:
// "top-k:0.05", "random-k+fp16", "top-k:0.25+int8". Its errors wrap communicator.ErrInvalid.
func Parse(text string) (Codec, error) {
	refuse := func(why string) (Codec, error) {
		return nil, protocol.Errorf(protocol.ErrInvalid, "codec %q: %s", text, why)
	}
	head, thenText, hasThen := strings.Cut(strings.ToLower(text), "+")
	name, shareText, hasShare := strings.Cut(head, ":")
	name = strings.TrimSpace(name)
	if format, ok := formats[name]; ok {
		if hasShare || hasThen {
			return refuse("only top-k and random-k take a share or a second codec, as in top-k:0.25+int8")
		}
		return format, nil
	}
	top := name == "top-k" || name == "topk"
	if !top && name != "random-k" && name != "randomk" {
		return refuse("want none, fp16, bf16, int8, int4, one-bit, top-k or random-k")
	}
	share, err := strconv.ParseFloat(strings.TrimSpace(shareText), 64)
	if valid := err == nil && share > 0 && share <= 1; hasShare && !valid {
		return refuse("the share must be above 0 and at most 1, as in " + name + ":0.05")
	}
	then, ok := formats[strings.TrimSpace(thenText)]
	if hasThen && !ok {
		return refuse("want fp16, bf16, int8, int4 or one-bit after the +")
	}
	if top {
		return TopK{Share: share, Then: then}, nil
	}
	return RandomK{Share: share, Then: then}, nil
}
