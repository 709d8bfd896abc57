package link

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/secure"
	"github.com/braid-ml/braid/internal/secure/securetest"
	"github.com/braid-ml/braid/internal/wire"
)

func TestMain(m *testing.M) {
	os.Unsetenv("BRAID_SECRET")
	goleak.VerifyTestMain(m)
}

var testKeys = sync.OnceValue(func() *secure.Keys { return securetest.Keys(secure.Config{Secret: securetest.Secret}) })

// listen serves calls on both kinds of link until the test ends or stop is called.
func listen(t *testing.T, keys *secure.Keys, serve func(*Call)) (shard *wire.Shard, stop func()) {
	ctx, stop := context.WithCancel(t.Context())
	a := Acceptor{Node: "shard-" + rand.Text(), Cluster: func() string { return "c" }, Serve: serve, Keys: keys}
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	accept := func(l net.Listener, greet func(net.Conn) (*Conn, error)) {
		context.AfterFunc(t.Context(), func() { l.Close() })
		wg.Go(func() {
			Accept(l, &wg, func(c net.Conn) {
				if conn, err := greet(c); err == nil {
					_ = conn.Run(ctx)
				}
			})
		})
	}
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	accept(tcp, func(c net.Conn) (*Conn, error) { return a.TCP(ctx, c, nil) })
	if shared, err := ListenShared(a.Node); err == nil {
		accept(shared, func(c net.Conn) (*Conn, error) { return a.Shared(ctx, c) })
	}
	return &wire.Shard{Name: a.Node, Addr: tcp.Addr().String(), Cluster: "c"}, stop
}

// connect runs a line over a new connection, and returns that and its end.
func connect(t *testing.T, line *Line, d Dialer, shard *wire.Shard) (*Conn, <-chan error) {
	t.Helper()
	conn, err := d.Dial(t.Context(), shard)
	if err != nil {
		t.Fatal(err)
	}
	if tcp := conn.arena == nil; tcp != d.TCPOnly {
		t.Fatalf("the link is a %T", conn.stream)
	}
	ended := make(chan error, 1)
	var wg sync.WaitGroup
	wg.Go(func() { ended <- line.Run(t.Context(), conn) })
	t.Cleanup(wg.Wait)
	return conn, ended
}

// bothLinks runs a test over TCP and shared memory, with and without keys.
func bothLinks(t *testing.T, test func(*testing.T, Dialer)) {
	for name, d := range map[string]Dialer{
		"tcp": {TCPOnly: true}, "tls": {TCPOnly: true, Keys: testKeys()}, "shared": {}, "shared with keys": {Keys: testKeys()},
	} {
		t.Run(name, func(t *testing.T) {
			if !d.TCPOnly && runtime.GOOS != "linux" {
				t.Skip("the shared-memory link needs Linux")
			}
			d.Node, d.Beat = "caller", time.Second
			test(t, d)
		})
	}
}

func echo(call *Call) {
	call.Answer, call.Body = call.Body, nil
	call.Finish(nil)
}

func send(line *Line, done chan *Call, tag int, priority int32, body []byte) {
	line.Send(&Call{Request: wire.Request{Step: uint64(tag)}, Body: Wrap(body), Tag: tag, Priority: priority, Done: func(c *Call) { done <- c }})
}

func TestPayloadsOfAnySizeArriveWhole(t *testing.T) {
	bothLinks(t, func(t *testing.T, d Dialer) {
		shard, _ := listen(t, d.Keys, echo)
		line, done := new(Line), make(chan *Call, 100)
		connect(t, line, d, shard)
		sizes := []int{0, 1, 27, 4097, maxChunk - 1, maxChunk, maxChunk + 1, 3<<20 + 5, credit + 1, 3}
		for i, size := range sizes {
			body := make([]byte, size)
			_, _ = rand.Read(body)
			send(line, done, i, int32(i%3), body)
		}
		for range sizes {
			if call := <-done; call.Err() != nil || !bytes.Equal(call.Answer.Bytes(), call.Body.B) {
				t.Fatalf("%d bytes came back as %d others: %v", len(call.Body.B), len(call.Answer.Bytes()), call.Err())
			}
		}
	})
}

func TestCreditHoldsBackDataAndPriorityOvertakesIt(t *testing.T) {
	bothLinks(t, func(t *testing.T, d Dialer) {
		const size, queued, urgent, control = 256 << 10, 100, 1000, 2000
		arrived := make(chan *Call, queued+2)
		shard, _ := listen(t, d.Keys, func(call *Call) { arrived <- call })
		line, done := new(Line), make(chan *Call, queued+2)
		connect(t, line, d, shard)
		for i := range queued {
			send(line, done, i, 0, make([]byte, size))
		}
		var held []*Call
		for len(held) < credit/size {
			held = append(held, <-arrived)
		}
		send(line, done, urgent, 1, make([]byte, size))
		send(line, done, control, Control, nil)
		if next := <-arrived; next.Request.Step != control {
			t.Fatalf("call %d came without credit", next.Request.Step)
		}
		held[0].Finish(nil)
		if next := <-arrived; next.Request.Step != urgent {
			t.Fatalf("call %d came before the urgent one", next.Request.Step)
		}
	})
}

