package partition

import (
	"math"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/rowstore"
)

// Block is rows of a table or, without IDs and Meta, a piece of a dense variable.
// In a payload its fields lie end to end.
type Block = rowstore.Block

// Pack copies a block into a payload.
func Pack(b Block) *link.Buffer { return PackFor(nil, b) }

// PackFor is Pack, in the memory from which it reaches the other end of a connection soonest.
func PackFor(c *link.Conn, b Block) *link.Buffer {
	buffer := c.NewBuffer(8*len(b.IDs) + 4*(len(b.Values)+len(b.State)+len(b.Meta)))
	rest := buffer.B
	for _, field := range [...][]byte{kernel.Bytes(b.IDs), kernel.Bytes(b.Values), kernel.Bytes(b.State), kernel.Bytes(b.Meta)} {
		rest = rest[copy(rest, field):]
	}
	return buffer
}

// Lengths gives the length of each field of a Block.
type Lengths struct{ IDs, Values, State, Meta int }

// Unpack returns the block inside a payload, or false if the payload has another size.
func Unpack(payload []byte, n Lengths) (b Block, ok bool) {
	if len(payload) != 8*n.IDs+4*(n.Values+n.State+n.Meta) {
		return b, false
	}
	b.IDs = take[uint64](&payload, 8*n.IDs)
	b.Values = take[float32](&payload, 4*n.Values)
	b.State = take[float32](&payload, 4*n.State)
	b.Meta = take[uint32](&payload, 4*n.Meta)
	return b, true
}

func take[T float32 | uint32 | uint64](payload *[]byte, bytes int) []T {
	if bytes == 0 {
		return nil
	}
	field := (*payload)[:bytes]
	*payload = (*payload)[bytes:]
	return kernel.View[T](field)
}

// Finite reports whether a result of kernel.MaxAbs came from numbers only.
func Finite(maxAbs float32) bool { return maxAbs <= math.MaxFloat32 }
