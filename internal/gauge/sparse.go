package gauge

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

const (
	// Dim is the floats in a row.
	Dim = 16
	// BatchIDs is the ids in one call.
	BatchIDs = 4096
	// Rows is the usual size of a table.
	Rows = 1_000_000
)

// Zipf returns batches of ids below rows, in which the low ones are common, as words and clicks are.
func Zipf(rows int) [][]uint64 {
	return draw(512, rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, uint64(rows-1)).Uint64)
}

// Uniform returns batches with as many ids in all as there are rows, so that no cache is luckier than the table's size allows.
func Uniform(rows int) [][]uint64 {
	random := rand.New(rand.NewPCG(1, 2))
	return draw(rows/BatchIDs+1, func() uint64 { return random.Uint64N(uint64(rows)) })
}

func draw(count int, id func() uint64) [][]uint64 {
	batches := make([][]uint64, count)
	for i := range batches {
		batches[i] = make([]uint64, BatchIDs)
		for j := range batches[i] {
			batches[i][j] = id()
		}
	}
	return batches
}

// Sparse is a table that takes batches of ids in turn, with the same gradient for every id.
type Sparse struct {
	c           *communicator.Communicator
	table       *communicator.Table
	batches     [][]uint64
	rows, grads []float32
	filled      int // rows
	pushes      int // of batches
}

// NewSparse declares an empty table. Fill it with every id of the batches.
func NewSparse(c *communicator.Communicator, batches [][]uint64) (_ *Sparse, err error) {
	s := &Sparse{c: c, batches: batches, rows: make([]float32, BatchIDs*Dim), grads: make([]float32, BatchIDs*Dim)}
	for i := range s.grads {
		s.grads[i] = float32(int(1) << (i % Dim))
	}
	s.table, err = c.Table("emb", sparse.Config{Dim: Dim, Rule: optim.SGD{Rate: 1}})
	return s, err
}

// Fill grows the table to so many rows, by one push to each new id. It returns the longest that a batch of them took.
func (s *Sparse) Fill(ctx context.Context, rows int) (longest time.Duration, err error) {
	ids := make([]uint64, 0, BatchIDs)
	for err = s.table.Pull(ctx, nil, nil); err == nil && s.filled < rows; { // the pull registers the table
		for ids = ids[:0]; len(ids) < BatchIDs && s.filled < rows; s.filled++ {
			ids = append(ids, uint64(s.filled))
		}
		began := time.Now()
		if err = s.table.Push(ctx, ids, s.grads[:len(ids)*Dim]); err == nil {
			err = s.c.Flush(ctx)
		}
		longest = max(longest, time.Since(began))
	}
	return longest, err
}

func (s *Sparse) batch() []uint64 { return s.batches[s.pushes%len(s.batches)] }

// Push pushes the next batch, and does not wait.
func (s *Sparse) Push(ctx context.Context) error {
	ids := s.batch()
	s.pushes++
	return s.table.Push(ctx, ids, s.grads)
}

// Overlap pulls the next batch and pushes it, and leaves the push to go on in the background.
func (s *Sparse) Overlap(ctx context.Context) error {
	if err := s.table.Pull(ctx, s.batch(), s.rows); err != nil {
		return err
	}
	return s.Push(ctx)
}

// Step is Overlap, but waits until the push is applied.
func (s *Sparse) Step(ctx context.Context) error {
	if err := s.Overlap(ctx); err != nil {
		return err
	}
	return s.c.Flush(ctx)
}

// Check verifies that the table has its rows, that each shows every push once, and that a pull reads them so.
func (s *Sparse) Check(ctx context.Context) error {
	var pushed []int // by id, beyond the push that made the row
	if s.pushes > 0 {
		pushed = make([]int, s.filled)
	}
	for i, ids := range s.batches[:min(s.pushes, len(s.batches))] {
		for _, id := range ids {
			pushed[id] += (s.pushes - i + len(s.batches) - 1) / len(s.batches)
		}
	}
	var wrong error
	held := 0
	right := func(id uint64, row []float32) bool {
		n := 1
		if id < uint64(len(pushed)) {
			n += pushed[id]
		}
		for i := 0; i < Dim && n <= exact && wrong == nil; i++ {
			if want := -float32(n) * s.grads[i]; row[i] != want {
				wrong = fmt.Errorf("after %d pushes, value %d of row %d is %v, want %v", n, i, id, row[i], want)
			}
		}
		held++
		return wrong == nil
	}
	err := s.c.Flush(ctx)
	if err == nil {
		err = s.table.Range(ctx, right)
	}
	if err == nil && wrong == nil && held != s.filled {
		err = fmt.Errorf("the table has %d rows, want %d", held, s.filled)
	}
	if err == nil && s.pushes > 0 {
		err = s.table.Pull(ctx, s.batch(), s.rows)
		for i, id := range s.batch() {
			right(id, s.rows[i*Dim:])
		}
	}
	if err != nil {
		return err
	}
	return wrong
}
