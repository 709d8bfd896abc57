package rowstore

import (
	"maps"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	_ "github.com/braid-ml/braid/internal/seeded"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

// model is a table as two maps.
type model struct {
	sparse.Config
	updater *update.Updater
	initial initializer
	step    uint64
	rows    map[uint64]*modelRow
	waiting map[uint64]int
}

type modelRow struct {
	values, state   []float32
	frequency, last uint32
}

func (m *model) advance(steps uint64) {
	m.step += steps
	maps.DeleteFunc(m.rows, func(_ uint64, r *modelRow) bool { return m.MaxAge > 0 && uint32(m.step)-r.last > uint32(m.MaxAge) })
}

func (m *model) set(id uint64, values []float32) *modelRow {
	r := &modelRow{values: slices.Clone(values), state: make([]float32, m.updater.StateLen(m.Dim)), last: uint32(m.step)}
	m.updater.InitState(r.values, r.state)
	m.rows[id] = r
	return r
}

func (m *model) pull(id uint64) []float32 {
	if r := m.rows[id]; r != nil {
		return r.values
	}
	values := make([]float32, m.Dim)
	m.initial.fill(values, id)
	return values
}

func (m *model) push(id uint64, count uint32, grad []float32) {
	r := m.rows[id]
	if r == nil {
		if m.waiting[id] += int(count); m.waiting[id] < m.Admit {
			return
		}
		delete(m.waiting, id)
		r = m.set(id, m.pull(id))
	}
	m.updater.Apply(r.values, r.state, grad)
	r.frequency, r.last = r.frequency+count, uint32(m.step)
}

func TestStoreMatchesAMap(t *testing.T) {
	anyID := rapid.OneOf(rapid.Uint64Range(0, 300), rapid.Uint64Range(math.MaxUint64-3, math.MaxUint64), rapid.Uint64())
	rapid.Check(t, func(t *rapid.T) {
		c := sparse.Config{
			Dim:    rapid.SampledFrom([]int{1, 3, 16}).Draw(t, "dim"),
			Rule:   rapid.SampledFrom([]optim.Rule{optim.SGD{Rate: 0.5}, optim.Adam{Rate: 0.1}, optim.FTRL{Rate: 1, L1: 1}}).Draw(t, "rule"),
			Init:   rapid.SampledFrom([]sparse.Init{nil, sparse.Uniform{Scale: 1}}).Draw(t, "init"),
			Admit:  rapid.IntRange(0, 4).Draw(t, "admit"),
			MaxAge: rapid.IntRange(0, 5).Draw(t, "max age"),
		}
		s := open(t, c)
		m := &model{Config: c, updater: open(t, c).updater, initial: s.initial, rows: map[uint64]*modelRow{}, waiting: map[uint64]int{}}
		m.step = rapid.SampledFrom([]uint64{0, math.MaxUint32 - 5}).Draw(t, "first step")
		floats := func(t *rapid.T, rows int) []float32 {
			x := make([]float32, rows*c.Dim)
			shift := rapid.IntRange(0, 6).Draw(t, "shift")
			for i := range x {
				x[i] = float32((i+shift)%7 - 3)
			}
			return x
		}
		t.Repeat(map[string]func(*rapid.T){
			"step": func(t *rapid.T) {
				m.advance(rapid.Uint64Range(1, 3).Draw(t, "steps"))
				s.SetStep(m.step)
			},
			"push": func(t *rapid.T) {
				ids := slices.Concat(span(rapid.IntRange(0, 300).Draw(t, "first"), rapid.IntRange(0, 100).Draw(t, "n")), rapid.SliceOf(anyID).Draw(t, "ids"))
				slices.Sort(ids)
				ids = slices.Compact(ids)
				count, grads := rapid.Uint32Range(1, 3).Draw(t, "count"), floats(t, len(ids))
				must(t, s.Push(ids, slices.Repeat([]uint32{count}, len(ids)), grads, m.step))
				for i, id := range ids {
					m.push(id, count, grads[i*c.Dim:][:c.Dim])
				}
			},
			"set": func(t *rapid.T) {
				ids := rapid.SliceOf(anyID).Draw(t, "ids")
				values := floats(t, len(ids))
				must(t, s.Set(Block{IDs: ids, Values: values}, m.step))
				for i, id := range ids {
					m.set(id, values[i*c.Dim:][:c.Dim]).frequency = 1
				}
			},
			"read": func(t *rapid.T) {
				ids := append(span(0, 400), rapid.SliceOf(anyID).Draw(t, "ids")...)
				pulled, looked, found := pull(s, ids...), floats(t, len(ids)), slices.Repeat([]byte{9}, len(ids))
				s.Lookup(ids, looked, found)
				for i, id := range ids {
					want, wantFound := m.pull(id), byte(1)
					if got := pulled[i*c.Dim:][:c.Dim]; !slices.Equal(got, want) {
						t.Fatalf("Pull of %d gave %v, want %v", id, got, want)
					}
					if m.rows[id] == nil {
						want, wantFound = make([]float32, c.Dim), 0
					}
					if got := looked[i*c.Dim:][:c.Dim]; !slices.Equal(got, want) || found[i] != wantFound {
						t.Fatalf("Lookup of %d gave %v, %d, want %v, %d", id, got, found[i], want, wantFound)
					}
				}
			},
			"": func(t *rapid.T) { m.compare(t, s) },
		})
	})
}

func (m *model) compare(t *rapid.T, s *Store) {
	b, left := dump(s), maps.Clone(m.rows)
	for i, id := range b.IDs {
		r := left[id]
		if r == nil || !slices.Equal(b.Values[i*s.dim:][:s.dim], r.values) || !slices.Equal(b.State[i*s.stateLen:][:s.stateLen], r.state) ||
			m.MaxAge > 0 && !slices.Equal(b.Meta[2*i:][:2], []uint32{r.frequency, r.last}) {
			t.Fatalf("row %d of %v is not %+v", i, b, r)
		}
		delete(left, id)
	}
	if len(left) > 0 || s.Len() != len(m.rows) {
		t.Fatalf("Scan missed %d rows; Len is %d, want %d", len(left), s.Len(), len(m.rows))
	}
}
