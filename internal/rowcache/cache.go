package rowcache

import (
	"math"
	"sync"
	"unsafe"

	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/rowstore"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
)

// rowOverhead is a row's entry, and its share of the index and of the lists.
const rowOverhead = 96

// Cache is safe for concurrent use.
type Cache struct {
	mu    sync.Mutex
	dim   int
	limit int // in rows. Only a single push of more takes the cache past it.
	rule  *update.Updater

	index   index
	entries []entry
	hot     slabs // rows' values and state, which training touches
	cold    slabs // their anchors and bases
	hand    int32

	parts   []part
	pinned  int     // rows in the parts' unsent lists
	held    int     // other rows that the call with the lock needs
	arrived []int32 // rows to land, and some that no longer are
	now     Ticket

	slots []int32 // scratch
	addrs []unsafe.Pointer
}

type entry struct {
	id     uint64
	pushes uint32  // since it was last sent, for admission
	weight float32 // the square of its unsent movement, if weighed
	flags  flags
}

type flags uint16

const (
	dirty   flags = 1 << iota // pushed since it was last sent
	owed                      // compression left some of its movement out
	listed                    // in its part's unsent list, and so pinned
	flying                    // sent, and not yet settled
	arrived                   // its base has moved since it last landed
	stale                     // changed on the shard, and must be fetched before it is used
	used                      // since the hand last passed
	held                      // by the call that has the lock
	weighed                   // and not moved since
)

// part is the cache's business with one partition.
type part struct {
	unsent  []int32
	recheck map[uint64]struct{} // rows to fetch in the next exchange, whatever the shard says has changed
}

// New returns an empty cache of about maxBytes for a table that has been checked.
func New(v *wire.Variable, partitions int, maxBytes int64) (*Cache, error) {
	rule, err := update.New(v.Rule)
	if err != nil {
		return nil, err
	}
	dim := int(v.Table.Dim)
	hot := dim + rule.StateLen(dim)
	limit := int(min(max(maxBytes/int64(4*(hot+2*dim)+rowOverhead), 1), math.MaxInt32/2))
	return &Cache{dim: dim, limit: limit, rule: rule, hot: newSlabs(hot, limit), cold: newSlabs(2*dim, limit), parts: make([]part, partitions)}, nil
}

func (c *Cache) row(slot int32) geo.Copy {
	cold := c.cold.at(slot)
	return geo.Copy{Values: c.hot.at(slot)[:c.dim], Anchor: cold[:c.dim], Base: cold[c.dim:]}
}

func (c *Cache) resetState(slot int32) {
	hot := c.hot.at(slot)
	c.rule.InitState(hot[:c.dim], hot[c.dim:])
}

// ahead is how many rows are prefetched together. A cache outgrows the CPU's, and one at a time would wait for each.
const ahead = 16

// visit calls op with each position in slots, after prefetching its row, unless the slot is -1.
func (c *Cache) visit(slots []int32, cold bool, op func(i int, slot int32)) {
	for i, slot := range slots {
		if i%ahead == 0 {
			c.addrs = c.addrs[:0]
			for _, slot := range slots[i:min(i+ahead, len(slots))] {
				if slot < 0 {
					continue
				}
				if c.addrs = c.hot.lines(append(c.addrs, unsafe.Pointer(&c.entries[slot])), slot); cold {
					c.addrs = c.cold.lines(c.addrs, slot)
				}
			}
			kernel.Prefetch(c.addrs)
		}
		op(i, slot)
	}
}

func (c *Cache) partOf(id uint64) *part { return &c.parts[rowstore.PartitionOf(id, len(c.parts))] }

// vacancy returns a slot for a new row, evicting one that is not in use if the cache is full.
// If all are pinned, it grows past its limit or, unless it must, returns -1.
func (c *Cache) vacancy(must bool) int32 {
	if n := len(c.entries); n >= c.limit {
		for i := 0; i < 2*n && c.pinned+c.held < n; i++ {
			c.hand = (c.hand + 1) % int32(n)
			e := &c.entries[c.hand]
			if e.flags&(listed|held|used) == 0 {
				c.index.remove(e.id)
				delete(c.partOf(e.id).recheck, e.id)
				return c.hand
			}
			e.flags &^= used
		}
		if !must {
			return -1
		}
	}
	c.entries = append(c.entries, entry{})
	c.hot.reserve(len(c.entries))
	c.cold.reserve(len(c.entries))
	return int32(len(c.entries) - 1)
}

// Limit returns how many rows the cache holds.
func (c *Cache) Limit() int { return c.limit }

// SetRate changes the rule's rate.
func (c *Cache) SetRate(rate float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rule.SetRate(rate)
}

// Crowded reports whether the cache is full, and mostly of rows that must be sent before they can go.
func (c *Cache) Crowded() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.entries) >= c.limit && 4*c.pinned > 3*c.limit
}
