package collective

import (
	"cmp"
	"slices"

	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/internal/codec"
)

// Option changes one call. All ranks must give the same options, except for the priority.
type Option func(*call)

// WithPriority sends this operation's data ahead of that of a lower priority, even if that is half sent. The default is 0.
func WithPriority(priority int) Option { return func(c *call) { c.Priority = priority } }

// WithVersion makes it a mismatch for ranks to pass different versions under one name, such as gradients of different steps.
func WithVersion(version int64) Option { return func(c *call) { c.Version = version } }

// WithPrescale multiplies each rank's values before they are combined.
func WithPrescale(factor float64) Option { return func(c *call) { c.Rule.Pre = c.scale(factor) } }

// WithPostscale multiplies the result.
func WithPostscale(factor float64) Option { return func(c *call) { c.Rule.Post = c.scale(factor) } }

func (c *call) scale(factor float64) float64 {
	if factor == 0 {
		c.refuse(invalid("a scale of 0 would erase the tensor; use 1 for none"))
	}
	return factor
}

// WithShape gives the tensor's dimensions, which ranks must then agree on. Allgather, Alltoall and
// Reducescatter count and split by the first, and without a shape by single values.
// A grouped operation takes one WithShape for each tensor, in their order.
func WithShape(dims ...int) Option {
	dims = slices.Clone(dims)
	return func(c *call) { c.Shapes = append(c.Shapes, dims) }
}

// WithCompression sends the Sum or Average of float32 in fewer bytes, both ways. The result is then approximate, though
// still the same on all ranks. What a codec leaves out is added to the next call of the same name, so keep
// names from step to step: each name holds up to twice its tensor's size until the group ends.
func WithCompression(with compress.Codec) Option {
	return func(c *call) {
		var err error
		if c.Codec, err = codec.Resolve(with); err != nil {
			c.refuse(err)
		} else if !c.Codec.Exact() {
			c.CodecName = with.String()
		}
	}
}

func (c *call) refuse(err error) { c.err = cmp.Or(c.err, err) }
