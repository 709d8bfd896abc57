package link

import (
	"bytes"
	"math/rand/v2"
	"net"
	"testing"
)

func TestARingStartsOverOnlyWhenEmpty(t *testing.T) {
	r, random := newRing(nil, make([]byte, ringHeader+ringSize), nil), rand.NewChaCha8([32]byte{})
	sizes := rand.New(random)
	var held []byte
	for step := range 2000 {
		// Spells in which the reader keeps up take turns with ones in which it falls a whole ring behind.
		lagging := step/200%2 == 1
		sent := make([]byte, 1+sizes.IntN(20<<10))
		_, _ = random.Read(sent)
		left := net.Buffers{sent}
		if err := r.write(&left, false); err != nil {
			t.Fatal(err)
		}
		held = append(held, sent[:len(sent)-len(bytes.Join(left, nil))]...)
		for first := true; len(held) > 0 && (first || !lagging); first = false {
			got := make([]byte, min(len(held), 1+sizes.IntN(4<<10)))
			if !r.peek(got) || !bytes.HasPrefix(held, got) {
				t.Fatalf("step %d: peek saw other bytes than were written", step)
			}
			n, err := r.read(got)
			if err != nil || !bytes.HasPrefix(held, got[:n]) {
				t.Fatalf("step %d: read other bytes than were written: %v", step, err)
			}
			held = held[n:]
		}
		if reach := r.offset(r.writer.position.Load()); step < 200 && reach > ringLap+20<<10 {
			t.Fatalf("step %d: small messages have gone %d bytes into the ring", step, reach)
		}
	}
}
