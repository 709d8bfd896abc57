package rowstore

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

// testingT is what testing.TB and rapid.T share.
type testingT interface {
	Helper()
	Fatal(...any)
	Cleanup(func())
}

// open returns a store that is a whole table. The rule defaults to SGD at rate 1.
func open(t testingT, c sparse.Config) *Store {
	t.Helper()
	if c.Rule == nil {
		c.Rule = optim.SGD{Rate: 1}
	}
	v, err := Encode("table", c)
	must(t, err)
	s, err := New(v, 1)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func must(t testingT, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// span returns n ids counting from first.
func span(first, n int) []uint64 {
	ids := make([]uint64, n)
	for i := range ids {
		ids[i] = uint64(first + i)
	}
	return ids
}

// push sends gradients of -1, so that under the default rule a row counts its pushes.
func push(t testingT, s *Store, step int, ids ...uint64) {
	t.Helper()
	must(t, s.Push(ids, nil, slices.Repeat([]float32{-1}, len(ids)*s.dim), uint64(step)))
}

func pull(s *Store, ids ...uint64) []float32 {
	rows := make([]float32, len(ids)*s.dim)
	s.Pull(ids, rows)
	return rows
}

// present returns how many of ids have a row.
func present(s *Store, ids ...uint64) (n int) {
	found := make([]byte, len(ids))
	s.Lookup(ids, make([]float32, len(ids)*s.dim), found)
	for _, f := range found {
		n += int(f)
	}
	return n
}

func dump(s *Store) Block {
	b, _, _ := s.ScanSince(nil, 0, math.MaxInt, true)
	return b
}

func TestRowsSurviveGrowth(t *testing.T) {
	const n, batch = 300_000, 1000
	s := open(t, sparse.Config{Dim: 2})
	ids, grads := make([]uint64, n), make([]float32, 2*n)
	for i := range ids {
		ids[i], grads[2*i], grads[2*i+1] = uint64(i)<<40, -float32(i), -1
	}
	for i := 0; i < n; i += batch {
		must(t, s.Push(ids[i:i+batch], nil, grads[2*i:2*(i+batch)], 0))
		if old := i / 2; pull(s, ids[old])[0] != float32(old) {
			t.Fatalf("row %d is lost at %d rows", old, i)
		}
	}
	for i, got := range pull(s, ids...) {
		if got != -grads[i] {
			t.Fatalf("value %d is %v, want %v", i, got, -grads[i])
		}
	}
	if s.Len() != n || present(s, span(1, n)...) != 0 {
		t.Errorf("Len is %d, want %d, or ids that were never pushed have rows", s.Len(), n)
	}
}

func TestWidestRows(t *testing.T) {
	s := open(t, sparse.Config{Dim: maxDim, Rule: optim.Adam{Rate: 1}})
	push(t, s, 0, span(0, 9)...)
	if rows := pull(s, span(0, 9)...); slices.Min(rows) < 0.999 || slices.Max(rows) > 1.001 {
		t.Errorf("values run from %v to %v, want 1", slices.Min(rows), slices.Max(rows))
	}
}

func TestScanSeesEachLastingRowOnceWhileTheStoreChanges(t *testing.T) {
	s := open(t, sparse.Config{Dim: 1, MaxAge: 2})
	lasting, seen := span(0, 5000), map[uint64]int{}
	push(t, s, 0, lasting...)
	for step, cursor, done := 1, uint64(0), false; !done; step++ {
		var b Block
		b, cursor, done = s.ScanSince(nil, cursor, 200, false)
		if len(b.IDs) > 200 || b.Meta != nil {
			t.Fatalf("a page has %d rows and metadata %v", len(b.IDs), b.Meta)
		}
		for _, id := range b.IDs {
			seen[id]++
		}
		push(t, s, step, slices.Concat(lasting, span(step*1e4, 2000))...)
	}
	for _, id := range lasting {
		if seen[id] != 1 {
			t.Fatalf("id %d appeared %d times", id, seen[id])
		}
	}
}

func TestACopyTrainsAndAgesAsItsOriginal(t *testing.T) {
	c := sparse.Config{Dim: 3, Rule: optim.Adam{Rate: 0.1}, Init: sparse.Normal{Std: 1}, MaxAge: 10}
	original, restored := open(t, c), open(t, c)
	for step := range 8 {
		push(t, original, step, span(10*step, 30)...)
	}
	must(t, restored.Set(dump(original), 7))
	for _, s := range []*Store{original, restored} {
		push(t, s, 14, span(60, 20)...)
	}
	if got, want := dump(restored), dump(original); len(want.IDs) != 60 || !reflect.DeepEqual(got, want) {
		t.Errorf("the copy holds %v, want the 60 rows %v", got, want)
	}
}

func TestSetKeepsARowFromALaterStep(t *testing.T) {
	s := open(t, sparse.Config{Dim: 1, MaxAge: 5})
	must(t, s.Set(Block{IDs: []uint64{1}, Values: []float32{1}, Meta: []uint32{0, 102}}, 100))
	if got := dump(s).Meta; !slices.Equal(got, []uint32{1, 100}) {
		t.Errorf("its metadata is %v, want a push at step 100", got)
	}
}

func TestRateAndScheduleReachTheRule(t *testing.T) {
	s := open(t, sparse.Config{Dim: 1, Rule: optim.SGD{Rate: 1, Schedule: optim.Linear{Steps: 4}}})
	s.SetRate(8)
	if push(t, s, 3, 7); pull(s, 7)[0] != 2 {
		t.Errorf("got %v, want a quarter of the new rate", pull(s, 7))
	}
}

func TestWrongLengthsChangeNothing(t *testing.T) {
	s := open(t, sparse.Config{Dim: 2, Rule: optim.Adagrad{Rate: 1}, MaxAge: 5})
	ids, two, three := []uint64{1}, make([]float32, 2), make([]float32, 3)
	for i, err := range []error{
		s.Push(ids, nil, three, 0),
		s.Push(ids, []uint32{1, 1}, two, 0),
		s.Set(Block{IDs: ids, Values: three}, 0),
		s.Set(Block{IDs: ids, Values: two, State: three}, 0),
		s.Set(Block{IDs: ids, Values: two, Meta: []uint32{1}}, 0),
	} {
		if !errors.Is(err, protocol.ErrInvalid) || s.Len() != 0 {
			t.Errorf("call %d: got %v and %d rows, want ErrInvalid and none", i, err, s.Len())
		}
	}
}

func TestSteadyCallsAllocateNothing(t *testing.T) {
	s := open(t, sparse.Config{Dim: 4, Rule: optim.Adagrad{Rate: 1}, Admit: 2, MaxAge: 9})
	ids, rows := span(0, 100), make([]float32, 400)
	call := func() {
		must(t, s.Push(ids, nil, rows, 0))
		s.Pull(ids, rows)
	}
	call()
	if n := testing.AllocsPerRun(10, call); n != 0 {
		t.Errorf("a push and a pull allocate %v times", n)
	}
}

func TestCloseEmptiesTheStore(t *testing.T) {
	s := open(t, sparse.Config{Dim: 16, MaxAge: 1})
	empty := s.Bytes()
	push(t, s, 0, span(0, 20_000)...)
	s.Close()
	if s.Bytes() != empty || empty > 4096 || s.Len() != 0 || present(s, 0) != 0 {
		t.Errorf("it has %d rows and %d bytes, and had %d bytes when new", s.Len(), s.Bytes(), empty)
	}
}
