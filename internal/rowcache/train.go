package rowcache

import (
	"slices"

	"github.com/braid-ml/braid/internal/partition"
)

// Ticket says when a fetch began, so that the cache can tell what happened meanwhile.
type Ticket struct{ exchanges, refreshes uint64 }

// Fetched is rows from the shards, by distinct ids.
type Fetched struct {
	Ticket
	IDs  []uint64
	Rows []float32
}

// Read copies the rows that the cache has into rows, unless that is nil, and returns the positions of the others.
func (c *Cache) Read(ids []uint64, rows []float32) (missing []int, t Ticket) {
	c.mu.Lock()
	defer c.mu.Unlock()
	read := func(i int, slot int32) {
		if !c.usable(slot) {
			missing = append(missing, i)
		} else if c.entries[slot].flags |= used; rows != nil {
			copy(rows[i*c.dim:][:c.dim], c.hot.at(slot))
		}
	}
	if c.slots = c.index.findAll(c.slots, ids); rows != nil {
		c.visit(c.slots, false, read)
		return missing, c.now
	}
	for i, slot := range c.slots {
		read(i, slot)
	}
	return missing, c.now
}

func (c *Cache) usable(slot int32) bool { return slot >= 0 && c.entries[slot].flags&stale == 0 }

// Keep caches fetched rows as far as there is room, and overwrites f.Rows with those that it knows better.
// It does nothing, and reports false, if the rows may be older than a refresh.
func (c *Cache) Keep(f Fetched) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.refreshes != c.now.refreshes {
		return false
	}
	room := true
	for i, id := range f.IDs {
		row := f.Rows[i*c.dim:][:c.dim]
		if room || c.index.find(id) >= 0 {
			slot := c.keep(f.Ticket, id, row, false)
			if room = room && slot >= 0; slot >= 0 {
				copy(row, c.hot.at(slot))
			}
		}
	}
	return true
}

func (c *Cache) keep(t Ticket, id uint64, values []float32, must bool) int32 {
	slot := c.index.find(id)
	switch {
	case c.usable(slot):
		return slot
	case slot >= 0:
		c.entries[slot].flags &^= stale
		row := c.row(slot)
		copy(row.Base, values)
		row.Land()
	default:
		if slot = c.vacancy(must); slot < 0 {
			return slot
		}
		c.index.insert(id, slot)
		c.entries[slot] = entry{id: id, flags: used}
		row := c.row(slot)
		copy(row.Values, values)
		copy(row.Anchor, values)
		copy(row.Base, values)
		c.resetState(slot)
	}
	if t != c.now { // an exchange may have passed over its change
		c.partOf(id).remember(id)
	}
	return slot
}

// Forget has rows fetched again, and start afresh, when they are next used.
// One that has been pushed again meanwhile catches up in its next exchange instead.
func (c *Cache) Forget(ids []uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now.refreshes++
	for _, id := range ids {
		if slot := c.index.find(id); slot >= 0 && c.entries[slot].flags&listed == 0 {
			row := c.row(slot)
			copy(row.Anchor, row.Values)
			c.resetState(slot)
			c.entries[slot].flags |= stale
		}
	}
}

// Outcome is why Apply did nothing, or that it applied.
type Outcome int

// The outcomes of Apply.
const (
	Applied  Outcome = iota
	Missing          // some rows are neither cached nor in f
	Full             // unsent rows leave no room
	Repeated         // an id comes twice
)

// Apply runs the rule on all the rows of a push, or on none. Its Meta, if any, counts the pushes
// that were summed into each row. f has only ids of the push.
func (c *Cache) Apply(push partition.Block, step uint64, f Fetched) Outcome {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.slots = c.index.findAll(c.slots, push.IDs)
	pins, whole := 0, true
	for _, slot := range c.slots {
		if whole = whole && c.usable(slot); slot < 0 || c.entries[slot].flags&listed == 0 {
			pins++
		}
	}
	switch {
	case c.pinned > 0 && pins > 0 && c.pinned+pins > c.limit:
		return Full
	case !whole && !c.complete(push.IDs, f):
		return Missing
	case c.repeats():
		return Repeated
	}
	c.rule.SetStep(step)
	c.visit(c.slots, false, func(i int, slot int32) {
		hot, e := c.hot.at(slot), &c.entries[slot]
		c.rule.Apply(hot[:c.dim], hot[c.dim:], push.Values[i*c.dim:][:c.dim])
		if e.flags&listed == 0 {
			p := c.partOf(e.id)
			p.unsent = append(p.unsent, slot)
			c.pinned++
		}
		pushes := uint32(1)
		if push.Meta != nil {
			pushes = push.Meta[i]
		}
		e.flags, e.pushes = e.flags&^weighed|dirty|listed|used, e.pushes+min(pushes, ^e.pushes)
	})
	return Applied
}

func (c *Cache) repeats() (repeats bool) {
	for _, slot := range c.slots {
		repeats = repeats || c.entries[slot].flags&held != 0
		c.entries[slot].flags |= held
	}
	c.unhold()
	return repeats
}

// complete fills the gaps in c.slots from f, and reports whether none is left.
func (c *Cache) complete(ids []uint64, f Fetched) bool {
	if len(f.IDs) == 0 || f.refreshes != c.now.refreshes {
		return false
	}
	for _, slot := range c.slots {
		if slot >= 0 {
			c.hold(slot)
		}
	}
	for i, id := range f.IDs {
		c.hold(c.keep(f.Ticket, id, f.Rows[i*c.dim:][:c.dim], true))
	}
	c.slots = c.index.findAll(c.slots, ids)
	c.unhold()
	return !slices.ContainsFunc(c.slots, func(slot int32) bool { return !c.usable(slot) })
}

func (c *Cache) hold(slot int32) {
	if e := &c.entries[slot]; e.flags&(listed|held) == 0 {
		e.flags |= held
		c.held++
	}
}

func (c *Cache) unhold() {
	for _, slot := range c.slots {
		if slot >= 0 {
			c.entries[slot].flags &^= held
		}
	}
	c.held = 0
}
