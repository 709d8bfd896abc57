package export

import (
	"context"
	"slices"

	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/rowstore"
)

// Tensor is an array in the exported file.
type Tensor struct {
	Name     string
	Variable string // the variable that it comes from
	Renamed  bool   // the variable's own name could not be used
	Type     Type
	Shape    []int64
	load     func() ([]byte, error)
}

// Type is a tensor's element type, as NumPy and PyTorch spell it.
type Type string

// Weights are Float32, and a table's ids are Uint64.
const (
	Float32 Type = "float32"
	Uint64  Type = "uint64"
)

func (t Tensor) elements() int64 {
	n := int64(1)
	for _, size := range t.Shape {
		n *= size
	}
	return n
}

// tensorsOf lists r's tensors without loading them.
func tensorsOf(ctx context.Context, r *checkpoint.Reader, names map[string]string) (tensors []Tensor, err error) {
	for _, v := range r.Variables() {
		s := source{ctx, r, v.GetName(), rowstore.MetaLen(v) > 0}
		add := func(suffix string, typ Type, load func(n int64) ([]byte, error), shape ...int64) {
			t := Tensor{Name: names[s.name] + suffix, Variable: s.name, Renamed: names[s.name] != s.name, Type: typ, Shape: shape}
			t.load = func() ([]byte, error) { return load(t.elements()) }
			tensors = append(tensors, t)
		}
		if table := v.GetTable(); table != nil {
			rows, err := s.count()
			if err != nil {
				return nil, err
			}
			add(idsSuffix, Uint64, s.ids, rows)
			add(rowsSuffix, Float32, s.rows, rows, int64(table.GetDim()))
		} else {
			add("", Float32, s.values, v.GetShape()...)
		}
	}
	return tensors, nil
}

// source loads one variable's tensors, each of n elements.
type source struct {
	ctx    context.Context
	reader *checkpoint.Reader
	name   string
	// A table that evicts may have lost a row and made it again during the save, which then has
	// both. The last wins, as in a restore.
	evicts bool
}

func (s source) count() (int64, error) {
	if !s.evicts {
		return s.reader.Rows(s.name), nil
	}
	ids, err := s.sortedIDs()
	return int64(len(ids)), err
}

func (s source) each(visit func(checkpoint.Block)) error {
	for b, err := range s.reader.Blocks(s.name) {
		if err != nil {
			return err
		}
		if err := s.ctx.Err(); err != nil {
			return err
		}
		visit(b)
	}
	return nil
}

func (s source) values(n int64) ([]byte, error) {
	values := make([]float32, 0, n)
	err := s.each(func(b checkpoint.Block) { values = append(values, b.Values...) })
	return kernel.Bytes(values), err
}

func (s source) ids(int64) ([]byte, error) {
	ids, err := s.sortedIDs()
	return kernel.Bytes(ids), err
}

// rows puts each row where its id falls, so that no second copy of the table is needed to sort it.
func (s source) rows(n int64) ([]byte, error) {
	ids, err := s.sortedIDs()
	if err != nil {
		return nil, err
	}
	rows := make([]float32, n)
	err = s.each(func(b checkpoint.Block) {
		dim := len(rows) / len(ids)
		for i, id := range b.IDs {
			at, _ := slices.BinarySearch(ids, id)
			copy(rows[at*dim:], b.Values[i*dim:][:dim])
		}
	})
	return kernel.Bytes(rows), err
}

func (s source) sortedIDs() ([]uint64, error) {
	ids := make([]uint64, 0, s.reader.Rows(s.name))
	if err := s.each(func(b checkpoint.Block) { ids = append(ids, b.IDs...) }); err != nil {
		return nil, err
	}
	if slices.Sort(ids); s.evicts {
		return slices.Compact(ids), nil
	}
	for i := 1; i < len(ids); i++ {
		if ids[i] == ids[i-1] {
			return nil, protocol.Errorf(protocol.ErrCheckpoint, "table %q holds id %d twice; use another checkpoint", s.name, ids[i])
		}
	}
	return ids, nil
}
