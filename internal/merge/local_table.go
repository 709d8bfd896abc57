package merge

import (
	"context"
	"slices"
	"sync"

	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/rowcache"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
)

// LocalTable is Table for the modes in which the rule runs on the trainer, on cached rows.
type LocalTable struct {
	Batch
	variable *wire.Variable
	dim      int
	cache    *rowcache.Cache
	fetch    FetchRows
	pushes   sync.Pool // of *summed
	localFlights
}

// summed is room for a push whose ids repeat, or that must be clipped.
type summed struct{ *rows }

func (s *summed) sum(rule *wire.Rule, ids []uint64, grads []float32, dim int) partition.Block {
	s.single(rule, ids, grads, dim)
	return partition.Block{IDs: s.IDs[0], Values: s.grads[0], Meta: s.counts[0]}
}

// FetchRows reads the rows of ids from the shards.
type FetchRows func(ctx context.Context, ids []uint64, rows []float32) error

// NewLocalTable returns a batch with an empty cache of about cacheBytes.
func NewLocalTable(config Config, v *wire.Variable, cacheBytes int64, fetch FetchRows) (*LocalTable, error) {
	cache, err := rowcache.New(v, len(config.Routes), cacheBytes)
	if err != nil {
		return nil, err
	}
	t := &LocalTable{variable: v, dim: int(v.Table.Dim), cache: cache, fetch: fetch, localFlights: newLocalFlights(config, v)}
	t.pushes.New = func() any { return &summed{newRows(1)} }
	t.init(config, t, 0)
	return t, nil
}

// Warm fetches rows that are not cached, for as many of the first ids as the cache holds.
func (t *LocalTable) Warm(ctx context.Context, ids []uint64) error {
	for ids := range slices.Chunk(ids[:min(len(ids), t.cache.Limit())], 32*protocol.RowsPerCall(t.dim)) {
		if err := t.Pull(ctx, ids, nil); err != nil {
			return err
		}
	}
	return nil
}

// Pull reads the working copies of rows, fetching those that are not cached. With nil rows, it only fetches.
func (t *LocalTable) Pull(ctx context.Context, ids []uint64, rows []float32) error {
	for {
		missing, ticket := t.cache.Read(ids, rows)
		if len(missing) == 0 {
			return nil
		}
		f, err := t.fetchAt(ctx, ids, missing, ticket)
		if err != nil {
			return err
		}
		if !t.cache.Keep(f) {
			continue
		}
		for i := 0; i < len(missing) && rows != nil; i++ {
			at, _ := slices.BinarySearch(f.IDs, ids[missing[i]])
			copy(rows[missing[i]*t.dim:][:t.dim], f.Rows[at*t.dim:])
		}
		return nil
	}
}

// fetchAt fetches the ids at some positions, in ascending order.
func (t *LocalTable) fetchAt(ctx context.Context, ids []uint64, positions []int, ticket rowcache.Ticket) (rowcache.Fetched, error) {
	f := rowcache.Fetched{Ticket: ticket, IDs: make([]uint64, len(positions))}
	for i, at := range positions {
		f.IDs[i] = ids[at]
	}
	slices.Sort(f.IDs)
	f.IDs = slices.Compact(f.IDs)
	f.Rows = make([]float32, len(f.IDs)*t.dim)
	return f, t.fetch(ctx, f.IDs, f.Rows)
}

// Push runs the rule on the working copies of rows. It waits for rows that are not cached, and for room.
func (t *LocalTable) Push(ctx context.Context, ids []uint64, grads []float32, _ float32) error {
	push := partition.Block{IDs: ids, Values: grads}
	var room *summed
	sum := func() {
		room = t.pushes.Get().(*summed)
		push = room.sum(t.variable.Rule, ids, grads, t.dim)
	}
	defer func() {
		if room != nil {
			t.pushes.Put(room)
		}
	}()
	if update.Clips(t.variable.Rule) {
		sum()
	}
	var fetched rowcache.Fetched
	for tries := 0; ; {
		err := t.enter(ctx, func() bool { return false })
		if err != nil {
			return err
		}
		switch t.cache.Apply(push, t.Step.Load(), fetched) {
		case rowcache.Applied:
			if !t.flying && t.cache.Crowded() {
				t.ask(Send | Rest)
			}
			t.accept()
			return nil
		case rowcache.Repeated:
			t.mu.Unlock()
			sum()
		case rowcache.Full:
			t.ask(Send | Rest)
			err = t.Await(ctx, t.leave())
		case rowcache.Missing:
			t.mu.Unlock()
			missing, ticket := t.cache.Read(ids, nil)
			if tries++; tries > 1 { // other goroutines evict these rows as fast as they come
				missing = make([]int, len(ids))
				for i := range missing {
					missing[i] = i
				}
			}
			fetched, err = t.fetchAt(ctx, ids, missing, ticket)
		}
		if err != nil {
			return err
		}
	}
}

// Forget drops the working copies of rows that were overwritten on the shards.
func (t *LocalTable) Forget(ids []uint64) { t.cache.Forget(ids) }

// SetRate changes the local rule's rate.
func (t *LocalTable) SetRate(rate float64) { t.cache.SetRate(rate) }

func (t *LocalTable) gather(func(int) bool) (bool, error) { return false, nil }
func (t *LocalTable) attached() bool                      { return false }

// cut does nothing: a copy of the rows would be outside the cache's limit, so each is read as it leaves.
func (t *LocalTable) cut(func(int) bool) {}

func (t *LocalTable) land() error {
	t.cache.Land()
	return nil
}
