package merge

import (
	"bytes"
	"math/bits"
	"slices"
	"sync"

	"github.com/braid-ml/braid/internal/kernel"
)

// Distinct finds the different ids of one call, so that all else is done once for each.
type Distinct struct {
	// IDs are in the order of their first coming, and Picks has the place among them of each of the call's.
	IDs   []uint64
	Picks []uint32

	given []uint64
	found []uint64 // IDs, after a spare one
	slots []uint32 // places in found; a free slot leads to the spare
}

var distincts = sync.Pool{New: func() any { return new(Distinct) }}

// FindDistinct returns a result that must be released. A push mostly has the ids of the pull before it, and gets the same one.
func FindDistinct(ids []uint64) *Distinct {
	d := distincts.Get().(*Distinct)
	if !bytes.Equal(kernel.Bytes(d.given), kernel.Bytes(ids)) {
		d.given = append(d.given[:0], ids...)
		d.find(ids)
	}
	return d
}

// Release ends the caller's use of d.
func (d *Distinct) Release() { distincts.Put(d) }

func (d *Distinct) find(ids []uint64) {
	width := bits.Len(uint(len(ids))) + 1
	d.slots, d.found, d.Picks = sized(d.slots, 1<<width), sized(d.found, len(ids)+1), sized(d.Picks, len(ids))
	clear(d.slots)
	slots, found, picks, next := d.slots, d.found, d.Picks, uint32(1)
	// Whether an id is new cannot be predicted, so only a collision takes a branch.
	for i, id := range ids {
		found[0] = id
		at := scatter(id) >> ((64 - width) & 63)
		place := slots[at]
		for found[place] != id {
			at = (at + 1) & uint64(len(slots)-1)
			place = slots[at]
		}
		isNew := uint32((uint64(place) - 1) >> 63)
		place |= next & -isNew
		found[next], slots[at], picks[i] = id, place, place-1
		next += isNew
	}
	d.IDs = found[1:next]
}

// scatter is a hash whose top bits are good.
func scatter(id uint64) uint64 {
	hi, lo := bits.Mul64(id, 0x9e3779b97f4a7c15)
	return (hi ^ lo) * 0xd6e8feb86659fd93
}

// sized returns n items of any content, in the memory of s if they fit.
func sized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }
