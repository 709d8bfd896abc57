package collective

import (
	"context"
	"slices"

	"github.com/braid-ml/braid/internal/mesh"
)

// Gathered is what all ranks sent to this one.
type Gathered[T Number] struct {
	// Data has their parts one after another, in rank order.
	Data []T
	// Rows has the length of each rank's part, in rows if the call had a shape.
	Rows []int
}

// Parts cuts Data into each rank's part.
func (g Gathered[T]) Parts() [][]T {
	total := 0
	for _, rows := range g.Rows {
		total += rows
	}
	parts, rest, width := make([][]T, len(g.Rows)), g.Data, len(g.Data)/max(total, 1)
	for rank, rows := range g.Rows {
		parts[rank], rest = slices.Clip(rest[:rows*width]), rest[rows*width:]
	}
	return parts
}

func gathered[T Number](op *mesh.Op) Gathered[T] { return Gathered[T]{output[T](op), op.Rows[0]} }

func allGathered[T Number](op *mesh.Op) []Gathered[T] {
	all := make([]Gathered[T], len(op.Out))
	for i, data := range outputs[T](op) {
		all[i] = Gathered[T]{data, op.Rows[i]}
	}
	return all
}

// Allgather returns every rank's data. Their numbers of rows may differ.
func Allgather[T Number](ctx context.Context, g *Group, name string, data []T, options ...Option) (Gathered[T], error) {
	return outcome(newCall(mesh.Allgather, name, options, data).run(ctx, g), gathered[T])
}

// AllgatherAsync starts an Allgather.
func AllgatherAsync[T Number](g *Group, name string, data []T, options ...Option) *Handle[Gathered[T]] {
	return &Handle[Gathered[T]]{newCall(mesh.Allgather, name, options, data).start(g), gathered[T]}
}

// GroupedAllgather is an Allgather of each tensor, as one operation.
func GroupedAllgather[T Number](ctx context.Context, g *Group, name string, tensors [][]T, options ...Option) ([]Gathered[T], error) {
	return outcome(newCall(mesh.Allgather, name, options, tensors...).run(ctx, g), allGathered[T])
}

// GroupedAllgatherAsync starts a GroupedAllgather.
func GroupedAllgatherAsync[T Number](g *Group, name string, tensors [][]T, options ...Option) *Handle[[]Gathered[T]] {
	return &Handle[[]Gathered[T]]{newCall(mesh.Allgather, name, options, tensors...).start(g), allGathered[T]}
}

// Alltoall sends the first splits[0] rows of data to rank 0, the next splits[1] to rank 1, and so on,
// and returns what the ranks sent to this one. Nil splits are even.
func Alltoall[T Number](ctx context.Context, g *Group, name string, data []T, splits []int, options ...Option) (Gathered[T], error) {
	return outcome(alltoall(name, data, splits, options).run(ctx, g), gathered[T])
}

// AlltoallAsync starts an Alltoall.
func AlltoallAsync[T Number](g *Group, name string, data []T, splits []int, options ...Option) *Handle[Gathered[T]] {
	return &Handle[Gathered[T]]{alltoall(name, data, splits, options).start(g), gathered[T]}
}

func alltoall[T Number](name string, data []T, splits []int, options []Option) *call {
	c := newCall(mesh.Alltoall, name, options, data)
	c.Splits = splits
	return c
}

// Broadcast overwrites data on every rank with the root's.
func Broadcast[T Number](ctx context.Context, g *Group, name string, data []T, root int, options ...Option) error {
	return newCall(mesh.Broadcast, name, options, data).from(root).run(ctx, g).Err
}

// BroadcastAsync starts a Broadcast.
func BroadcastAsync[T Number](g *Group, name string, data []T, root int, options ...Option) *Handle[[]T] {
	return inPlace(newCall(mesh.Broadcast, name, options, data).from(root).start(g), data)
}

// GroupedBroadcast is a Broadcast of each tensor, as one operation.
func GroupedBroadcast[T Number](ctx context.Context, g *Group, name string, tensors [][]T, root int, options ...Option) error {
	return newCall(mesh.Broadcast, name, options, tensors...).from(root).run(ctx, g).Err
}

// GroupedBroadcastAsync starts a GroupedBroadcast.
func GroupedBroadcastAsync[T Number](g *Group, name string, tensors [][]T, root int, options ...Option) *Handle[[][]T] {
	return inPlace(newCall(mesh.Broadcast, name, options, tensors...).from(root).start(g), tensors)
}

// BroadcastBytes returns the root's data, of any length. What the other ranks pass is ignored.
func BroadcastBytes(ctx context.Context, g *Group, name string, data []byte, root int, options ...Option) ([]byte, error) {
	return outcome(newCall(mesh.BroadcastBytes, name, options, data).from(root).run(ctx, g), output[byte])
}

// BroadcastBytesAsync starts a BroadcastBytes.
func BroadcastBytesAsync(g *Group, name string, data []byte, root int, options ...Option) *Handle[[]byte] {
	return &Handle[[]byte]{newCall(mesh.BroadcastBytes, name, options, data).from(root).start(g), output[byte]}
}
