package communicator

import (
	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/internal/codec"
	"github.com/braid-ml/braid/internal/merge"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// Compression says how values travel. A nil codec is exact.
type Compression struct {
	// Push writes gradients or local movement. What it leaves out is added to later payloads.
	Push compress.Codec
	// Pull writes what comes back. A dense variable travels as its change, so any codec
	// suits it. A table's rows travel whole, and can only be rounded finely: FP16, BF16 or Int8.
	Pull compress.Codec
	// Flush writes what Flush and Stop find unsent, in place of Push. What it leaves out
	// is lost, so it too can only round.
	Flush compress.Codec
}

func (c Compression) resolve() (specs merge.Compression, err error) {
	for _, field := range []struct {
		name  string
		codec compress.Codec
		spec  *codec.Spec
	}{{"Push", c.Push, &specs.Push}, {"Pull", c.Pull, &specs.Pull}, {"Flush", c.Flush, &specs.Flush}} {
		if *field.spec, err = codec.Resolve(field.codec); err != nil {
			return specs, invalid("Compression.%s: %w", field.name, err)
		}
	}
	if !specs.Flush.Rounds() {
		return specs, invalid("Compression.Flush is %v, which would lose most of the last movement; give FP16, BF16, Int8, Int4 or nil", c.Flush)
	}
	return specs, nil
}

// exchange is when and how one variable travels.
type exchange struct {
	pace   *wire.Mode // nil for Async
	codecs merge.Compression
}

// exchangeFor settles a variable's mode and compression, and refuses those that make no sense for it.
func (c *Communicator) exchangeFor(decl *wire.Variable, o options) (x exchange, err error) {
	mode, compression := c.config.Mode, c.config.Compression
	if o.mode != nil {
		mode = o.mode
	}
	if o.compression != nil {
		compression = *o.compression
	}
	if x.pace, err = encodeMode(mode); err != nil {
		return x, err
	}
	if x.codecs, err = compression.resolve(); err != nil {
		return x, err
	}
	if c.config.ReadOnly {
		x = exchange{codecs: merge.Compression{Pull: x.codecs.Pull}}
	}
	table := decl.Table != nil
	switch {
	case o.outside != nil && !protocol.Local(x.pace):
		return x, invalid("Attach needs the mode Geo or DiLoCo, and this is %s, which exchanges gradients; set Config.Mode, or use Dense", protocol.ModeName(x.pace))
	case o.mean && !protocol.Eager(x.pace):
		return x, invalid("WithMean is for pushes that merge while they wait, and under %s none does; leave it out", protocol.ModeName(x.pace))
	case table && !x.codecs.Pull.Fine():
		return x, invalid("Compression.Pull is %v, but a table's rows travel whole, and that would lose too much of each; give FP16, BF16 or Int8", compression.Pull)
	case table && geo.Rule(x.pace.GetCombine()) == geo.Leap:
		return x, invalid("geo.Leap is for dense variables; leave Geo.Combine zero, which gives each kind its own rule")
	case table && geo.Rule(x.pace.GetCombine()) == geo.Blend && (!x.codecs.Push.Exact() || !x.codecs.Flush.Exact()):
		return x, invalid("geo.Blend sends a table's rows and not their movement, so there is nothing for compression to feed back; use geo.Overlap, or exact pushes")
	}
	return x, nil
}
