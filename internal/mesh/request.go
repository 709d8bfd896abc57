package mesh

import (
	"math"
	"math/bits"
	"strconv"

	"github.com/braid-ml/braid/internal/codec"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/reduce"
)

// MaxTensors keeps the terms of a grouped operation within a frame.
const MaxTensors = 16384

// Kind is what an operation does. Its value is its name in errors.
type Kind string

// The kinds.
const (
	Allreduce      Kind = "Allreduce"
	PushPull       Kind = "PushPull"
	Reducescatter  Kind = "Reducescatter"
	Allgather      Kind = "Allgather"
	Broadcast      Kind = "Broadcast"
	BroadcastBytes Kind = "BroadcastBytes"
	Alltoall       Kind = "Alltoall"
	Barrier        Kind = "Barrier"
	Join           Kind = "Join"
)

// Request is one rank's call of an operation. Its tensors are the mesh's until that ends.
type Request struct {
	Kind Kind
	// Name matches it with the calls of other ranks. Calls of one name match in their order.
	Name    string
	Tensors [][]byte
	// Shapes is empty, or has one for each tensor. A tensor without has rows of one element.
	Shapes [][]int
	// Rule has the type for every kind. Its divisor is left to the mesh.
	Rule            reduce.Rule
	Average, Adasum bool
	Root            int
	// Splits are the rows for each rank; nil is even.
	Splits   []int
	Priority int
	Version  int64
	Codec    codec.Spec
	// CodecName is Codec in words.
	CodecName string
	// Owner is for Abandon.
	Owner any

	attended bool
}

// Attend promises that Op.Wait follows Start at once, which saves waking the background.
func (r *Request) Attend() { r.attended = true }

func invalid(format string, args ...any) error {
	return protocol.Errorf(protocol.ErrInvalid, format, args...)
}

func (r *Request) reduces() bool {
	return r.Kind == Allreduce || r.Kind == PushPull || r.Kind == Reducescatter
}

// check refuses what is wrong whatever the other ranks pass.
func (r *Request) check(size int) error {
	if r.Name != "" {
		if err := protocol.CheckName("tensor", r.Name); err != nil {
			return err
		}
	}
	switch {
	case len(r.Tensors) > MaxTensors:
		return invalid("%d tensors are over the limit of %d; make several groups", len(r.Tensors), MaxTensors)
	case len(r.Shapes) > 0 && len(r.Shapes) != len(r.Tensors):
		return invalid("got %d shapes for %d tensors; give one for each, or none", len(r.Shapes), len(r.Tensors))
	case len(r.Shapes) > 0 && r.Kind == BroadcastBytes:
		return invalid("bytes of any length have no shape; use Broadcast")
	case r.Root < 0 || r.Root >= size:
		return invalid("root %d is not a rank; want 0 to %d", r.Root, size-1)
	case !r.reduces() && (r.Rule.Pre != 0 || r.Rule.Post != 0 || !r.Codec.Exact()):
		return invalid("scales and compression are for operations that reduce")
	}
	for i, shape := range r.Shapes {
		if values := len(r.Tensors[i]) / r.Rule.Type.Size(); elements(shape) != values {
			return invalid("got %d values for the shape %v", values, shape)
		}
	}
	if r.Kind == Alltoall {
		return r.checkSplits(size)
	}
	if r.reduces() {
		return r.checkRule()
	}
	return nil
}

// elements returns -1 for a shape that no tensor can have.
func elements(shape []int) int {
	n, empty := uint64(1), false
	for _, dim := range shape {
		over, product := bits.Mul64(n, uint64(max(dim, 1)))
		if dim < 0 || over != 0 || product > math.MaxInt/16 {
			return -1
		}
		n, empty = product, empty || dim == 0
	}
	if empty {
		return 0
	}
	return int(n)
}

func (r *Request) checkSplits(size int) error {
	rows, _ := r.rows(0)
	if r.Splits == nil {
		if rows%size != 0 {
			return invalid("%d rows do not divide evenly among %d ranks; give splits", rows, size)
		}
		return nil
	}
	left := rows
	for _, split := range r.Splits {
		if split < 0 || split > left {
			left = -1
			break
		}
		left -= split
	}
	if len(r.Splits) != size || left != 0 {
		return invalid("got the splits %v; want one for each of %d ranks, none negative, that add up to the %d rows", r.Splits, size, rows)
	}
	return nil
}

func (r *Request) checkRule() error {
	t := r.Rule.Type
	switch {
	case r.Adasum && r.Kind != Allreduce:
		return invalid("Adasum needs whole tensors; use Allreduce")
	case r.Adasum && (t.Integer() || t == reduce.Complex64 || t == reduce.Complex128):
		return invalid("Adasum needs real floats, not %v", t)
	case r.Codec.Exact():
	case r.Kind == Reducescatter || r.Adasum || r.Rule.Op != reduce.Sum || t != reduce.Float32:
		return invalid("compression is for the Sum or Average of float32 in Allreduce and PushPull")
	case r.Name == "" && !r.Codec.Rounds():
		return invalid("%s keeps what it leaves out for the tensor's next call; give the tensor a name", r.CodecName)
	}
	return r.Rule.Check()
}

// rows returns how many rows a tensor has, and the bytes of one.
func (r *Request) rows(tensor int) (rows, width int) {
	width = r.Rule.Type.Size()
	if len(r.Shapes) == 0 || len(r.Shapes[tensor]) == 0 {
		return len(r.Tensors[tensor]) / width, width
	}
	return r.Shapes[tensor][0], width * elements(r.Shapes[tensor][1:])
}

// terms puts all that ranks must agree on into words, which are compared and, if they differ, shown.
func (r *Request) terms(ranks []int) string {
	b := append(make([]byte, 0, 128), r.Kind...)
	switch {
	case r.Adasum:
		b = append(b, " Adasum"...)
	case r.Average:
		b = append(b, " Average"...)
	case r.reduces():
		b = append(append(b, ' '), r.Rule.Op.String()...)
	}
	if len(r.Tensors) > 0 && r.Kind != BroadcastBytes {
		b = append(append(b, " of "...), r.Rule.Type.String()...)
		for i := range r.Tensors {
			b = r.appendShape(b, i)
		}
	}
	if r.Kind == Broadcast || r.Kind == BroadcastBytes {
		b = strconv.AppendInt(append(b, " from rank "...), int64(ranks[r.Root]), 10)
	}
	if pre := r.Rule.Pre; pre != 0 && pre != 1 {
		b = strconv.AppendFloat(append(b, ", prescale "...), pre, 'g', -1, 64)
	}
	if post := r.Rule.Post; post != 0 && post != 1 {
		b = strconv.AppendFloat(append(b, ", postscale "...), post, 'g', -1, 64)
	}
	if r.Version != 0 {
		b = strconv.AppendInt(append(b, ", version "...), r.Version, 10)
	}
	if !r.Codec.Exact() {
		b = append(append(b, ", compression "...), r.CodecName...)
	}
	return string(b)
}

func (r *Request) appendShape(b []byte, tensor int) []byte {
	if rows, _ := r.rows(tensor); r.Kind == Allgather || r.Kind == Alltoall {
		b = append(b, "[any"...)
	} else {
		b = strconv.AppendInt(append(b, '['), int64(rows), 10)
	}
	if len(r.Shapes) > 0 && len(r.Shapes[tensor]) > 0 {
		for _, dim := range r.Shapes[tensor][1:] {
			b = strconv.AppendInt(append(b, ' '), int64(dim), 10)
		}
	}
	return append(b, ']')
}
