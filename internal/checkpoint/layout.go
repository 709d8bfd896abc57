package checkpoint

import (
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/braid-ml/braid/internal/rowstore"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
)

// DenseBlock is the number of values in each block of a dense variable; the last is shorter.
const DenseBlock = 65536

// blockBytes bounds a block of a table or a blob. It is part of the format.
const blockBytes = 4 << 20

// layout says how a variable is cut into blocks. An item is a row of a table or a value of a
// dense variable. The writer and the reader both hold their blocks against it.
type layout struct {
	table    bool
	size     int64   // values of a dense variable
	row      lengths // of a table
	perBlock int     // items in every block but the last
	stateLen func(values int) int
}

// layoutOf validates v, which may come from a file.
func layoutOf(v *wire.Variable) (layout, error) {
	rule, err := update.New(v.GetRule())
	if err != nil {
		return layout{}, err
	}
	if v.GetTable() != nil {
		if err := rowstore.Check(v, 1); err != nil {
			return layout{}, err
		}
		dim := int(v.GetTable().GetDim())
		row := lengths{1, dim, rule.StateLen(dim), rowstore.MetaLen(v)}
		return layout{table: true, row: row, perBlock: blockBytes / (8 + 4*(row.values+row.state+row.meta))}, nil
	}
	if len(v.GetShape()) == 0 {
		return layout{}, errors.New("it has no shape")
	}
	size := int64(1)
	for _, n := range v.GetShape() {
		if n < 1 || n > math.MaxInt64/16/size {
			return layout{}, fmt.Errorf("its shape %v is impossible", v.GetShape())
		}
		size *= n
	}
	return layout{size: size, perBlock: DenseBlock, stateLen: rule.StateLen}, nil
}

// of returns the lengths of a block of so many items.
func (l layout) of(items int) lengths {
	if l.table {
		return lengths{items, items * l.row.values, items * l.row.state, items * l.row.meta}
	}
	return lengths{values: items, state: l.stateLen(items)}
}

// cut yields the number and length of each block of total items.
func cut(total int64, perBlock int) iter.Seq2[int, int] {
	return func(yield func(block, items int) bool) {
		for block, left := 0, total; left > 0; block, left = block+1, left-int64(perBlock) {
			if !yield(block, int(min(left, int64(perBlock)))) {
				return
			}
		}
	}
}

// The tensors of a data file are named by position, so that no user's text reaches them.

func variableTensor(variable, block int, field string) string {
	return fmt.Sprintf("variable.%d.%d.%s", variable, block, field)
}

func blobTensor(blob, block int) string { return fmt.Sprintf("blob.%d.%d", blob, block) }
