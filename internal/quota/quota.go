package quota

import (
	"sync/atomic"

	"github.com/braid-ml/braid/internal/protocol"
)

// Quota is safe for concurrent use. A nil Quota has no limit.
type Quota struct {
	limit int64
	used  atomic.Int64
}

// New returns a quota of so many bytes or, for 0, of four fifths of the machine's or cgroup's memory.
func New(limit int64) *Quota {
	if limit == 0 {
		limit = available() / 5 * 4
	}
	return &Quota{limit: limit}
}

// Limit returns the bytes that may be taken, or 0 for any.
func (q *Quota) Limit() int64 {
	if q == nil {
		return 0
	}
	return q.limit
}

// Used returns the bytes that are taken.
func (q *Quota) Used() int64 {
	if q == nil {
		return 0
	}
	return q.used.Load()
}

// Take counts n more bytes, or refuses them if they would pass the limit.
func (q *Quota) Take(n int64) error { return q.take(n, q.Limit()) }

func (q *Quota) take(n, ceiling int64) error {
	if q.try(n, ceiling) {
		return nil
	}
	return protocol.Errorf(protocol.ErrRefused,
		"no room for %d more bytes: the shard uses %d of its memory limit of %d; add shards, set MaxBytes on tables, or raise --max-memory (ShardConfig.MaxMemory)",
		n, q.Used(), q.limit)
}

func (q *Quota) try(n, ceiling int64) bool {
	for q != nil && n != 0 {
		used := q.used.Load()
		if q.limit > 0 && n > max(0, ceiling-used) {
			return false
		}
		if q.used.CompareAndSwap(used, used+n) {
			break
		}
	}
	return true
}

// Give undoes Take.
func (q *Quota) Give(n int64) {
	if q != nil && n != 0 {
		q.used.Add(-n)
	}
}
