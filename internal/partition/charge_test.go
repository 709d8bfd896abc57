package partition

import (
	"errors"
	"slices"
	"testing"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/quota"
	"github.com/braid-ml/braid/internal/wire"
)

func TestADenseVariableIsChargedWhatTheCoordinatorReckons(t *testing.T) {
	spec, q := specOf(&wire.Variable{Shape: []int64{protocol.PartitionValues + 5}}, nil), quota.New(1<<30)
	v := spec.Placements[0].Variable
	v.Rule.Kind, v.Rule.Momentum = wire.Rule_KIND_MOMENTUM, 0.5
	for spec.Index = range 2 {
		open(t, spec, q)
	}
	if q.Used() != DenseBytes(v) || q.Used() < 8*protocol.PartitionValues {
		t.Fatalf("%d bytes are taken, and %d reckoned", q.Used(), DenseBytes(v))
	}
	spec.Index, spec.Quota = 0, quota.New(8*protocol.PartitionValues)
	if _, err := New(spec); !errors.Is(err, protocol.ErrRefused) || spec.Quota.Used() != 0 {
		t.Fatalf("too little memory gave %v, and left %d bytes taken", err, spec.Quota.Used())
	}
}

func TestTrainersThatLeaveGiveBackTheirMirrorsAndRounds(t *testing.T) {
	for kind := uint8(0); kind < samples; kind += 3 {
		spec, calls := sample(kind)
		v, q := spec.Placements[0].Variable, quota.New(1<<30)
		p := warm(t, spec, q, calls)
		busy := q.Used()
		if p.Configure(specOf(v, nil)); busy <= DenseBytes(v) || q.Used() != DenseBytes(v) {
			t.Errorf("%v: %d bytes fell to %d, want %d", spec.Placements[0].Mode, busy, q.Used(), DenseBytes(v))
		}
	}
}

const wideDim = 256

// pushRows pushes ones to n ids from first on, as the only payload of a stream.
func pushRows(t *testing.T, p *Partition, stream uint32, first, n int) {
	b := Block{Values: slices.Repeat([]float32{1}, n*wideDim)}
	for id := range n {
		b.IDs = append(b.IDs, uint64(first+id))
	}
	must(t, p.Handle(&link.Call{Body: Pack(b), Request: wire.Request{Op: wire.Op_OP_PUSH, Session: 1, Stream: stream, Sequence: 1, Rows: uint32(n)}}))
}

func TestAnImageOfManyPagesLoadsOrIsRefusedWhole(t *testing.T) {
	spec := specOf(&wire.Variable{Table: &wire.Table{Dim: wideDim}}, nil, 1)
	p := open(t, spec, nil)
	pushRows(t, p, 0, 0, 3000)
	if pages := len(p.Image()); pages < 10 || !same(p, clone(t, p, spec, quota.New(8<<20))) {
		t.Fatalf("%d pages made another partition", pages)
	}
	q := quota.New(1 << 20)
	small := open(t, spec, q)
	var err error
	for _, page := range p.Image() {
		err = small.Load(page)
	}
	if scan := small.Handle(&link.Call{Request: wire.Request{Op: wire.Op_OP_SCAN}}); !errors.Is(err, protocol.ErrRefused) || scan == nil || q.Used() > q.Limit() {
		t.Fatalf("the image gave %v and a scan %v, with %d bytes taken", err, scan, q.Used())
	}
	wantNothingTaken(t, q, small)
}
