package collective

import (
	"context"

	"github.com/braid-ml/braid/internal/mesh"
)

// Barrier returns once every rank has called it. It counts as an unnamed operation.
func Barrier(ctx context.Context, g *Group) error { return signal(mesh.Barrier).run(ctx, g).Err }

// BarrierAsync starts a Barrier.
func BarrierAsync(g *Group) *Handle[struct{}] {
	return inPlace(signal(mesh.Barrier).start(g), struct{}{})
}

// Join is for a rank that has run out of data. The others go on without it until all have joined, and it
// then returns the rank that made most calls, which has the newest model; of equals, the highest.
//
// Meanwhile it adds nothing to reductions and gathers, and Average still divides by the group's size.
// It cannot be the root of a broadcast, or take part in an Alltoall or a Reducescatter.
func Join(ctx context.Context, g *Group) (last int, err error) {
	return outcome(signal(mesh.Join).run(ctx, g), lastRank)
}

// JoinAsync starts a Join. Later calls on this rank match those that the others make after theirs.
func JoinAsync(g *Group) *Handle[int] { return &Handle[int]{signal(mesh.Join).start(g), lastRank} }

func signal(kind mesh.Kind) *call { return newCall[byte](kind, "", nil) }

func lastRank(op *mesh.Op) int { return op.Last }
