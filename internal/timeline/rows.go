package timeline

import (
	"container/heap"
	"time"
)

// rows spreads one track's spans over as few rows as keep them apart. Viewers hide or cut spans of one
// thread that overlap without nesting, as asynchronous operations do.
type rows struct {
	busy queue // by when they end
	free queue // by number, so that the top rows fill first
}

// place returns the row, from 0, of a span that begins no earlier than those before it.
func (r *rows) place(s span) int {
	for len(r.busy) > 0 && r.busy[0].key <= s.Began {
		row := heap.Pop(&r.busy).(entry).row
		heap.Push(&r.free, entry{time.Duration(row), row})
	}
	row := len(r.busy)
	if len(r.free) > 0 {
		row = heap.Pop(&r.free).(entry).row
	}
	heap.Push(&r.busy, entry{s.Ended, row})
	return row
}

type entry struct {
	key time.Duration
	row int
}

// queue is a heap with the least key on top.
type queue []entry

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].key < q[j].key }
func (q queue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(e any)        { *q = append(*q, e.(entry)) }

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
