package link

import (
	"bytes"
	"crypto/rand"
	"sync"
	"testing"
)

func TestALoanArrivesAsItWasWhenItWasRecalled(t *testing.T) {
	bothLinks(t, func(t *testing.T, d Dialer) {
		reading := make(chan struct{})
		read := sync.OnceFunc(func() { close(reading) })
		defer read()
		shard, _ := listen(t, d.Keys, func(call *Call) {
			<-reading
			echo(call)
		})
		line, done := new(Line), make(chan *Call, 64)
		conn, _ := connect(t, line, d, shard)
		if !d.TCPOnly {
			if conn.Lend(make([]byte, slotSize)) != nil {
				t.Error("shared memory took a loan, where a slot is quicker")
			}
			return
		}
		// These outgrow the socket and the credit, so some are written, one is half written, and the rest wait.
		var sent [64][]byte
		for i := range sent {
			data := make([]byte, slotSize+i)
			_, _ = rand.Read(data)
			sent[i] = bytes.Clone(data)
			body := conn.Lend(data)
			line.Send(&Call{Body: body, Tag: i, Done: func(c *Call) { done <- c }})
			body.Recall()
			clear(data)
		}
		read()
		for range sent {
			call := <-done
			if call.Body = call.Body.Readable(); !bytes.Equal(call.Answer.B, sent[call.Tag]) || !bytes.Equal(call.Body.B, sent[call.Tag]) {
				t.Fatalf("payload %d has changed", call.Tag)
			}
			call.Reset()
		}
	})
}
