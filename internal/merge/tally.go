package merge

import "github.com/braid-ml/braid/internal/link"

// updates counts what pushes were merged into. It is under the batch's flight lock.
type updates struct {
	pieces  []uint64 // of a dense batch: the payloads that had each, on the first route
	flights uint64   // that pushes left in
}

func (u *updates) hear(call *link.Call) {
	if call.Tag != 0 || !Writes(call) {
		return
	}
	for _, piece := range call.Request.Pieces {
		if missing := int(piece) + 1 - len(u.pieces); missing > 0 {
			u.pieces = append(u.pieces, make([]uint64, missing)...)
		}
		u.pieces[piece]++
	}
}

// Updates returns how many the pushes of a dense piece, or of the batch's table, have made.
func (b *Batch) Updates(piece uint32) uint64 {
	b.flightMu.Lock()
	defer b.flightMu.Unlock()
	if b.held == nil {
		return b.updates.flights
	} else if int(piece) < len(b.updates.pieces) {
		return b.updates.pieces[piece]
	}
	return 0
}

// Waiting reports whether a caller is held up by other trainers.
func (b *Batch) Waiting() bool { return b.blocked.Load() > 0 }
