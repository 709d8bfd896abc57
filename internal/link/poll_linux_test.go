package link

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"sync"
	"testing"
	"time"
)

func TestAnAnswerThatPollHasBegunIsFinishedByTheReader(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	far, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer far.Close()
	done, payload := make(chan *Call, 1), make([]byte, 20_000)
	_, _ = rand.Read(payload)
	c := newConn(newTCPStream(near, nil), "shard", time.Minute, credit, nil)
	c.sent[1] = &Call{id: 1, Done: func(call *Call) { done <- call }}
	answer := append(frame{kind: frameStart, id: 1, payload: len(payload), chunk: len(payload)}.append(nil), payload...)

	const rest = 5000
	_, _ = far.Write(answer[:len(answer)-rest])
	for len(c.reader.unread) != rest && c.ctx.Err() == nil {
		c.reader.readSome()
	}
	if c.reader.readSome() || len(done) > 0 || c.ctx.Err() != nil {
		t.Fatalf("part of an answer was taken for more: %v", c.ctx.Err())
	}

	var wg sync.WaitGroup
	wg.Go(func() { _ = c.Run(t.Context()) })
	defer wg.Wait()
	defer c.Drop(io.EOF)
	_, _ = far.Write(answer[len(answer)-rest:])
	if call := <-done; !bytes.Equal(call.Answer.B, payload) {
		t.Error("the answer has other bytes")
	}
}
