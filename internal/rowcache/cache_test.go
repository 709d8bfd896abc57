package rowcache

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/internal/codec"
	"github.com/braid-ml/braid/internal/partition"
	_ "github.com/braid-ml/braid/internal/seeded"
	"github.com/braid-ml/braid/internal/wire"
)

func TestIndexAgreesWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var x index
		model := map[uint64]int32{}
		for i, id := range rapid.SliceOfN(rapid.Uint64Range(0, 60), 1, 300).Draw(t, "ids") {
			if _, there := model[id]; there {
				x.remove(id)
				delete(model, id)
			} else {
				x.insert(id, int32(i))
				model[id] = int32(i)
			}
			for id := range uint64(61) {
				if want, there := model[id]; there && x.find(id) != want || !there && x.find(id) != -1 {
					t.Fatalf("id %d is at %d, want %d (%v)", id, x.find(id), want, there)
				}
			}
		}
	})
}

// cacheOf returns one for so many rows of one value.
func cacheOf(t *testing.T, rows int64) *Cache {
	c, err := New(&wire.Variable{Rule: &wire.Rule{Kind: wire.Rule_KIND_SGD, Rate: 1}, Table: &wire.Table{Dim: 1}}, 1, rows*(12+rowOverhead))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// push moves rows that start at 0 by 1.
func push(c *Cache, ids ...uint64) Outcome {
	_, ticket := c.Read(nil, nil)
	return c.Apply(partition.Block{IDs: ids, Values: slices.Repeat([]float32{-1}, len(ids))}, 0, Fetched{ticket, ids, make([]float32, len(ids))})
}

func TestUnsentRowsStayAndTheRestMakeRoom(t *testing.T) {
	c := cacheOf(t, 4)
	if got := []Outcome{push(c, 1, 2, 3), push(c, 1, 4), push(c, 5), push(c, 2, 2)}; !slices.Equal(got, []Outcome{Applied, Applied, Full, Repeated}) {
		t.Fatalf("outcomes: %v", got)
	}
	_, ticket := c.Read(nil, nil)
	if rows := []float32{0, 7}; !c.Keep(Fetched{ticket, []uint64{1, 9}, rows}) || !slices.Equal(rows, []float32{2, 7}) || len(c.entries) != 4 {
		t.Fatalf("a read through a full cache gave %v, and left %d rows", rows, len(c.entries))
	}
	var out Payload
	c.Take(c.Unsent(0, codec.Spec{}, false), &out, false)
	if !slices.Equal(out.IDs, []uint64{1, 2, 3, 4}) || !slices.Equal(out.Values, []float32{2, 1, 1, 1}) || push(c, 5) != Full {
		t.Fatalf("took %v of %v, or evicted a row before its answer", out.Values, out.IDs)
	}
	c.Settle(&out, geo.Sum, []float32{1})
	if c.Unpin(0); push(c, 5, 6, 7) != Applied || len(c.entries) != 4 {
		t.Fatalf("%d rows after the answer", len(c.entries))
	}
}

func TestAFetchThatAnExchangeOvertookIsNotTrusted(t *testing.T) {
	c := cacheOf(t, 4)
	_, ticket := c.Read([]uint64{7}, nil)
	if got := c.Changed(0, News{IDs: []uint64{7}}); len(got) != 0 {
		t.Fatalf("would fetch %v, which is not cached", got)
	}
	c.Keep(Fetched{ticket, []uint64{7}, []float32{0}})
	if got := c.Changed(0, News{}); !slices.Equal(got, []uint64{7}) {
		t.Fatalf("the next exchange fetches %v, want the row whose change it passed over", got)
	}
	_, ticket = c.Read([]uint64{8}, nil)
	if c.Changed(0, News{Refresh: true}); c.Keep(Fetched{ticket, []uint64{8}, []float32{0}}) {
		t.Fatal("kept a row from before a refresh")
	}
}
