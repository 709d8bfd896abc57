package partition

import (
	"cmp"
	"slices"
)

const (
	// maxChanges bounds a log at about 30 MB. A follower that it has to leave behind fetches all its rows again.
	maxChanges = 1 << 18
	// ChangesPerCall bounds the ids in one answer.
	ChangesPerCall = 1 << 15
)

// changeLog says which rows have changed since a cursor. It holds each row's latest change only,
// and only until all followers, the trainers with a cache of the table, have passed it.
type changeLog struct {
	followers map[uint64]uint64 // their cursors, by session
	entries   []change          // oldest first
	latest    map[uint64]int    // where each id's entry is
	last      uint64            // the number of the newest change
	forgotten uint64            // and of the newest that was dropped
	tidyAt    int
}

type change struct {
	id, number uint64
	writer     uint64 // the session that needs no telling, or 0
	foreign    uint64 // the number of the row's last change by another
	superseded bool
}

func (l *changeLog) retain(sessions []uint64) {
	if retain(l.followers, sessions); len(l.followers) == 0 {
		*l = changeLog{last: l.last, forgotten: l.last}
	}
}

func (l *changeLog) recordAll(ids []uint64) {
	if len(l.followers) > 0 {
		for _, id := range ids {
			l.record(id, 0)
		}
	}
}

func (l *changeLog) record(id, writer uint64) {
	if len(l.followers) == 0 {
		return
	}
	if len(l.entries) >= l.tidyAt {
		l.tidy()
	}
	l.last++
	c := change{id: id, number: l.last, writer: writer}
	if at, ok := l.latest[id]; ok {
		previous := &l.entries[at]
		if previous.superseded, c.foreign = true, previous.foreign; previous.writer != writer {
			c.foreign = previous.number
		}
	}
	l.latest[id], l.entries = len(l.entries), append(l.entries, c)
}

func (l *changeLog) tidy() {
	passed := l.last
	for _, cursor := range l.followers {
		passed = min(passed, cursor)
	}
	l.forgotten = max(l.forgotten, passed)
	l.entries = slices.DeleteFunc(l.entries, func(c change) bool { return c.superseded || c.number <= passed })
	if excess := len(l.entries) - maxChanges; excess > 0 {
		l.forgotten = l.entries[excess-1].number
		l.entries = slices.Delete(l.entries, 0, excess)
	}
	if clear(l.latest); l.latest == nil {
		l.latest = map[uint64]int{}
	}
	for at, c := range l.entries {
		l.latest[c.id] = at
	}
	l.tidyAt = len(l.entries) + min(max(4*len(l.entries), 1024), maxChanges/2)
}

// contested reports whether others than session may have changed a row after a cursor.
func (l *changeLog) contested(id, session, cursor uint64) bool {
	if _, follows := l.followers[session]; !follows || cursor < l.forgotten {
		return true
	}
	at, ok := l.latest[id]
	return ok && l.entries[at].news(session, cursor)
}

func (c *change) news(session, cursor uint64) bool {
	return c.writer != session && c.number > cursor || c.foreign > cursor
}

// follow notes that a session has had the changes up to start, and reports whether the later ones are known.
func (l *changeLog) follow(session, start uint64) bool {
	_, known := l.followers[session]
	if known = known && start >= l.forgotten; !known {
		start = l.last
	}
	if l.followers == nil {
		l.followers = map[uint64]uint64{}
	}
	l.followers[session] = start
	return known
}

// since returns, ascending, the page at a cursor of the ids that others than session changed after start,
// and the cursor that follows. If it cannot know, as for a session's first call, it reports forgotten instead.
func (l *changeLog) since(session, start, cursor uint64) (ids []uint64, next uint64, forgotten bool) {
	if !l.follow(session, start) {
		return nil, l.last, true
	}
	next = l.last
	from, _ := slices.BinarySearchFunc(l.entries, cursor+1, func(c change, number uint64) int { return cmp.Compare(c.number, number) })
	for _, c := range l.entries[from:] {
		if !c.superseded && c.news(session, start) {
			if ids = append(ids, c.id); len(ids) == ChangesPerCall {
				next = c.number
				break
			}
		}
	}
	slices.Sort(ids)
	return ids, next, false
}
