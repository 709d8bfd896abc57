package rowcache

import (
	"cmp"
	"maps"
	"slices"

	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/internal/codec"
	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/partition"
)

// Row is one that waits to be sent. It stays cached until its partition's Unpin.
type Row struct {
	ID   uint64
	slot int32
}

// Unsent returns, by ascending id, the rows of a partition that pick chooses among the dirty ones.
// With rest, it returns all that have movement to send.
func (c *Cache) Unsent(p int, pick codec.Spec, rest bool) []Row {
	var rows []Row
	c.mu.Lock()
	for _, slot := range c.parts[p].unsent {
		if e := &c.entries[slot]; e.flags&dirty != 0 || rest && e.flags&owed != 0 {
			rows = append(rows, Row{e.id, slot})
		}
	}
	weights := make([]float32, len(rows))
	if pick.Pick == codec.Top {
		c.weigh(rows, weights)
	}
	c.mu.Unlock()
	if pick.Pick != codec.All {
		n := 0
		partition.Choose(pick, weights, func(i int) { rows[n], n = rows[i], n+1 })
		rows = rows[:n]
	}
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Compare(a.ID, b.ID) })
	return rows
}

func (c *Cache) weigh(rows []Row, weights []float32) {
	c.slots = c.slots[:0]
	for _, r := range rows {
		if c.entries[r.slot].flags&weighed == 0 {
			c.slots = append(c.slots, r.slot)
		}
	}
	delta := make([]float32, c.dim)
	c.visit(c.slots, true, func(_ int, slot int32) {
		row, e := c.row(slot), &c.entries[slot]
		copy(delta, row.Values)
		kernel.Axpy(delta, -1, row.Anchor)
		e.weight, e.flags = kernel.Dot(delta, delta), e.flags|weighed
	})
	for i, r := range rows {
		weights[i] = c.entries[r.slot].weight
	}
}

// Payload is the movement of some rows, from Take until Settle or Discard.
type Payload struct {
	partition.Block           // Meta counts each row's pushes
	Sent            []float32 // the movement as the shard will decode it
	Dots            []float32
	slots           []int32
}

