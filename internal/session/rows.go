package session

import (
	"context"
	"math/bits"
	"sync"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/merge"
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/rowstore"
	"github.com/braid-ml/braid/internal/wire"
)

// gathering is the scratch space of one Pull.
type gathering struct {
	merge.Index
	places  []merge.Place    // by distinct id
	rows    []*float32       // likewise, in the answers
	answers [][]*link.Buffer // by partition, one for each call
}

var gatherings = sync.Pool{New: func() any { return new(gathering) }}

// Dim returns the length of a table's rows.
func (b *Binding) Dim() int { return int(b.Variable.Table.GetDim()) }

// Pull reads the rows of ids as training sees them.
func (b *Binding) Pull(ctx context.Context, ids []uint64, rows []float32) error {
	if cached, ok := b.Table.(*merge.LocalTable); ok {
		return cached.Pull(ctx, ids, rows)
	}
	if !b.Batch.Compression.Pull.Exact() {
		return b.fetchCoded(ctx, ids, rows)
	}
	return b.Read(ctx, ids, rows, nil)
}

// Read reads the rows of ids from the shards, each distinct one once. With found, it is a lookup.
func (b *Binding) Read(ctx context.Context, ids []uint64, rows []float32, found []bool) error {
	g := gatherings.Get().(*gathering)
	defer g.recycle()
	g.Reset(len(b.routes))
	for len(g.answers) < len(b.routes) {
		g.answers = append(g.answers, nil)
	}
	distinct := merge.FindDistinct(ids)
	defer distinct.Release()
	g.places = g.AddAll(distinct.IDs, g.places)
	if err := b.fetch(ctx, g, found != nil); err != nil {
		return err
	}
	dim := b.Dim()
	perCall := protocol.RowsPerCall(dim)
	shift := bits.TrailingZeros(uint(perCall))
	locate := func(p merge.Place) (answer []byte, at int) {
		return g.answers[p.Partition][p.At>>shift].B, int(p.At) & (perCall - 1)
	}
	for _, p := range g.places {
		answer, at := locate(p)
		g.rows = append(g.rows, &kernel.View[float32](answer)[at*dim])
	}
	kernel.GatherRows(g.rows, distinct.Picks, rows, dim)
	for i := range found {
		answer, at := locate(g.places[distinct.Picks[i]])
		found[i] = answer[len(answer)/(4*dim+1)*4*dim+at] != 0
	}
	return nil
}

func (b *Binding) fetch(ctx context.Context, g *gathering, lookup bool) error {
	op, rowBytes := wire.Op_OP_PULL, 4*b.Dim()
	if lookup {
		op, rowBytes = wire.Op_OP_LOOKUP, rowBytes+1
	}
	p := b.pipeline(ctx, func(call *link.Call) error {
		if len(call.Answer.Bytes()) != call.Expect {
			return b.malformed(call)
		}
		g.answers[call.Tag], call.Answer = append(g.answers[call.Tag], call.Answer), nil
		return nil
	})
	perCall := protocol.RowsPerCall(b.Dim())
	// Partitions take turns, so that a large pull keeps every shard busy.
	for from, more := 0, true; more; from += perCall {
		more = false
		for i, ids := range g.IDs {
			if from >= len(ids) {
				continue
			}
			ids, more = ids[from:min(len(ids), from+perCall)], true
			err := p.send(b.routes[i], func(call *link.Call) {
				call.Request.Op, call.Request.Rows = op, uint32(len(ids))
				call.Body, call.Expect, call.Tag = partition.Pack(partition.Block{IDs: ids}), len(ids)*rowBytes, i
			})
			if err != nil {
				return err
			}
		}
	}
	return p.finish()
}

func (g *gathering) recycle() {
	for p, answers := range g.answers {
		for _, answer := range answers {
			answer.Release()
		}
		clear(answers)
		g.answers[p] = answers[:0]
	}
	clear(g.rows)
	g.rows = g.rows[:0]
	gatherings.Put(g)
}

func (b *Binding) malformed(call *link.Call) error {
	return protocol.Errorf(protocol.ErrInternal, "a shard answered %v on %q with %d bytes", call.Request.Op, b.Variable.Name, len(call.Answer.Bytes()))
}

// Set overwrites rows; with full, their state and metadata too. Of repeated ids, the last wins.
func (b *Binding) Set(ctx context.Context, rows partition.Block, full bool) error {
	row, err := partition.RowLengths(b.Variable)
	if err != nil {
		return err
	}
	row = row.Rows(1, full)
	p := b.pipeline(ctx, nil)
	blocks := make([]partition.Block, len(b.routes))
	send := func(i int) error {
		block := blocks[i]
		blocks[i] = partition.Block{IDs: block.IDs[:0], Values: block.Values[:0], State: block.State[:0], Meta: block.Meta[:0]}
		return p.send(b.routes[i], func(call *link.Call) {
			call.Request.Op, call.Request.Rows, call.Request.Full = wire.Op_OP_LOAD, uint32(len(block.IDs)), full
			call.Body = partition.Pack(block)
		})
	}
	perCall := protocol.RowsPerCall(row.Values)
	for r, id := range rows.IDs {
		i := rowstore.PartitionOf(id, len(blocks))
		block := &blocks[i]
		block.IDs = append(block.IDs, id)
		block.Values = append(block.Values, rows.Values[r*row.Values:][:row.Values]...)
		block.State = append(block.State, rows.State[r*row.State:][:row.State]...)
		block.Meta = append(block.Meta, rows.Meta[r*row.Meta:][:row.Meta]...)
		if len(block.IDs) < perCall {
			continue
		}
		if err := send(i); err != nil {
			return err
		}
	}
	for i := range blocks {
		if len(blocks[i].IDs) == 0 {
			continue
		}
		if err := send(i); err != nil {
			return err
		}
	}
	return p.finish()
}

// Scan passes a table's rows to visit, a page at a time, until it returns an error.
func (b *Binding) Scan(ctx context.Context, full bool, visit func(partition.Block) error) error {
	row, err := partition.RowLengths(b.Variable)
	if err != nil {
		return err
	}
	type page struct {
		partition int
		cursor    uint64
	}
	pages := make([]page, len(b.routes))
	for i := range pages {
		pages[i].partition = i
	}
	p := b.pipeline(ctx, func(call *link.Call) error {
		block, ok := partition.Unpack(call.Answer.Bytes(), row.Rows(call.Reply.Rows, full))
		if !ok {
			return b.malformed(call)
		}
		if call.Reply.More {
			pages = append(pages, page{call.Tag, call.Reply.Cursor})
		}
		return visit(block)
	})
	for len(pages) > 0 || len(p.pending) > 0 {
		if len(pages) == 0 {
			err = p.next()
		} else {
			next := pages[0]
			pages = pages[1:]
			err = p.send(b.routes[next.partition], func(call *link.Call) {
				call.Request.Op, call.Request.Cursor, call.Request.Full = wire.Op_OP_SCAN, next.cursor, full
				call.Expect, call.Tag = 4*protocol.PartitionValues, next.partition
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
