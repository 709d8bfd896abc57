package link

import (
	"bytes"
	"errors"
	"io"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/braid-ml/braid/internal/wire"
)

// recording is a stream that has all its input already, and keeps what is written to it.
type recording struct {
	*bytes.Reader
	written bytes.Buffer
}

func (r *recording) Buffered() int  { return r.Len() }
func (r *recording) Close() error   { return nil }
func (r *recording) shared() *arena { return nil }

func (r *recording) write(parts *net.Buffers, _ bool) error {
	_, err := parts.WriteTo(&r.written)
	return err
}

// readAll reads frames up to the first error: as a shard, or as a caller that awaits call 1.
func readAll(input []byte, shard bool) (payloads int, err error) {
	var serve func(*Call)
	if shard {
		serve = func(call *Call) { payloads += len(call.Body.Bytes()) }
	}
	c := newConn(&recording{Reader: bytes.NewReader(input)}, "peer", time.Second, credit, serve)
	defer c.cancel(nil)
	c.sent[1] = &Call{id: 1, Done: func(call *Call) { payloads += len(call.Answer.Bytes()) }}
	for err == nil {
		err = c.reader.frame()
	}
	return payloads, err
}

// framed returns the first frame of call id.
func framed(id uint64, header []byte, payload int) []byte {
	f := frame{kind: frameStart, id: id, header: len(header), payload: payload, chunk: min(payload, maxChunk)}
	return slices.Concat(f.append(nil), header, make([]byte, f.padding()+f.chunk))
}

func FuzzFrames(f *testing.F) {
	small, _ := (&wire.Request{Op: wire.Op_OP_PUSH, Pieces: []uint32{0, 1}, Exchange: &wire.Exchange{Clock: 1}}).MarshalVT()
	weighed, _ := (&wire.Request{Tell: &wire.Tell{Jobs: []string{strings.Repeat("j", smallHeader)}, Maps: []*wire.JobMap{{}}}}).MarshalVT()
	reply, _ := (&wire.Reply{Version: 2, Shares: []float32{1}, Missing: []string{"n"}}).MarshalVT()
	for _, shard := range []bool{false, true} {
		for _, header := range [][]byte{nil, small, weighed, reply} {
			f.Add(slices.Concat(frame{kind: frameBeat}.append(nil), framed(1, header, 12), frame{kind: frameGoodbye}.append(nil)), shard)
		}
		f.Add(frame{kind: frameLent, id: 1, payload: 8, chunk: 3}.append(nil), shard)
		f.Add(frame{kind: frameMore, id: 1, payload: 8, chunk: 8}.append(nil), shard)
		f.Add(frame{kind: frameStart, id: 1, header: maxHeader}.append(nil), shard)
	}
	f.Fuzz(func(t *testing.T, input []byte, shard bool) {
		if payloads, _ := readAll(input, shard); payloads > len(input) {
			t.Fatalf("%d bytes brought payloads of %d", len(input), payloads)
		}
		if len(input) < prefixSize {
			return
		}
		got, err := parseFrame((*[prefixSize]byte)(input))
		if err == nil && (!bytes.Equal(got.append(nil), input[:prefixSize]) || got.size() > prefixSize+maxHeader+64+maxChunk) {
			t.Fatalf("%x was taken for %+v", input[:prefixSize], got)
		}
	})
}

func FuzzGreeting(f *testing.F) {
	s := new(recording)
	_ = writeGreeting(s, &wire.Greeting{MinVersion: minVersion, MaxVersion: maxVersion, Node: "n", Cluster: "c", Target: "s", Beat: 1})
	for _, seed := range []string{s.written.String(), "BRAID\xff\xff", "KEYS\x01", "B\x16\x03\x01\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		g := new(wire.Greeting)
		if readGreeting(bytes.NewReader(input), g) == nil && (!bytes.HasPrefix(input, []byte(Magic)) || strings.ContainsAny(g.Node+g.Cluster+g.Target, "\n\x1b")) {
			t.Fatalf("%q was taken for %v", input, g)
		}
	})
}

func TestSizesAreCheckedBeforeAllocating(t *testing.T) {
	// Each empty map is two bytes that decode to a struct.
	heavy := protowire.AppendBytes(protowire.AppendTag(nil, 13, protowire.BytesType), bytes.Repeat([]byte{3<<3 | 2, 0}, 3<<20))
	for _, c := range []struct {
		name, want string
		input      []byte
	}{
		{"a header over the limit", "malformed frame", frame{kind: frameStart, header: maxHeader + 1}.append(nil)},
		{"a payload over the limit", "malformed frame", framed(1, nil, maxPayload+1)},
		{"a chunk over the limit", "malformed frame", frame{kind: frameMore, payload: maxPayload, chunk: maxChunk + 1}.append(nil)},
		{"a slot past the arena", "malformed frame", frame{kind: frameLent, chunk: arenaSlots}.append(nil)},
		{"a header that never comes", io.EOF.Error(), frame{kind: frameStart, header: maxHeader}.append(nil)},
		{"a payload that never comes", io.EOF.Error(), framed(1, nil, maxPayload)},
		{"a header that would swell", "takes over", framed(1, heavy, 0)},
		{"calls past the credit", "exceeded its credit", slices.Concat(
			framed(1, nil, maxPayload), framed(2, nil, maxPayload), framed(3, nil, maxPayload), framed(4, nil, maxPayload))},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := readAll(c.input, true)
		runtime.ReadMemStats(&after)
		if took := after.TotalAlloc - before.TotalAlloc; !strings.Contains(err.Error(), c.want) || took > uint64(trust*(len(c.input)+maxChunk)) {
			t.Errorf("%s: %d bytes took %d and gave %v, want %q", c.name, len(c.input), took, err, c.want)
		}
	}
	if err := readGreeting(strings.NewReader("BRAID\x01\x10"), new(wire.Greeting)); errors.Is(err, io.EOF) || !strings.Contains(err.Error(), "limit of 4096") {
		t.Errorf("a long greeting gave %v", err)
	}
}
