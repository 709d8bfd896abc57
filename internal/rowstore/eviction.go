package rowstore

import "unsafe"

const (
	usageLen     = 2 // words
	maxFrequency = 1<<16 - 1
	// idleSteps without a push let a row's frequency decay.
	idleSteps = 100
	// agingPushes to the store let every frequency decay once, which needs no steps.
	agingPushes = 32
	// sweepLen rows are checked for expiry for each new one, so that expired rows that are
	// not yet free stay under one in sweepLen.
	sweepLen = 8
	// maxSearch bounds the work of one eviction.
	maxSearch = 1024
)

// usage follows the id in each row of a table with MaxBytes or MaxAge.
type usage struct {
	frequency uint32 // pushes, halved as the hand passes; 0 marks a free row
	last      uint32 // the step of the last push
}

func usageAt(row unsafe.Pointer) *usage { return (*usage)(unsafe.Add(row, idBytes)) }

// eviction is the state behind MaxBytes and MaxAge.
type eviction struct {
	evicts  bool // rows have a usage
	limited bool // by MaxBytes
	maxAge  uint32
	step    uint64

	hand     uint32 // the next row to consider evicting
	sweeper  uint32 // the next row to check for expiry
	newest   uint32 // the last row added
	free     uint32 // a list of expired rows, linked through their ids
	frequent int    // rows with a frequency above 1
	pushes   int    // since the last aging lap began
	aging    bool   // this lap of the hand halves every frequency
}

func (e *eviction) now() uint32 { return uint32(e.step) }

func (e *eviction) age(row unsafe.Pointer) uint32 { return e.now() - usageAt(row).last }

func (e *eviction) expired(row unsafe.Pointer) bool { return e.maxAge > 0 && e.age(row) > e.maxAge }

func (e *eviction) live(row unsafe.Pointer) bool {
	return e.maxAge == 0 || usageAt(row).frequency != 0 && !e.expired(row)
}

func (e *eviction) setUsage(row unsafe.Pointer, frequency, last uint32) {
	if !e.evicts {
		return
	}
	u := usageAt(row)
	if u.frequency > 1 {
		e.frequent--
	}
	if frequency > 1 {
		e.frequent++
	}
	*u = usage{frequency: min(frequency, maxFrequency), last: last}
}

// reuse returns a row that is out of the index: an expired one, or at the limit an evicted
// one. It returns noRow if the store should grow instead.
func (s *Store) reuse() uint32 {
	if s.maxAge > 0 {
		s.sweep()
	}
	if n := s.free; n != noRow {
		s.free = uint32(*idAt(s.rows.at(n)))
		return n
	}
	if s.used < s.rows.limit {
		return noRow
	}
	n := s.victim()
	s.removals++
	s.index.remove(*idAt(s.rows.at(n)))
	return n
}

// sweep frees the expired ones among the next few rows.
func (s *Store) sweep() {
	for range min(sweepLen, s.used) {
		n := s.advance(&s.sweeper)
		if row := s.rows.at(n); usageAt(row).frequency != 0 && s.expired(row) {
			s.index.remove(*idAt(row))
			s.setUsage(row, 0, 0)
			*idAt(row), s.free = uint64(s.free), n
		}
	}
}

// victim moves a clock's hand to the next row that has been pushed only once. New rows go in
// behind the hand, so that is the oldest such row, whether or not steps advance.
//
// The hand halves the frequencies that it passes, but only on an aging lap, of idle rows, or
// while frequent rows leave new ones less than a quarter of the store. So a flood of ids that
// come once cannot wear down the rows in use, however many laps it drives.
func (s *Store) victim() uint32 {
	// Failing that, the rarest and then oldest row goes. In a long run of frequent rows, that is the newest.
	best, bestUsage := s.newest, *usageAt(s.rows.at(s.newest))
	for range maxSearch {
		n := s.advance(&s.hand)
		if n == 0 {
			if s.aging = s.pushes >= agingPushes; s.aging {
				s.pushes = 0
			}
		}
		row := s.rows.at(n)
		u := *usageAt(row)
		if u.frequency == 1 || s.expired(row) {
			return n
		}
		if u.frequency < bestUsage.frequency || u.frequency == bestUsage.frequency && s.age(row) > s.now()-bestUsage.last {
			best, bestUsage = n, u
		}
		if s.aging || s.age(row) > idleSteps || 4*s.frequent > 3*s.used {
			s.setUsage(row, u.frequency/2, u.last)
		}
	}
	return best
}

// advance returns the row at a cursor, and moves the cursor on round the store.
func (s *Store) advance(cursor *uint32) uint32 {
	if int(*cursor) >= s.used {
		*cursor = 0
	}
	*cursor++
	return *cursor - 1
}
