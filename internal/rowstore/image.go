package rowstore

import (
	"cmp"
	"math/bits"
	"unsafe"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/wire"
)

// Image returns all that the store holds: a head, and the rows as they lie in memory.
// Both are valid until its next change. The index is left out, since it is salted.
func (s *Store) Image() (head *wire.Image_Store, rows [][]byte) {
	head = &wire.Image_Store{
		Rows: uint32(s.used), Step: s.step, Hand: s.hand, Sweeper: s.sweeper, Newest: s.newest,
		Free: s.free + 1, Pushes: uint64(s.pushes), Aging: s.aging,
	}
	// Merely reserving makes the first bucket.
	if counts := s.admission.entries; len(counts) > bucketLen || len(counts) > 0 && counts[0] != 0 {
		head.Admission = kernel.Bytes(counts)
	}
	left := s.used * s.rows.stride
	for _, chunk := range s.rows.chunks {
		n := min(left, len(chunk))
		rows, left = append(rows, chunk[:n]), left-n
	}
	return head, rows
}

// Loader fills an empty store from an image. Until it is done, the store can only be closed.
type Loader struct {
	store   *Store
	head    *wire.Image_Store
	written int // bytes of rows
	free    int // rows
	done    bool
}

// Load begins to undo Image.
func (s *Store) Load(head *wire.Image_Store) (*Loader, error) {
	counts := len(head.GetAdmission())
	switch {
	case head == nil:
		return nil, invalid("a table has no rows")
	case int(head.Rows) > s.rows.limit || head.Newest >= max(head.Rows, 1):
		return nil, invalid("a table of up to %d rows has %d, and the newest is number %d", s.rows.limit, head.Rows, head.Newest)
	case counts > 0 && (counts < bucketBytes || counts > s.admission.maxBytes || bits.OnesCount(uint(counts)) != 1):
		return nil, invalid("a table has %d bytes of admission counts", counts)
	}
	if counts > 0 {
		if err := s.payFor(0, counts); err != nil {
			return nil, err
		}
		if err := s.admission.reserve(); err != nil {
			return nil, err
		}
		s.admission.entries = s.admission.entries[:counts/8]
		copy(s.admission.memory, head.Admission)
	}
	return &Loader{store: s, head: head}, nil
}

// Done reports whether Write has had every row.
func (l *Loader) Done() bool { return l.done }

// Write takes the next bytes of the rows, and returns those that follow them. It takes memory only for what has come.
func (l *Loader) Write(data []byte) (rest []byte, err error) {
	s, stride := l.store, l.store.rows.stride
	n := min(len(data), int(l.head.Rows)*stride-l.written)
	data, rest = data[:n], data[n:]
	rows := (l.written + n + stride - 1) / stride
	if err := s.payFor(rows, 0); err != nil {
		return nil, err
	}
	if err := cmp.Or(s.rows.reserve(rows), s.index.reserve(rows)); err != nil {
		return nil, err
	}
	offset := l.written
	for _, chunk := range s.rows.chunks {
		if offset < len(chunk) {
			data = data[copy(chunk[offset:], data):]
		}
		offset = max(0, offset-len(chunk))
	}
	for l.written += n; s.used < l.written/stride; {
		if err := l.enter(min(batchLen, l.written/stride-s.used)); err != nil {
			return nil, err
		}
	}
	if s.used == int(l.head.Rows) {
		return rest, l.finish()
	}
	return nil, nil
}

// enter puts the next n rows in the index.
func (l *Loader) enter(n int) error {
	s := l.store
	var slots [batchLen]unsafe.Pointer
	for i := range n {
		hash := s.index.hash(*idAt(s.rows.at(uint32(s.used + i))))
		seg := s.index.segment(hash)
		slots[i] = unsafe.Pointer(&seg.slots[seg.wrap(hash)])
	}
	kernel.Prefetch(slots[:n])
	for range n {
		number := s.extend()
		row := s.rows.at(number)
		if s.evicts && usageAt(row).frequency == 0 {
			l.free++
			continue
		}
		if s.confirm(*idAt(row), nil) != nil {
			return invalid("a table has two rows for id %d", *idAt(row))
		}
		if s.index.insert(*idAt(row), number); s.evicts && usageAt(row).frequency > 1 {
			s.frequent++
		}
	}
	return nil
}

func (l *Loader) finish() error {
	s, h := l.store, l.head
	row, left := h.Free-1, l.free
	for ; left > 0 && row < h.Rows && usageAt(s.rows.at(row)).frequency == 0; left-- {
		row = uint32(*idAt(s.rows.at(row)))
	}
	if row != noRow || left > 0 || l.free > 0 && s.maxAge == 0 {
		return invalid("a table's list of free rows is broken")
	}
	if max(h.Hand, h.Sweeper) > h.Rows {
		return invalid("a table's hands are past its %d rows", h.Rows)
	}
	s.SetStep(h.Step)
	s.hand, s.sweeper, s.newest, s.free, s.pushes, s.aging = h.Hand, h.Sweeper, h.Newest, h.Free-1, int(h.Pushes), h.Aging
	l.done = true
	return nil
}
