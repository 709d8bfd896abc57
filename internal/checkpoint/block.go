package checkpoint

import (
	"fmt"
	"slices"

	"github.com/nlpodyssey/safetensors"

	"github.com/braid-ml/braid/internal/kernel"
)

// Block is a piece of a variable. For a dense variable it holds one block's Values and their
// State. For a table it holds, for each of IDs, a row of Values, State and Meta.
type Block struct {
	IDs           []uint64
	Values, State []float32
	Meta          []uint32
}

// lengths counts the elements of a Block's fields.
type lengths struct{ ids, values, state, meta int }

func (b Block) lengths() lengths {
	return lengths{len(b.IDs), len(b.Values), len(b.State), len(b.Meta)}
}

func (n lengths) String() string {
	return fmt.Sprintf("%d ids, %d values, %d of state and %d of meta", n.ids, n.values, n.state, n.meta)
}

// resized returns a block of the given lengths, in b's memory where that is large enough.
func (b Block) resized(n lengths) Block {
	return Block{resize(b.IDs, n.ids), resize(b.Values, n.values), resize(b.State, n.state), resize(b.Meta, n.meta)}
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// field is one of a block's tensors. Its data is the block's own memory.
type field struct {
	name  string
	dtype safetensors.DType
	data  []byte
}

func (b Block) fields() [4]field {
	return [4]field{
		{"ids", safetensors.U64, kernel.Bytes(b.IDs)},
		{"values", safetensors.F32, kernel.Bytes(b.Values)},
		{"state", safetensors.F32, kernel.Bytes(b.State)},
		{"meta", safetensors.U32, kernel.Bytes(b.Meta)},
	}
}

// bytes returns the size of each field, in the order of Block.fields.
func (n lengths) bytes() [4]int { return [4]int{8 * n.ids, 4 * n.values, 4 * n.state, 4 * n.meta} }
