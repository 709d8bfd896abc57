package rowstore

import (
	"errors"
	"slices"
	"testing"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/quota"
	"github.com/braid-ml/braid/sparse"
)

func charged(t *testing.T, c sparse.Config, limit int64) (*Store, *quota.Quota) {
	s, q := open(t, c), quota.New(limit)
	must(t, s.Charge(&quota.Account{Quota: q}))
	return s, q
}

// overfill pushes new rows until that is refused, and returns how many were taken.
func overfill(t *testing.T, s *Store, q *quota.Quota) (rows int) {
	t.Helper()
	const batch = 100
	for ; ; rows += batch {
		ids := span(rows, batch)
		err := s.Push(ids, slices.Repeat([]uint32{2}, batch), make([]float32, batch*s.dim), 0)
		if s.Bytes() > q.Used() || q.Used() > q.Limit() {
			t.Fatalf("%d rows take %d bytes, and %d of %d are paid", rows, s.Bytes(), q.Used(), q.Limit())
		}
		if err != nil {
			if !errors.Is(err, protocol.ErrRefused) || present(s, ids...) > 0 || s.Len() != rows {
				t.Fatalf("%v left %d rows of %d", err, s.Len(), rows)
			}
			return rows
		}
	}
}

func TestAStorePaysForWhatItHoldsUntilItIsClosed(t *testing.T) {
	for _, c := range []sparse.Config{{Dim: 1}, {Dim: 64}, {Dim: 8, Admit: 2}, {Dim: 8, MaxAge: 5}, {Dim: 8, MaxBytes: 64 << 20}} {
		s, q := charged(t, c, 1<<20)
		s.Mark(0)
		rows := overfill(t, s, q)
		push(t, s, 0, span(0, rows)...) // these need no room
		if used := s.Bytes(); used < q.Limit()/2 {
			t.Errorf("%+v was refused at %d bytes", c, used)
		}
		if s.Close(); q.Used() != 0 {
			t.Errorf("%+v left %d bytes taken", c, q.Used())
		}
	}
}

func TestExpiredRowsMakeRoomInAFullShard(t *testing.T) {
	s, q := charged(t, sparse.Config{Dim: 64, MaxAge: 5}, 1<<20)
	rows := overfill(t, s, q)
	for first := rows; first < 2*rows; first += 100 {
		push(t, s, 6, span(first, 100)...)
	}
	if s.Len() != rows || q.Used() > q.Limit() {
		t.Fatalf("%d rows took the place of %d, in %d bytes", s.Len(), rows, q.Used())
	}
}
