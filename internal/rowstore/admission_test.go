package rowstore

import (
	"slices"
	"testing"

	"github.com/braid-ml/braid/sparse"
)

func TestAdmissionCountsExactlyWhileItHasRoom(t *testing.T) {
	s, ids := open(t, sparse.Config{Dim: 1, Admit: 3}), span(0, 100_000)
	for range 2 {
		if push(t, s, 0, ids...); s.Len() != 0 {
			t.Fatalf("%d ids were admitted early", s.Len())
		}
	}
	push(t, s, 0, ids...)
	if rows := pull(s, ids...); slices.Min(rows) != 1 || slices.Max(rows) != 1 {
		t.Errorf("rows hold %v to %v pushes, want the third alone", slices.Min(rows), slices.Max(rows))
	}
}

func TestAdmissionStaysBoundedAndStrictInAFlood(t *testing.T) {
	for _, test := range []struct {
		maxBytes, bound int64
		flood           int
	}{{0, maxAdmissionBytes + 1<<17, 70_000}, {1 << 20, 1 << 18, 4000}} {
		s := open(t, sparse.Config{Dim: 1, Admit: 20, MaxBytes: test.maxBytes})
		regular := span(0, 100)
		for round := 1; round <= 20; round++ {
			push(t, s, 0, slices.Concat(regular, span(round*1e6, test.flood))...)
		}
		if present(s, regular...) != 100 || s.Len() != 100 || s.Bytes() > test.bound {
			t.Errorf("%+v: %d rows in %d bytes, want the 100 regular ids", test, s.Len(), s.Bytes())
		}
	}
}
