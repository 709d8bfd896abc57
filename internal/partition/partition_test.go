package partition

import (
	"errors"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

func partitionOf(t *testing.T, variables ...*wire.Variable) *Partition {
	spec := &Spec{Sessions: []uint64{1}}
	for _, v := range variables {
		v.Rule = &wire.Rule{Kind: wire.Rule_KIND_SGD, Rate: 1}
		spec.Placements = append(spec.Placements, &wire.Placement{Variable: v, Partitions: 1})
	}
	p, err := New(spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func fused(t *testing.T) *Partition {
	return partitionOf(t, &wire.Variable{Name: "a", Shape: []int64{1}}, &wire.Variable{Name: "b", Shape: []int64{2}})
}

func TestARefusedPayloadChangesNoPiece(t *testing.T) {
	p := fused(t)
	push := func(sequence uint64, grads ...float32) ([]float32, error) {
		call := &link.Call{Body: Pack(Block{Values: grads})}
		call.Request = wire.Request{Op: wire.Op_OP_PUSH, Session: 1, Sequence: sequence, Pieces: []uint32{0, 1}}
		err := p.Handle(call)
		return kernel.View[float32](call.Answer.Bytes()), err
	}
	if _, err := push(1, 1, 1, float32(math.NaN())); !errors.Is(err, protocol.ErrRefused) {
		t.Fatalf("NaN got %v", err)
	}
	for range 2 { // the repeat gets the values too
		if got, err := push(2, 1, 2, 3); err != nil || !slices.Equal(got, []float32{-1, -2, -3}) {
			t.Fatalf("got %v, %v", got, err)
		}
	}
}

func TestAnyCallGetsAnAnswerOrAnError(t *testing.T) {
	calls := rapid.Custom(func(t *rapid.T) *link.Call {
		call := &link.Call{Body: link.NewBuffer(4 * rapid.IntRange(0, 8).Draw(t, "words"))}
		clear(call.Body.B)
		call.Request = wire.Request{
			Op: wire.Op(rapid.Int32Range(0, 14).Draw(t, "op")), Session: 1, Sequence: 1,
			Pieces: rapid.SliceOfN(rapid.Uint32Range(0, 2), 0, 3).Draw(t, "pieces"),
			Rows:   rapid.Uint32().Draw(t, "rows"), Cursor: rapid.Uint64().Draw(t, "cursor"), Full: rapid.Bool().Draw(t, "full"),
		}
		if rapid.Bool().Draw(t, "exchange") {
			flag := func() bool { return rapid.Bool().Draw(t, "flag") }
			call.Request.Exchange = &wire.Exchange{
				Held: rapid.SliceOfN(rapid.Uint32Range(0, 2), 0, 3).Draw(t, "held"), Clock: rapid.Uint64Range(0, 1).Draw(t, "clock"),
				Combine: rapid.Uint32Range(0, 5).Draw(t, "combine"), Dots: make([]float32, rapid.IntRange(0, 2).Draw(t, "dots")),
				Counts: make([]uint32, rapid.IntRange(0, 2).Draw(t, "counts")), Answer: &wire.Codec{Format: rapid.Uint32Range(0, 5).Draw(t, "format")},
				Coded: flag(), Mirror: flag(), Alone: flag(), Quiet: flag(),
			}
		}
		return call
	})
	for _, p := range []*Partition{fused(t), partitionOf(t, &wire.Variable{Name: "t", Table: &wire.Table{Dim: 2}})} {
		answered := 0
		for seed := range 2000 {
			call := calls.Example(seed)
			call.Request.Stream = uint32(seed)
			if err := p.Handle(call); err == nil {
				answered++
			} else if !errors.Is(err, protocol.ErrRefused) && !errors.Is(err, protocol.ErrInvalid) {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
		if answered == 0 || answered == 2000 {
			t.Fatalf("%d of 2000 calls were answered", answered)
		}
	}
}
