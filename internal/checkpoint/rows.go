package checkpoint

import (
	"cmp"
	"context"
	"slices"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/rowstore"
)

// countRows finds the rows of a table that later ones supersede, and counts the rest. It keeps
// in memory the ids of the increments, but not those of the whole save beneath them.
func (v *savedVariable) countRows(ctx context.Context) error {
	if !v.table || v.amends == nil {
		v.rows = v.items
		return nil
	}
	var later []*amendment // those that replace a partition
	replaced := func(id uint64) bool {
		return slices.ContainsFunc(later, func(a *amendment) bool {
			_, found := slices.BinarySearch(a.Replaced, rowstore.PartitionOf(id, a.Partitions))
			return found
		})
	}
	seen := map[uint64]struct{}{}
	var ids []uint64
	for at := v; at != nil; at = at.earlier {
		at.stale = make([]uint64, (at.items+63)/64)
		// Backwards, since an increment has a row twice if its scan began again.
		for end := at.items; end > 0; {
			block := (end - 1) / int64(at.perBlock)
			start := block * int64(at.perBlock)
			ids, end = resize(ids, int(end-start)), start
			if err := cmp.Or(ctx.Err(), at.layer.read(variableTensor(at.index, int(block), "ids"), kernel.Bytes(ids))); err != nil {
				return err
			}
			for i, id := range slices.Backward(ids) {
				if _, again := seen[id]; again || replaced(id) {
					row := start + int64(i)
					at.stale[row/64] |= 1 << (row % 64)
				} else if v.rows++; at.amends != nil {
					seen[id] = struct{}{}
				}
			}
		}
		if at.amends != nil && len(at.amends.Replaced) > 0 {
			later = append(later, at.amends)
		}
	}
	return nil
}

// yieldRows yields a table's rows from every layer, but for the stale ones.
func (v *savedVariable) yieldRows(yield func(Block, error) bool) {
	var b Block
	for ; v != nil; v = v.earlier {
		for block, items := range cut(v.items, v.perBlock) {
			if err := v.load(&b, block, items); err != nil {
				yield(Block{}, err)
				return
			}
			if v.stale != nil {
				b = v.withoutStale(b, block*v.perBlock)
			}
			if len(b.IDs) > 0 && !yield(b, nil) {
				return
			}
		}
	}
}

// withoutStale compacts b, which begins at the layer's row first.
func (v *savedVariable) withoutStale(b Block, first int) Block {
	kept := 0
	for i, id := range b.IDs {
		if row := first + i; v.stale[row/64]>>(row%64)&1 != 0 {
			continue
		}
		to, from := v.of(kept), v.of(i)
		b.IDs[kept] = id
		copy(b.Values[to.values:], b.Values[from.values:][:v.row.values])
		copy(b.State[to.state:], b.State[from.state:][:v.row.state])
		copy(b.Meta[to.meta:], b.Meta[from.meta:][:v.row.meta])
		kept++
	}
	return b.resized(v.of(kept))
}
