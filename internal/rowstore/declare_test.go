package rowstore

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

func TestEncodeNamesTheBadField(t *testing.T) {
	for want, c := range map[string]sparse.Config{
		"Dim is 0":             {},
		"Dim is 65537":         {Dim: 65537},
		"Dim is 4294967297":    {Dim: 1<<32 + 1},
		"Admit is -1":          {Dim: 1, Admit: -1},
		"Admit is 65536":       {Dim: 1, Admit: 65536},
		"MaxBytes is -1":       {Dim: 1, MaxBytes: -1},
		"MaxAge is -1":         {Dim: 1, MaxAge: -1},
		"Init.Value is NaN":    {Dim: 1, Init: sparse.Constant{Value: math.NaN()}},
		"Init.Scale is -1":     {Dim: 1, Init: &sparse.Uniform{Scale: -1}},
		"Init.Std is +Inf":     {Dim: 1, Init: sparse.Normal{Std: math.Inf(1)}},
		"is not an Init":       {Dim: 1, Init: struct{ sparse.Normal }{}},
		"the rule is nil":      {Dim: 1},
		"SGD: Rate is not set": {Dim: 1, Rule: optim.SGD{}},
	} {
		if _, err := Encode("table", c); !errors.Is(err, protocol.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want ErrInvalid with %q", err, want)
		}
	}
}

func TestCheckRefusesABadStoredTable(t *testing.T) {
	sgd := &wire.Rule{Kind: wire.Rule_KIND_SGD}
	for _, v := range []*wire.Variable{
		nil,
		{Rule: sgd},
		{Table: &wire.Table{Dim: 1}},
		{Rule: sgd, Table: &wire.Table{Dim: 1, Init: 99}},
		{Rule: sgd, Table: &wire.Table{Dim: 1, MaxBytes: math.MaxUint64}},
	} {
		if err := Check(v, 8); !errors.Is(err, protocol.ErrInvalid) {
			t.Errorf("%v: got %v, want ErrInvalid", v, err)
		}
	}
	must(t, Check(&wire.Variable{Rule: sgd, Table: &wire.Table{Dim: maxDim, MaxBytes: math.MaxInt64}}, 1))
}

func TestTooSmallALimitNamesOneThatWorks(t *testing.T) {
	for _, dim := range []int{1, 1000, maxDim} {
		v, err := Encode("table", sparse.Config{Dim: dim, Rule: optim.Adam{Rate: 1}, Admit: 2, MaxBytes: 1000})
		must(t, err)
		if err = Check(v, 8); !errors.Is(err, protocol.ErrInvalid) {
			t.Fatalf("got %v, want ErrInvalid", err)
		}
		_, advice, _ := strings.Cut(err.Error(), "give at least ")
		v.Table.MaxBytes, err = strconv.ParseUint(advice, 10, 64)
		must(t, err)
		must(t, Check(v, 8))
	}
}

func TestPartitionsAreEvenForPatternedIDs(t *testing.T) {
	for _, partitions := range []int{1, 8, 24} {
		for shift := 0; shift <= 48; shift += 4 {
			counts := make([]int, partitions)
			for i := range 2000 * partitions {
				counts[PartitionOf(uint64(i)<<shift, partitions)]++
			}
			if slices.Min(counts) < 1800 || slices.Max(counts) > 2200 {
				t.Errorf("ids shifted by %d spread as %v", shift, counts)
			}
		}
	}
}
