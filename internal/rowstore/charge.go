package rowstore

import (
	"cmp"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/quota"
)

// charge is what a store has taken from its account. Rows are paid for ahead, by at most one call's worth.
type charge struct {
	account  *quota.Account
	paidRows int
	paid     int64
}

// Charge makes an empty store pay for its memory from an account, until it is closed.
func (s *Store) Charge(account *quota.Account) error {
	s.charge = charge{account: account}
	return s.payFor(0, 0)
}

// due returns what is still to pay for so many rows, and so many bytes besides.
func (s *Store) due(rows, extra int) int64 {
	rows = max(rows, s.paidRows)
	total := fixedBytes + s.rows.bytes(rows) + s.index.bytes(rows) + s.admission.bytes() + s.markBytes() + extra
	return int64(total) - s.paid
}

func (s *Store) payFor(rows, extra int) error {
	due := s.due(rows, extra)
	if err := s.account.Grow(due); err != nil {
		return err
	}
	s.paid, s.paidRows = s.paid+due, max(rows, s.paidRows)
	return nil
}

// settle pays for what could only be estimated beforehand.
func (s *Store) settle() {
	due := s.due(s.used, 0)
	s.account.Adjust(due)
	s.paid, s.paidRows = s.paid+due, max(s.used, s.paidRows)
}

// Reserve makes sure that pushing all of the lists of ids cannot fail. It changes nothing that the store holds.
func (s *Store) Reserve(lists ...[]uint64) error {
	n := 0
	for _, ids := range lists {
		n += len(ids)
	}
	if s.used+n > s.rows.limit && !s.limited {
		return protocol.Errorf(protocol.ErrRefused, "a partition holds at most %d rows; add shards or set MaxBytes", maxRows)
	}
	rows := min(s.used+n, s.rows.limit)
	if err := s.pay(rows, lists); err != nil {
		return err
	}
	return cmp.Or(s.rows.reserve(rows), s.index.reserve(rows), s.admission.reserve())
}

// pay assumes that every id is new, and looks only when memory is short.
func (s *Store) pay(rows int, lists [][]uint64) error {
	counts := s.admission.growth()
	if rows <= s.paidRows && counts == 0 {
		return nil
	}
	if due := s.due(rows, counts); s.account.Spare(due) {
		s.paid, s.paidRows = s.paid+due, max(rows, s.paidRows)
		return nil
	}
	missing := 0
	for _, ids := range lists {
		for _, id := range ids {
			if s.confirm(id, nil) == nil {
				missing++
			}
		}
	}
	if missing == 0 {
		return nil
	}
	return s.payFor(min(s.used+missing-s.reusable(missing), s.rows.limit), counts)
}

// reusable estimates how many of n new rows would take the place of expired ones.
func (s *Store) reusable(n int) (found int) {
	if s.maxAge == 0 {
		return 0
	}
	for row := s.free; row != noRow && found < n; row = uint32(*idAt(s.rows.at(row))) {
		found++
	}
	sweeper := s.sweeper
	for range min(n*sweepLen, s.used) {
		if row := s.rows.at(s.advance(&sweeper)); usageAt(row).frequency != 0 && s.expired(row) {
			found++
		}
	}
	return min(found, n)
}
