package rowstore

import (
	"cmp"
	"math"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/sparse"
)

const (
	maxDim       = 65536
	maxInitScale = 1e30
)

// Encode checks a table's declaration and returns its wire form. Its errors name the field, not the table.
func Encode(name string, c sparse.Config) (*wire.Variable, error) {
	if err := checkSizes(int64(c.Dim), int64(c.Admit), c.MaxBytes, int64(c.MaxAge)); err != nil {
		return nil, err
	}
	t := &wire.Table{Dim: uint32(c.Dim), Seed: c.Seed, Admit: uint32(c.Admit), MaxBytes: uint64(c.MaxBytes), MaxAge: uint64(c.MaxAge)}
	switch o := update.Indirect(c.Init).(type) {
	case nil:
	case sparse.Constant:
		t.Init, t.InitScale = wire.Table_INIT_CONSTANT, o.Value
	case sparse.Uniform:
		t.Init, t.InitScale = wire.Table_INIT_UNIFORM, o.Scale
	case sparse.Normal:
		t.Init, t.InitScale = wire.Table_INIT_NORMAL, o.Std
	default:
		return nil, invalid("%T is not an Init of package sparse; shards run no others", c.Init)
	}
	if err := checkInit(t); err != nil {
		return nil, err
	}
	rule, err := update.Encode(c.Rule)
	if err != nil {
		return nil, err
	}
	return &wire.Variable{Name: name, Rule: rule, Table: t}, nil
}

// Check reports what [New] would refuse. It maps no memory.
func Check(v *wire.Variable, partitions int) error {
	_, err := New(v, partitions)
	return err
}

// MetaLen returns the length of a row's [Block.Meta]: 2 where rows can be evicted, else 0.
func MetaLen(v *wire.Variable) int {
	if t := v.GetTable(); t.GetMaxBytes() == 0 && t.GetMaxAge() == 0 {
		return 0
	}
	return usageLen
}

// PartitionOf returns the partition that holds id.
func PartitionOf(id uint64, partitions int) int {
	id = (id ^ id>>32) * 0x9e3779b97f4a7c15
	id = (id ^ id>>29) * 0xd6e8feb86659fd93
	return int(id >> 32 * uint64(partitions) >> 32)
}

func checkTable(t *wire.Table) error {
	if t == nil {
		return invalid("the variable is dense, not a table")
	}
	return cmp.Or(checkSizes(int64(t.Dim), int64(t.Admit), int64(t.MaxBytes), int64(t.MaxAge)), checkInit(t))
}

func checkSizes(dim, admit, maxBytes, maxAge int64) error {
	switch {
	case dim < 1 || dim > maxDim:
		return invalid("Dim is %d, want 1 to %d", dim, maxDim)
	case admit < 0 || admit > countMask:
		return invalid("Admit is %d, want 0 to %d", admit, countMask)
	case maxBytes < 0:
		return invalid("MaxBytes is %d, want a size, or 0 for no limit", maxBytes)
	case maxAge < 0 || maxAge > math.MaxInt32:
		return invalid("MaxAge is %d, want up to %d steps, or 0 to keep rows for ever", maxAge, math.MaxInt32)
	}
	return nil
}

func checkInit(t *wire.Table) error {
	field, low := "Value", -maxInitScale
	switch t.Init {
	case wire.Table_INIT_UNSPECIFIED, wire.Table_INIT_CONSTANT:
	case wire.Table_INIT_UNIFORM:
		field, low = "Scale", 0
	case wire.Table_INIT_NORMAL:
		field, low = "Std", 0
	default:
		return invalid("Init kind %d is unknown; was it written by a newer braid?", t.Init)
	}
	if !(t.InitScale >= low && t.InitScale <= maxInitScale) {
		return invalid("Init.%s is %v, want %v to %v", field, t.InitScale, low, maxInitScale)
	}
	return nil
}

func invalid(format string, args ...any) error {
	return protocol.Errorf(protocol.ErrInvalid, format, args...)
}