func TestUnansweredCallsAreSentAgainUntilTheLineFails(t *testing.T) {
	bothLinks(t, func(t *testing.T, d Dialer) {
		arrived := make(chan *Call, 4)
		shard, stop := listen(t, d.Keys, func(call *Call) { arrived <- call })
		line, done := new(Line), make(chan *Call, 4)
		send(line, done, 1, 0, []byte("same bytes"))
		conn, ended := connect(t, line, d, shard)
		<-arrived
		conn.Drop(context.Canceled)
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Fatalf("the connection ended with %v", err)
		}

		_, ended = connect(t, line, d, shard)
		echo(<-arrived)
		if call := <-done; string(call.Answer.Bytes()) != "same bytes" || call.Resent != 1 {
			t.Fatalf("got %q after %d repeats", call.Answer.Bytes(), call.Resent)
		}

		send(line, done, 2, 0, nil)
		<-arrived
		stop()
		if err := <-ended; !errors.Is(err, ErrGoodbye) {
			t.Fatalf("the connection ended with %v", err)
		}
		line.Fail(protocol.ErrShardLost)
		send(line, done, 3, 0, nil)
		for range 2 {
			if err := (<-done).Err(); !errors.Is(err, protocol.ErrShardLost) {
				t.Fatalf("a call ended with %v", err)
			}
		}
	})
}

func TestSilenceDropsAConnection(t *testing.T) {
	near, far := net.Pipe()
	defer far.Close()
	err := newConn(newTCPStream(near, nil), "mute", time.Millisecond, credit, nil).Run(t.Context())
	if !strings.Contains(err.Error(), "no heartbeat") {
		t.Fatal(err)
	}
}

func TestRefusalsNameBothSides(t *testing.T) {
	shard, _ := listen(t, nil, echo)
	d := Dialer{Node: "caller", Beat: time.Second}
	_, replaced := d.Dial(t.Context(), &wire.Shard{Name: "earlier", Addr: shard.Addr, Cluster: "c"})
	_, foreign := d.Dial(t.Context(), &wire.Shard{Name: shard.Name, Addr: shard.Addr, Cluster: "other"})
	newer := agree(&wire.Greeting{Node: "caller", MinVersion: 3, MaxVersion: 4}, &wire.Greeting{Node: "old", MinVersion: 1, MaxVersion: 2})
	// Version 2 ignores a ring's origin, and would read old bytes.
	older := agree(&wire.Greeting{MinVersion: minVersion, MaxVersion: maxVersion}, &wire.Greeting{MinVersion: 2, MaxVersion: 2})
	for _, c := range []struct {
		err, kind error
		text      string
	}{
		{older, ErrRefused, "upgrade the older"},
		{replaced, ErrReplaced, shard.Name},
		{foreign, ErrReplaced, "caller is in cluster other, and " + shard.Name + " in cluster c"},
		{newer, ErrRefused, "caller speaks protocol versions 3 to 4, and old speaks 1 to 2"},
	} {
		if !errors.Is(c.err, c.kind) || !strings.Contains(c.err.Error(), c.text) {
			t.Errorf("got %v, want %q", c.err, c.text)
		}
	}
	if err := agree(&wire.Greeting{MinVersion: 2, MaxVersion: 4}, &wire.Greeting{MinVersion: 1, MaxVersion: 2}); err != nil {
		t.Errorf("ranges that overlap: %v", err)
	}
}

func TestMalformedFramesEndOnlyTheirConnection(t *testing.T) {
	for want, f := range map[string]frame{
		"malformed frame": {kind: frameStart, payload: maxPayload + 1},
		"stray chunk":     {kind: frameMore, id: 5},
		"unknown call":    {kind: frameStart, id: 5},
	} {
		near, far := net.Pipe()
		go far.Write(f.append(nil)) //nolint:errcheck // the result shows it
		if err := newConn(newTCPStream(near, nil), "n", time.Second, credit, nil).Run(t.Context()); !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		far.Close()
	}
}

func TestSlotsCrossWithoutACopyAndAreGivenBack(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the shared-memory link needs Linux")
	}
	const n = slotSize / 4
	shard, _ := listen(t, nil, func(call *Call) {
		call.Answer = call.NewAnswer(4 * n)
		call.Answer.Store(0, kernel.View[float32](call.Body.B))
		call.Finish(nil)
	})
	line, done := new(Line), make(chan *Call, 1)
	conn, _ := connect(t, line, Dialer{Node: "caller", Beat: time.Second}, shard)
	for i := range 3 * arenaSlots {
		values := slices.Repeat([]float32{float32(i)}, n)
		call := &Call{Body: conn.NewBuffer(4 * n), Done: func(c *Call) { done <- c }}
		call.Body.Store(0, values)
		line.Send(call)
		Poll([]Target{line}, func() bool { return len(done) > 0 })
		if <-done; call.Answer.arena == nil || !slices.Equal(kernel.View[float32](call.Answer.B), values) {
			t.Fatalf("answer %d is wrong, or found no free slot", i)
		}
		call.Reset()
	}
}
