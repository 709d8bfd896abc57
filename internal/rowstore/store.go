package rowstore

import (
	"unsafe"

	"github.com/braid-ml/braid/internal/quota"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
)

const idBytes = 8

// Store holds one partition of one table. It is not safe for concurrent use, and must be closed.
type Store struct {
	dim, stateLen int
	header        int // bytes of a row before its values
	updater       *update.Updater
	initial       initializer

	rows      arena
	used      int // rows handed out, free ones included
	index     index
	admission admission
	eviction
	tracking
	charge
}

// New returns an empty store for one of a table's partitions, which share MaxBytes evenly.
func New(v *wire.Variable, partitions int) (*Store, error) {
	t := v.GetTable()
	if err := checkTable(t); err != nil {
		return nil, err
	}
	if partitions < 1 {
		return nil, invalid("a table has %d partitions, want at least 1", partitions)
	}
	updater, err := update.New(v.Rule)
	if err != nil {
		return nil, err
	}
	s := &Store{
		dim: int(t.Dim), stateLen: updater.StateLen(int(t.Dim)), header: idBytes + 4*MetaLen(v),
		updater: updater, initial: newInitializer(v), charge: charge{account: new(quota.Account)},
		eviction: eviction{evicts: MetaLen(v) > 0, limited: t.MaxBytes > 0, maxAge: uint32(t.MaxAge), free: noRow},
	}
	stride := s.header + 4*(s.dim+s.stateLen)
	b, err := newBudget(t, stride, partitions)
	if err != nil {
		return nil, err
	}
	s.rows = newArena(stride, b.rows)
	s.index = newIndex(&s.rows)
	s.admission = admission{threshold: uint64(t.Admit), maxBytes: b.admissionBytes}
	return s, nil
}

func idAt(row unsafe.Pointer) *uint64 { return (*uint64)(row) }

func (s *Store) values(row unsafe.Pointer) []float32 {
	return unsafe.Slice((*float32)(unsafe.Add(row, s.header)), s.dim)
}

func (s *Store) valuesAndState(row unsafe.Pointer) (values, state []float32) {
	both := unsafe.Slice((*float32)(unsafe.Add(row, s.header)), s.dim+s.stateLen)
	return both[:s.dim], both[s.dim:]
}

// Pull copies the rows of ids into rows. A missing row reads as its initial values.
// It makes and renews nothing.
func (s *Store) Pull(ids []uint64, rows []float32) { s.read(ids, rows, nil) }

// Lookup is like [Store.Pull], but a missing row reads as zeros. It sets found[i] to 1 or 0.
func (s *Store) Lookup(ids []uint64, rows []float32, found []byte) {
	s.read(ids, rows, found[:len(ids)])
}

func (s *Store) read(ids []uint64, rows []float32, found []byte) {
	var g guesses
	for i, id := range ids {
		if i%batchLen == 0 {
			s.guess(ids[i:min(i+batchLen, len(ids))], &g)
		}
		row := g[i%batchLen]
		if row != nil && *idAt(row) != id {
			row = s.confirm(id, nil)
		}
		dst := rows[i*s.dim : (i+1)*s.dim]
		switch {
		case row != nil && !s.expired(row):
			copy(dst, s.values(row))
			if found != nil {
				found[i] = 1
			}
		case found != nil:
			clear(dst)
			found[i] = 0
		default:
			s.initial.fill(dst, id)
		}
	}
}

// Push applies a gradient to each of ids, making the rows that admission lets in.
// counts[i] is the number of pushes merged into the i'th; nil means one each.
// After an error, nothing has been applied.
func (s *Store) Push(ids []uint64, counts []uint32, grads []float32, step uint64) error {
	if len(grads) != len(ids)*s.dim {
		return invalid("got %d values for %d ids of dim %d", len(grads), len(ids), s.dim)
	}
	return s.Change(ids, counts, step, func(i int, values, state []float32, _ bool) {
		s.updater.Apply(values, state, grads[i*s.dim:(i+1)*s.dim])
	})
}

