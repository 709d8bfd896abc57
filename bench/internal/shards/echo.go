package shards

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"

	"github.com/braid-ml/braid/bench/internal/race"
)

// runEcho serves connections that begin with the size of the pieces to send back.
func runEcho(context.Context, []string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go func() {
		for c, err := listener.Accept(); err == nil; c, err = listener.Accept() {
			go sendBack(c)
		}
	}()
	return serve(listener.Addr().String())
}

func sendBack(c net.Conn) {
	defer c.Close()
	unpace(c)
	var size uint32
	err := binary.Read(c, binary.LittleEndian, &size)
	for piece := make([]byte, size); err == nil; {
		if _, err = io.ReadFull(c, piece); err == nil {
			_, err = c.Write(piece)
		}
	}
}

// streamPiece is what a streamed echo sends back at a time, while more arrives.
const streamPiece = 256 << 10

// echo sends a payload and reads it back. The server returns it in pieces, which may be the whole.
func (l *lab) echo(name string, server *process, size, piece int) (race.Contender, error) {
	c, err := net.Dial("tcp", server.greeting)
	if err != nil {
		return race.Contender{}, err
	}
	unpace(c)
	out, back := make([]byte, size), make([]byte, size)
	for i := range out {
		out[i] = byte(i % 251)
	}
	l.atEnd(func() error {
		if c.Close(); !bytes.Equal(out, back) {
			return errors.New("the echo returned other bytes")
		}
		return nil
	})
	return l.Calls(name, func() error {
		if piece < size {
			go c.Write(out) //nolint:errcheck // the read fails too
		} else if _, err := c.Write(out); err != nil {
			return err
		}
		_, err := io.ReadFull(c, back)
		return err
	}), binary.Write(c, binary.LittleEndian, uint32(piece))
}
