package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/rowstore"
	"github.com/braid-ml/braid/optim"
)

const historyPartitions = 4

// history is a job that changes at random between saves. Each row, block and blob is filled
// with the number of the change that last wrote it. The changes depend only on the seed.
type history struct {
	random *rand.Rand
	size   int64 // of the dense variable
	dim    int
	state
	changes float32
}

type state struct {
	step   uint64
	blocks []float32
	rows   map[uint64]float32
	blob   float32
}

func (s state) clone() state {
	return state{s.step, slices.Clone(s.blocks), maps.Clone(s.rows), s.blob}
}

func newHistory(seed uint64) *history { return sizedHistory(seed, 2*DenseBlock+3, 3) }

func sizedHistory(seed uint64, size int64, dim int) *history {
	blocks := make([]float32, (size+DenseBlock-1)/DenseBlock)
	return &history{random: rand.New(rand.NewPCG(seed, 0)), size: size, dim: dim, state: state{blocks: blocks, rows: map[uint64]float32{}}}
}

func (h *history) change() float32 { h.changes++; return h.changes }

func (h *history) row(id uint64, x float32) Block {
	return Block{[]uint64{id}, slices.Repeat([]float32{x}, h.dim), []float32{-x}, []uint32{uint32(x), uint32(id)}}
}

// advance takes a step, and writes it to w unless that is nil: only the changes, if w amends.
func (h *history) advance(w *Writer) error {
	h.step++
	changed := make([]bool, len(h.blocks))
	for i := range changed {
		if changed[i] = h.random.IntN(6) == 0; changed[i] {
			h.blocks[i] = h.change()
		}
	}
	var replaced []int
	if p := h.random.IntN(3 * historyPartitions); p < historyPartitions {
		replaced = []int{p}
		maps.DeleteFunc(h.rows, func(id uint64, _ float32) bool {
			return rowstore.PartitionOf(id, historyPartitions) == p && id%3 == h.step%3
		})
	}
	var pushed []Block // some ids more than once
	for range h.random.IntN(20) {
		id := h.random.Uint64N(40)
		h.rows[id] = h.change()
		pushed = append(pushed, h.row(id, h.rows[id]))
	}
	published := h.random.IntN(2) == 0
	if published {
		h.blob = h.change()
	}
	if w == nil {
		return nil
	}

	// A writer's first error stands, so that Commit returns it.
	whole := w.base == nil
	if whole || published {
		_ = w.Blob("position", fmt.Append(nil, h.blob))
	} else {
		_ = w.KeepBlob("position")
	}
	_ = w.Variable(dense("w", optim.SGD{Rate: float64(h.step)}, h.size))
	for i, n := range cut(h.size, DenseBlock) {
		if whole || changed[i] {
			_ = w.Append(Block{Values: slices.Repeat(h.blocks[i:i+1], n)})
		} else {
			_ = w.KeepBlock()
		}
	}
	_ = w.Variable(table("emb", optim.RowAdagrad{Rate: 1}, uint32(h.dim), 100))
	if !whole {
		for _, b := range pushed {
			_ = w.Append(b)
		}
		_ = w.KeepRows(historyPartitions, replaced)
	}
	for _, id := range slices.Sorted(maps.Keys(h.rows)) {
		if whole || slices.Contains(replaced, rowstore.PartitionOf(id, historyPartitions)) {
			_ = w.Append(h.row(id, h.rows[id]))
		}
	}
	return w.Commit()
}

// save takes a step, and adds it to the series of "job" under root.
func (h *history) save(ctx context.Context, root, origin string, keep int) (path string, err error) {
	s, err := LockSeries(root, "job", keep)
	if err != nil {
		return "", err
	}
	defer s.Close()
	var base *Saved
	if saved := s.Saved(); len(saved) > 0 && saved[0].Origin == origin && saved[0].Step == h.step && saved[0].Extensible() {
		base = saved[0]
	}
	w := s.Begin(ctx, origin, h.step+1, base)
	defer w.Abort()
	return w.Path(), h.advance(w)
}

// compare returns the first difference between s and what r reads.
func (h *history) compare(s state, r *Reader) error {
	position, err := r.Blob("position")
	if err != nil || string(position) != fmt.Sprint(s.blob) || r.Step() != s.step || r.Variables()[0].Rule.Rate != float64(s.step) {
		return fmt.Errorf("got step %d and position %q (%w), want %d and %v", r.Step(), position, err, s.step, s.blob)
	}
	var blocks []float32
	for b, err := range r.Blocks("w") {
		if err != nil || slices.Min(b.Values) != slices.Max(b.Values) {
			return errors.Join(err, errors.New("a dense block is mixed"))
		}
		blocks = append(blocks, b.Values[0])
	}
	rows, n := map[uint64]float32{}, 0
	for b, err := range r.Blocks("emb") {
		if err != nil {
			return err
		}
		for i, id := range b.IDs {
			rows[id], n = b.Values[i*h.dim], n+1
			want := h.row(id, rows[id])
			if !bytes.Equal(kernel.Bytes(b.Values[i*h.dim:][:h.dim]), kernel.Bytes(want.Values)) || b.State[i] != want.State[0] || !slices.Equal(b.Meta[2*i:][:2], want.Meta) {
				return fmt.Errorf("row %d is mixed", id)
			}
		}
	}
	if !slices.Equal(blocks, s.blocks) || !maps.Equal(rows, s.rows) || n != len(rows) || r.Rows("emb") != int64(n) {
		return fmt.Errorf("step %d: got %v and %d or %d rows %v; want %v and %v", s.step, blocks, n, r.Rows("emb"), rows, s.blocks, s.rows)
	}
	return nil
}

func (h *history) mustBeIn(t *testing.T, s state, path string) {
	t.Helper()
	r, err := Open(t.Context(), path)
	if err == nil {
		err = errors.Join(h.compare(s, r), r.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
}