// Amend is Push, but a gradient with a count of 0 belongs to earlier pushes, and makes no update of its own.
func (s *Store) Amend(ids []uint64, counts []uint32, grads []float32, step uint64) error {
	if len(grads) != len(ids)*s.dim || len(counts) != len(ids) {
		return invalid("got %d values and %d counts for %d ids of dim %d", len(grads), len(counts), len(ids), s.dim)
	}
	return s.Change(ids, counts, step, func(i int, values, state []float32, _ bool) {
		if grad := grads[i*s.dim:][:s.dim]; counts[i] == 0 {
			s.updater.Amend(values, state, grad)
		} else {
			s.updater.Apply(values, state, grad)
		}
	})
}

// Change is Push with the caller's own arithmetic. It calls change for the i'th id
// if that has a row or is admitted, and says whether the row was just made.
func (s *Store) Change(ids []uint64, counts []uint32, step uint64, change func(i int, values, state []float32, made bool)) error {
	if len(counts) != 0 && len(counts) != len(ids) {
		return invalid("got %d counts for %d ids", len(counts), len(ids))
	}
	s.SetStep(step) // first, or a full store would never see its rows expire
	if err := s.Reserve(ids); err != nil {
		return err
	}
	s.pushes++
	var g guesses
	for i, id := range ids {
		if i%batchLen == 0 {
			s.guess(ids[i:min(i+batchLen, len(ids))], &g)
		}
		count := uint32(1)
		if len(counts) > 0 {
			count = max(1, counts[i])
		}
		row := s.confirm(id, g[i%batchLen])
		made := row == nil || s.expired(row)
		if made {
			if !s.admission.admit(id, count) {
				continue
			}
			if row == nil {
				row = s.add(id)
			}
			values, state := s.valuesAndState(row)
			s.initial.fill(values, id)
			s.updater.InitState(values, state)
			s.setUsage(row, count, s.now())
		} else if s.evicts {
			s.setUsage(row, usageAt(row).frequency+min(count, maxFrequency), s.now())
		}
		values, state := s.valuesAndState(row)
		change(i, values, state, made)
	}
	s.wrote(ids)
	return nil
}

// wrote ends a call that changed the rows of ids.
func (s *Store) wrote(ids []uint64) {
	s.track(ids)
	if s.used > s.paidRows || s.admission.maxBytes > 0 || len(s.marks) > 0 {
		s.settle()
	}
}

// add returns a row for an id that has none. The caller sets its usage, values and state.
func (s *Store) add(id uint64) unsafe.Pointer {
	n := s.reuse()
	if n == noRow {
		n = s.extend()
	}
	s.newest = n
	row := s.rows.at(n)
	*idAt(row) = id
	s.index.insert(id, n)
	return row
}

// extend hands out a row that has never been used.
func (s *Store) extend() uint32 {
	if s.used++; s.used > s.index.shape.holds() {
		s.index.grow()
	}
	return uint32(s.used - 1)
}

// Step returns the highest step that the store has been told.
func (s *Store) Step() uint64 { return s.step }

// SetRate changes the rule's base rate.
func (s *Store) SetRate(rate float64) { s.updater.SetRate(rate) }

// SetStep tells the store the job's step, for the schedule and for MaxAge, as Push and Set do.
// An earlier step is ignored.
func (s *Store) SetStep(step uint64) {
	s.step = max(s.step, step)
	s.updater.SetStep(step)
}

// Len returns the number of rows. Under MaxAge it has to look at each.
func (s *Store) Len() int {
	if s.maxAge == 0 {
		return s.used
	}
	n := 0
	for i := range uint32(s.used) {
		if s.live(s.rows.at(i)) {
			n++
		}
	}
	return n
}

// Bytes returns the memory that the store takes.
func (s *Store) Bytes() int64 {
	return int64(fixedBytes + s.rows.bytes(s.used) + s.index.bytes(s.used) + s.admission.bytes())
}

// Close releases the rows and leaves the store empty. It may be repeated.
func (s *Store) Close() {
	s.rows.close()
	s.index.memory.close()
	s.admission.close()
	s.account.Adjust(-s.paid)
	s.charge, s.tracking = charge{account: s.account}, tracking{}
	s.used, s.index = 0, newIndex(&s.rows)
	s.eviction = eviction{evicts: s.evicts, limited: s.limited, maxAge: s.maxAge, free: noRow}
}
