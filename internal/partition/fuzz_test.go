package partition

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/internal/codec"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/quota"
	"github.com/braid-ml/braid/internal/wire"
)

// samples is how many kinds of partition sample knows.
const samples = 12

// sample returns a small partition's spec, and calls that close a round and leave the next one open.
func sample(kind uint8) (spec *Spec, calls []*link.Call) {
	v := []*wire.Variable{
		{Shape: []int64{4}}, {Table: &wire.Table{Dim: 2}}, {Table: &wire.Table{Dim: 2, Admit: 2, MaxBytes: 3600, MaxAge: 3}},
	}[kind%3]
	mode := []*wire.Mode{
		nil, {Kind: wire.Mode_KIND_SYNC}, {Kind: wire.Mode_KIND_HALF_ASYNC, Quorum: 1, Grace: 5},
		{Kind: wire.Mode_KIND_DILOCO, Outer: &wire.Rule{Kind: wire.Rule_KIND_MOMENTUM, Rate: 1, Momentum: 0.5}},
	}[kind%samples/3]
	for i := range uint64(3) {
		session, turn, ids, values := 1+i%2, 1+i/2, []uint64{1, 2 + i}, []float32{1, 2, 3, 4}
		x := &wire.Exchange{Held: []uint32{0}, Mirror: true, Serial: i / 2, Coded: i == 1, Answer: &wire.Codec{Format: 1}}
		call := &link.Call{Request: wire.Request{Op: wire.Op_OP_EXCHANGE, Session: session, Sequence: turn, Step: 2 * i, Pieces: []uint32{0}, Exchange: x}}
		if mode != nil {
			x.Clock = turn
		} else if i == 2 {
			x.Combine, x.Dots = uint32(geo.Blend), []float32{1}
		}
		switch {
		case v.Table == nil && x.Coded:
			call.Body = squeeze(codec.Spec{Format: 1}, values, values, 1)
		case v.Table == nil:
			call.Body = Pack(Block{Values: values})
		case x.Coded:
			call.Body = SqueezeRows(1, ids, values, nil, 2)
		default:
			call.Request.Rows, call.Body = 2, Pack(Block{IDs: ids, Values: values})
		}
		calls = append(calls, call)
	}
	if v.Table != nil {
		calls = slices.Insert(calls, 0, &link.Call{Request: wire.Request{Op: wire.Op_OP_CHANGES, Session: 2, Exchange: &wire.Exchange{}}})
	}
	return specOf(v, mode, 1, 2), calls
}

func warm(t testingT, spec *Spec, q *quota.Quota, calls []*link.Call) *Partition {
	p := open(t, spec, q)
	for _, call := range calls {
		must(t, p.Handle(again(call)))
	}
	return p
}

func wantNothingTaken(t testingT, q *quota.Quota, all ...*Partition) {
	t.Helper()
	for _, p := range all {
		p.Close()
	}
	if q.Used() != 0 {
		t.Fatal("Close left bytes taken:", q.Used())
	}
}

// handle is Handle, and checks that the call is left as it came, since a primary passes it on afterwards.
func handle(t testingT, p *Partition, call *link.Call) error {
	t.Helper()
	request, body := proto.CloneOf(&call.Request), bytes.Clone(call.Body.Bytes())
	err := p.Handle(call)
	if !proto.Equal(request, &call.Request) || !bytes.Equal(body, call.Body.Bytes()) {
		t.Fatal("Handle changed the request or the body of", request)
	}
	return err
}

func FuzzCalls(f *testing.F) {
	for kind := range uint8(samples) {
		_, calls := sample(kind)
		for op := wire.Op_OP_PUSH; op <= wire.Op_OP_FETCH; op++ {
			call := again(calls[len(calls)-1-int(op)%2])
			call.Request.Op = op
			call.Request.Sequence++
			request, _ := call.Request.MarshalVT()
			f.Add(kind, request, call.Body.B)
		}
	}
	f.Fuzz(func(t *testing.T, kind uint8, request, body []byte) {
		call := &link.Call{Body: link.NewBuffer(len(body))}
		if copy(call.Body.B, body); call.Request.UnmarshalVT(request) != nil {
			return
		}
		spec, calls := sample(kind)
		q := quota.New(64 << 20)
		primary := warm(t, spec, q, calls)
		backup := clone(t, primary, spec, q)
		err := handle(t, primary, again(call))
		must(t, backup.Replay(again(call), protocol.Cause(protocol.Failure(err))))
		backup.SetStep(primary.Step())
		if !same(primary, backup) || primary.failure != nil {
			t.Fatalf("after %v, which gave %v, the backup is\n%v\nand the primary\n%v", &call.Request, err, headOf(t, backup), headOf(t, primary))
		}
		wantNothingTaken(t, q, primary, backup, clone(t, primary, spec, q))
	})
}

func FuzzImage(f *testing.F) {
	for kind := range uint8(samples) {
		spec, calls := sample(kind)
		for _, n := range []int{0, len(calls) - 1, len(calls)} {
			f.Add(kind, kind*20, slices.Concat(warm(f, spec, nil, calls[:n]).Image()...))
		}
	}
	f.Fuzz(func(t *testing.T, kind, page uint8, image []byte) {
		spec, calls := sample(kind)
		q := quota.New(64 << 20)
		p := open(t, spec, q)
		var err error
		for part := range slices.Chunk(image, 1+int(page)) {
			err = errors.Join(err, p.Load(part))
		}
		if p.loading != nil {
			if p.Handle(again(calls[0])) == nil {
				t.Fatalf("a copy that is incomplete, after %v, answers", err)
			}
			wantNothingTaken(t, q, p)
			return
		}
		// What it has accepted must be a state from which it can go on.
		for stream := range uint32(2) {
			for _, call := range calls {
				call = again(call)
				call.Request.Stream, call.Request.Exchange.Clock = stream, call.Request.Exchange.Clock<<stream
				_ = p.Handle(call)
			}
		}
		p.Configure(specOf(spec.Placements[0].Variable, nil, 1, 2))
		c := clone(t, p, specOf(spec.Placements[0].Variable, nil, 1, 2), q)
		if !same(p, c) {
			t.Fatalf("its copy is\n%v\nand it is\n%v", headOf(t, c), headOf(t, p))
		}
		wantNothingTaken(t, q, p, c)
	})
}
