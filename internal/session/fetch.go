package session

import (
	"cmp"
	"context"
	"slices"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/rowstore"
	"github.com/braid-ml/braid/internal/wire"
)

// wanted is one position of a pull.
type wanted struct {
	id uint64
	at int
}

// fetchCoded is Read for slow links: ids travel as compact lists, rows as the
// pull compression says, and rows that do not exist not at all.
func (b *Binding) fetchCoded(ctx context.Context, ids []uint64, rows []float32) error {
	dim, format := b.Dim(), b.Batch.Compression.Pull
	byPartition := make([][]wanted, len(b.routes))
	for at, id := range ids {
		p := rowstore.PartitionOf(id, len(b.routes))
		byPartition[p] = append(byPartition[p], wanted{id, at})
	}
	type page struct {
		ids    []uint64
		places []wanted
	}
	var pages []page
	initial := rowstore.Initial(b.Variable)
	p := b.pipeline(ctx, func(call *link.Call) error {
		page := pages[call.Tag]
		room, fetched := partition.Floats(len(page.ids) * dim)
		defer room.Release()
		if partition.UnpackFound(call.Answer.Bytes(), page.ids, fetched, initial) != nil {
			return b.malformed(call)
		}
		for i, place := range page.places {
			if i > 0 && place.id != page.places[i-1].id {
				fetched = fetched[dim:]
			}
			copy(rows[place.at*dim:][:dim], fetched)
		}
		return nil
	})
	for i, places := range byPartition {
		slices.SortFunc(places, func(a, b wanted) int { return cmp.Compare(a.id, b.id) })
		for len(places) > 0 {
			next := page{}
			n := 0
			for ; n < len(places); n++ {
				if n > 0 && places[n].id == places[n-1].id {
					continue
				}
				if len(next.ids) == protocol.RowsPerCall(dim) {
					break
				}
				next.ids = append(next.ids, places[n].id)
			}
			next.places, places = places[:n], places[n:]
			pages = append(pages, next)
			err := p.send(b.routes[i], func(call *link.Call) {
				call.Request.Op, call.Request.Exchange = wire.Op_OP_FETCH, &wire.Exchange{Answer: partition.CodecOf(format)}
				call.Body, call.Expect, call.Tag = partition.PackIDs(next.ids), partition.FoundBound(format.Format, len(next.ids), dim), len(pages)-1
			})
			if err != nil {
				return err
			}
		}
	}
	return p.finish()
}
