package rowstore

import (
	"math/bits"
	"slices"

	"github.com/braid-ml/braid/internal/protocol"
)

// maxMarks is how many marks a store remembers. It forgets the one that was used longest ago.
const maxMarks = 8

// tracking knows which rows have changed since each of a few marks. It is one copy's own, and no part of an image.
type tracking struct {
	marks    []*Mark // the last used is last
	recent   rowSet  // changed since the newest mark was made
	removals uint64  // counts rows that went for another reason than the step
}

// Mark is a moment in the life of one store.
type Mark struct {
	// ID is random, and neither half of it is 0.
	ID uint64

	parent         uint64
	step, removals uint64
	changed        rowSet // between this mark and the newest
}

// rowSet has a bit for each row.
type rowSet []uint64

func (r *rowSet) fit(words int) {
	if words > len(*r) {
		*r = append(*r, make(rowSet, words-len(*r))...)
	}
}

func (r rowSet) word(i uint64) uint64 {
	if i < uint64(len(r)) {
		return r[i]
	}
	return 0
}

// NewMarkID returns an id that no store knows.
func NewMarkID() uint64 { return protocol.Unique() | 1<<32 | 1 }

// Mark begins to track changes. Its caller has a complete scan since the mark parent, if that is not 0,
// so the mark from which that scan started is of no more use.
func (s *Store) Mark(parent uint64) *Mark {
	if p := s.FindMark(parent, ^uint64(0)); p != nil {
		s.marks = slices.DeleteFunc(s.marks, func(m *Mark) bool { return m.ID == p.parent })
	}
	s.marks = slices.Delete(s.marks, 0, max(0, len(s.marks)+1-maxMarks))
	for _, m := range s.marks {
		m.changed.fit(len(s.recent))
		for i, word := range s.recent {
			m.changed[i] |= word
		}
	}
	clear(s.recent)
	m := &Mark{ID: NewMarkID(), parent: parent, step: s.step, removals: s.removals}
	s.marks = append(s.marks, m)
	s.settle()
	return m
}

// FindMark returns the mark whose id agrees with id in the bits of mask, or nil.
func (s *Store) FindMark(id, mask uint64) *Mark {
	i := slices.IndexFunc(s.marks, func(m *Mark) bool { return (m.ID^id)&mask == 0 })
	if i < 0 {
		return nil
	}
	m := s.marks[i]
	s.marks = append(slices.Delete(s.marks, i, i+1), m)
	return m
}

// Tells reports whether the rows that changed since a mark, which may be nil, are all that differs: whether none can have gone.
func (s *Store) Tells(since *Mark) bool {
	return since != nil && since.removals == s.removals && (s.maxAge == 0 || since.step == s.step)
}

// track notes the rows of ids as changed. It is a pass of its own, so that a store without marks pays nothing.
func (s *Store) track(ids []uint64) {
	if len(s.marks) == 0 {
		return
	}
	s.recent.fit((s.used + 63) / 64)
	for _, id := range ids {
		seg, i := s.index.find(id)
		if row := seg.row(i); row != noRow {
			s.recent[row/64] |= 1 << (row % 64)
		}
	}
}

// nextChanged returns the first row from one on that has changed since a mark, or s.used.
func (s *Store) nextChanged(since *Mark, row uint64) uint64 {
	for ; row < uint64(s.used); row = row&^63 + 64 {
		if word := (since.changed.word(row/64) | s.recent.word(row/64)) >> (row % 64); word != 0 {
			return row + uint64(bits.TrailingZeros64(word))
		}
	}
	return uint64(s.used)
}

func (t *tracking) markBytes() int {
	words := cap(t.recent)
	for _, m := range t.marks {
		words += cap(m.changed)
	}
	return 8 * words
}
