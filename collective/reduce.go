package collective

import (
	"context"

	"github.com/braid-ml/braid/internal/mesh"
)

// Allreduce combines every rank's data, value by value, and leaves the result in data on all.
func Allreduce[T Number](ctx context.Context, g *Group, name string, data []T, op Op, options ...Option) error {
	return newCall(mesh.Allreduce, name, options, data).by(op).run(ctx, g).Err
}

// AllreduceAsync starts an Allreduce.
func AllreduceAsync[T Number](g *Group, name string, data []T, op Op, options ...Option) *Handle[[]T] {
	return inPlace(newCall(mesh.Allreduce, name, options, data).by(op).start(g), data)
}

// GroupedAllreduce is an Allreduce of each tensor, as one operation in which small tensors share messages.
// The tensors must not overlap.
func GroupedAllreduce[T Number](ctx context.Context, g *Group, name string, tensors [][]T, op Op, options ...Option) error {
	return newCall(mesh.Allreduce, name, options, tensors...).by(op).run(ctx, g).Err
}

// GroupedAllreduceAsync starts a GroupedAllreduce.
func GroupedAllreduceAsync[T Number](g *Group, name string, tensors [][]T, op Op, options ...Option) *Handle[[][]T] {
	return inPlace(newCall(mesh.Allreduce, name, options, tensors...).by(op).start(g), tensors)
}

// PushPull is an Allreduce whose Sum or Average is made on the cluster's shards, if it had any when the group
// formed. With enough shards on hosts of their own, a rank then sends about half of what an Allreduce does.
func PushPull[T Number](ctx context.Context, g *Group, name string, data []T, op Op, options ...Option) error {
	return pushPull(name, data, op, options).run(ctx, g).Err
}

// PushPullAsync starts a PushPull.
func PushPullAsync[T Number](g *Group, name string, data []T, op Op, options ...Option) *Handle[[]T] {
	return inPlace(pushPull(name, data, op, options).start(g), data)
}

func pushPull[T Number](name string, data []T, op Op, options []Option) *call {
	c := newCall(mesh.PushPull, name, options, data)
	if op != Sum && op != Average {
		c.refuse(invalid("the operator must be Sum or Average; use Allreduce for the others"))
	}
	return c.by(op)
}

// Reducescatter combines every rank's data, and returns this rank's share of the result. Shares are
// runs of rows in rank order, and the first ranks get one more if they do not divide evenly.
func Reducescatter[T Number](ctx context.Context, g *Group, name string, data []T, op Op, options ...Option) ([]T, error) {
	return outcome(newCall(mesh.Reducescatter, name, options, data).by(op).run(ctx, g), output[T])
}

// ReducescatterAsync starts a Reducescatter.
func ReducescatterAsync[T Number](g *Group, name string, data []T, op Op, options ...Option) *Handle[[]T] {
	return &Handle[[]T]{newCall(mesh.Reducescatter, name, options, data).by(op).start(g), output[T]}
}

// GroupedReducescatter is a Reducescatter of each tensor, as one operation.
func GroupedReducescatter[T Number](ctx context.Context, g *Group, name string, tensors [][]T, op Op, options ...Option) ([][]T, error) {
	return outcome(newCall(mesh.Reducescatter, name, options, tensors...).by(op).run(ctx, g), outputs[T])
}

// GroupedReducescatterAsync starts a GroupedReducescatter.
func GroupedReducescatterAsync[T Number](g *Group, name string, tensors [][]T, op Op, options ...Option) *Handle[[][]T] {
	return &Handle[[][]T]{newCall(mesh.Reducescatter, name, options, tensors...).by(op).start(g), outputs[T]}
}

func output[T Number](op *mesh.Op) []T { return valuesOf[T](op.Out[0]) }

func outputs[T Number](op *mesh.Op) [][]T {
	all := make([][]T, len(op.Out))
	for i, out := range op.Out {
		all[i] = valuesOf[T](out)
	}
	return all
}
