package mesh

import (
	"bytes"
	"net"
	"slices"
	"testing"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
)

// trickle is a pipe that moves only what the test allows.
type trickle struct {
	link.Raw
	in   []byte
	out  []byte
	room int
}

func (r *trickle) Read(p []byte) (int, error) {
	n := copy(p, r.in)
	r.in = r.in[n:]
	return n, nil
}

func (r *trickle) Write(parts *net.Buffers) error {
	taken := make([]byte, r.room)
	n, _ := parts.Read(taken)
	r.out, r.room = append(r.out, taken[:n]...), r.room-n
	return nil
}

func (r *trickle) Close() error { return nil }

func TestAFailureInMidFrameGivesTheTensorsBack(t *testing.T) {
	cause := protocol.Errorf(protocol.ErrStalled, "why")
	data := append(head{kind: dataFrame, lane: partLane, size: 8, op: 1}.append(nil), "abcdefgh"...)
	pipe := &trickle{in: data[:headSize+3], room: headSize + 3}
	m := &Mesh{ops: map[uint64]*Op{}, config: Config{Rank: 1}, interval: maxInterval}
	p := &peer{mesh: m, raw: pipe}
	m.peers, m.ranks = []*peer{p}, []*peer{p, nil}
	o := &Op{mesh: m, id: 1, ids: []uint64{1, 1}, started: true, done: make(chan struct{})}
	m.ops[1] = o
	sent, received := []byte("abcdefgh"), []byte("........")
	o.stream(0, partLane, concat(sent))
	o.expect(0, partLane, concat(received), nil)
	m.progress()

	m.fail(cause, cause)
	clear(sent)
	pipe.in, pipe.room = slices.Concat(data[headSize+3:], goodbye), 100
	for p.write() { //nolint:revive // the work is in write
	}
	m.progress()
	if want := slices.Concat(data, abort(cause)); !bytes.Equal(pipe.out, want) {
		t.Errorf("it wrote %q, want %q", pipe.out, want)
	}
	if string(received) != "abc....." || !p.left || !o.ended.Load() {
		t.Errorf("the tensor holds %q; the goodbye was read: %t; the operation ended: %t", received, p.left, o.ended.Load())
	}
}
