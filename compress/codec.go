package compress

import "fmt"

// Codec is one of the codecs of this package. There can be no others, since shards run no user code.
type Codec interface {
	// String returns the text that [Parse] reads.
	String() string
	codec()
}

// FP16 keeps 11 significant bits of each value, in 2 bytes. Values are scaled in groups, so that
// they neither overflow nor vanish for lying outside the range of a half float.
type FP16 struct{}

// BF16 keeps 8 significant bits of each value, in 2 bytes, and the whole range of float32.
type BF16 struct{}

// Int8 rounds each value to one of 255 even steps, in 1 byte. The steps span the largest
// magnitude in a group: 256 values of a dense variable, or a table's row. Narrow rows share a group.
type Int8 struct{}

// Int4 is [Int8] with 15 steps, in half a byte. That is too coarse for a table's pulls.
type Int4 struct{}

// OneBit keeps each value's sign, and the mean magnitude of each group. Groups are those of [Int8].
type OneBit struct{}

// Dithering rounds each value up or down at random, to one of a few levels, so that it is right on average.
// The levels run from zero to the largest magnitude in a group. Groups are those of [Int8].
type Dithering struct {
	Bits    int  // of each value, from 3 to 8: a sign, and 2^(Bits-1) - 1 levels above zero; default 4
	Natural bool // whether each level is twice the one below, in place of even steps
}

// TopK sends the largest values of a dense variable, or the largest rows of a table.
type TopK struct {
	Share float64 // how many of them, at most 1; default 0.01
	Then  Codec   // how they are written: nil (exactly), FP16, BF16, Int8, Int4, OneBit or Dithering
}

// RandomK sends values of a dense variable, or rows of a table, chosen afresh at random each time.
type RandomK struct {
	Share float64 // how many of them, at most 1; default 0.01
	Then  Codec   // how they are written: nil (exactly), FP16, BF16, Int8, Int4, OneBit or Dithering
}

func (FP16) String() string      { return "fp16" }
func (BF16) String() string      { return "bf16" }
func (Int8) String() string      { return "int8" }
func (Int4) String() string      { return "int4" }
func (OneBit) String() string    { return "one-bit" }
func (c TopK) String() string    { return describe("top-k", c.Share, c.Then) }
func (c RandomK) String() string { return describe("random-k", c.Share, c.Then) }

func (c Dithering) String() string {
	text := "dithering"
	if c.Natural {
		text = "natural-" + text
	}
	if c.Bits != 0 {
		text += fmt.Sprint(":", c.Bits)
	}
	return text
}

func describe(text string, share float64, then Codec) string {
	if share != 0 {
		text += fmt.Sprint(":", share)
	}
	if then != nil {
		text += fmt.Sprint("+", then)
	}
	return text
}

func (FP16) codec()      {}
func (BF16) codec()      {}
func (Int8) codec()      {}
func (Int4) codec()      {}
func (OneBit) codec()    {}
func (Dithering) codec() {}
func (TopK) codec()      {}
func (RandomK) codec()   {}
