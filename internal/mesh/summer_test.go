package mesh

import (
	"context"
	"io"
	"net"
	"slices"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/quota"
	"github.com/braid-ml/braid/internal/reduce"
	"github.com/braid-ml/braid/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func summandBytes(s *wire.Summand, data []byte) []byte {
	var f frame
	f.announce(summandFrame, 7, s, len(data))
	return append(f.own, data...)
}

// dialSummer returns a pipe to s, and a channel that closes once s has stopped serving it.
func dialSummer(t *testing.T, s *Summer) (*link.Pipe, <-chan struct{}) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if c, err := listener.Accept(); err == nil {
			_, _ = link.Acceptor{Node: "shard", Pipes: func(p *link.Pipe) { _ = s.Serve(t.Context(), p) }}.TCP(t.Context(), c, nil)
		}
	}()
	pipe, err := link.Dialer{Node: "rank", TCPOnly: true}.Pipe(t.Context(), &wire.Shard{Name: "shard", Addr: listener.Addr().String()}, "group")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { <-ended })
	context.AfterFunc(t.Context(), func() { pipe.Close() })
	return pipe, ended
}

func TestAShardSumsInOrderAndKeepsNothing(t *testing.T) {
	s := &Summer{Quota: quota.New(1 << 20)}
	var wg sync.WaitGroup
	// Only this order gives 1.
	for i, value := range slices.Backward([]float32{1e30, -1e30, 1}) {
		pipe, ended := dialSummer(t, s)
		wg.Go(func() {
			part := &wire.Summand{Index: uint32(i), Count: 3, Bytes: 4, Segment: 5, Type: uint32(reduce.Float32)}
			orphan := &wire.Summand{Index: uint32(i), Count: 4, Bytes: 4, Type: uint32(reduce.Float32)}
			data := kernel.Bytes([]float32{value})
			want := append(head{kind: dataFrame, lane: resultLane, size: 4, op: 7, at: 5}.append(nil), kernel.Bytes([]float32{1})...)
			got := make([]byte, len(want))
			_, err := pipe.Write(append(summandBytes(orphan, data), summandBytes(part, data)...))
			if err == nil {
				_, err = io.ReadFull(pipe, got)
			}
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("got %x and %v, want %x", got, err, want)
			}
			pipe.Close()
			<-ended
		})
	}
	if wg.Wait(); s.Quota.Used() != 0 || len(s.groups) != 0 {
		t.Errorf("the shard holds %d bytes and %d groups", s.Quota.Used(), len(s.groups))
	}
}

// Two frames, so that a sum can complete with parts that disagree.
func FuzzSummands(f *testing.F) {
	part := func(index uint32, codec *wire.Codec) []byte {
		return summandBytes(&wire.Summand{Index: index, Count: 2, Bytes: 8, Type: uint32(reduce.Float32), Divisor: 2, Codec: codec}, make([]byte, 8))
	}
	f.Add(part(0, nil), part(1, nil))
	f.Add(part(0, nil), part(0, nil))
	f.Add(part(0, &wire.Codec{Format: 5}), part(1, &wire.Codec{Format: 5}))
	f.Fuzz(func(t *testing.T, a, b []byte) {
		s := &Summer{Quota: quota.New(1 << 20)}
		p := &sumPipe{group: s.enter("group")}
		for _, whole := range [][]byte{a, b} {
			if len(whole) < headSize {
				continue
			}
			if h, err := parseHead((*[headSize]byte)(whole)); err == nil && h.kind == summandFrame && h.size <= len(whole)-headSize {
				body := link.NewBuffer(h.size)
				copy(body.B, whole[headSize:])
				_ = p.take(h, body)
			}
		}
		if s.leave("group"); s.Quota.Used() != 0 {
			t.Errorf("%d bytes stay taken", s.Quota.Used())
		}
	})
}