// Take fills out with those of the rows that have moved. With whole, its values are their bases plus that movement.
func (c *Cache) Take(rows []Row, out *Payload, whole bool) {
	n := len(rows) * c.dim
	*out = Payload{
		Block: partition.Block{IDs: out.IDs[:0], Meta: out.Meta[:0], Values: slices.Grow(out.Values[:0], n)},
		Sent:  slices.Grow(out.Sent[:0], n), Dots: out.Dots[:0], slots: out.slots[:0],
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.slots = c.slots[:0]
	for _, r := range rows {
		c.slots = append(c.slots, r.slot)
	}
	c.visit(c.slots, true, func(_ int, slot int32) {
		e, row, at := &c.entries[slot], c.row(slot), len(out.Sent)
		delta := out.Sent[at : at+c.dim]
		if row.Take(delta); kernel.MaxAbs(delta) != 0 {
			out.IDs, out.Meta, out.slots = append(out.IDs, e.id), append(out.Meta, e.pushes), append(out.slots, slot)
			if out.Sent, out.Values = out.Sent[:at+c.dim], append(out.Values, delta...); whole {
				kernel.Add(out.Values[at:], row.Base)
			}
			e.pushes = 0
			e.flags |= flying
		}
		e.flags &^= dirty | owed | weighed
	})
}

// Sending fills in out.Dots. With feedback, what out.Sent lacks of out.Values is sent later; that spoils out.Values.
func (c *Cache) Sending(out *Payload, feedback bool) {
	if feedback {
		kernel.Axpy(out.Values, -1, out.Sent)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, slot := range out.slots {
		row := c.row(slot)
		if out.Dots = append(out.Dots, row.Dot(out.Sent[i*c.dim:][:c.dim])); feedback {
			row.Return(out.Values[i*c.dim:][:c.dim])
			c.entries[slot].flags |= owed
		}
	}
}

// Settle takes the shard's verdict: a share for each row, or one for all.
func (c *Cache) Settle(out *Payload, rule geo.Rule, shares []float32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now.exchanges++
	c.visit(out.slots, true, func(i int, slot int32) {
		c.row(slot).Settle(rule, out.Sent[i*c.dim:][:c.dim], shares[min(i, len(shares)-1)])
		c.entries[slot].flags &^= flying | weighed
		c.arrive(slot)
	})
}

// Discard puts the rows of a refused payload back to their base, since they may hold NaN.
func (c *Cache) Discard(out *Payload) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, slot := range out.slots {
		row := c.row(slot)
		copy(row.Values, row.Base)
		copy(row.Anchor, row.Base)
		c.resetState(slot)
		c.entries[slot].flags &^= flying | owed | weighed
	}
}

// Unpin lets those of a partition's rows be evicted that have nothing left to send.
func (c *Cache) Unpin(p int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.parts[p].unsent = slices.DeleteFunc(c.parts[p].unsent, func(slot int32) bool {
		e := &c.entries[slot]
		if e.flags&(dirty|owed) != 0 {
			return false
		}
		e.flags &^= listed
		c.pinned--
		return true
	})
}

// News is what a shard says of one partition.
type News struct {
	// IDs have changed or, with All, any may have.
	IDs []uint64
	All bool
	// Refresh says that no older values may be read afterwards.
	// With Lazy too, rows are fetched when they are next used, or in the next ordinary exchange.
	Refresh, Lazy bool
}

// Changed returns, ascending, the cached rows to fetch after some news. It reuses news.IDs.
func (c *Cache) Changed(p int, news News) []uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.now.exchanges++; news.Refresh {
		c.now.refreshes++
	}
	ids, part := news.IDs, &c.parts[p]
	sorted := !news.All && len(part.recheck) == 0
	if news.All {
		for _, e := range c.entries {
			if c.partOf(e.id) == part {
				ids = append(ids, e.id)
			}
		}
	}
	ids = slices.AppendSeq(ids, maps.Keys(part.recheck))
	if part.recheck = nil; !sorted {
		slices.Sort(ids)
		ids = slices.Compact(ids)
	}
	return slices.DeleteFunc(ids, func(id uint64) bool {
		slot := c.index.find(id)
		if slot < 0 {
			return true
		}
		e := &c.entries[slot]
		if news.Lazy && e.flags&listed == 0 {
			e.flags |= stale
		}
		if news.Refresh && e.flags&stale != 0 {
			part.remember(id)
			return true
		}
		return false
	})
}

func (p *part) remember(id uint64) {
	if p.recheck == nil {
		p.recheck = map[uint64]struct{}{}
	}
	p.recheck[id] = struct{}{}
}

// Arrive takes the shard's values of rows, for the next Land.
func (c *Cache) Arrive(ids []uint64, rows []float32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.slots = c.index.findAll(c.slots, ids)
	c.visit(c.slots, true, func(i int, slot int32) {
		if slot < 0 {
			return
		}
		row, e := c.row(slot), &c.entries[slot]
		if copy(row.Base, rows[i*c.dim:]); e.flags&stale != 0 {
			e.flags &^= stale
			row.Land() // as a read would have
		} else {
			c.arrive(slot)
		}
	})
}

func (c *Cache) arrive(slot int32) {
	if e := &c.entries[slot]; e.flags&arrived == 0 {
		if len(c.arrived) > 2*len(c.entries) { // of evicted rows, with no step to land them
			slices.Sort(c.arrived)
			c.arrived = slices.Compact(c.arrived)
		}
		e.flags |= arrived
		c.arrived = append(c.arrived, slot)
	}
}

// Land lets training see what has arrived.
func (c *Cache) Land() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.visit(c.arrived, true, func(_ int, slot int32) {
		e := &c.entries[slot]
		if e.flags&(arrived|flying) == arrived {
			c.row(slot).Land()
		}
		e.flags &^= arrived // a flying row arrives again when it is settled
	})
	c.arrived = c.arrived[:0]
}
