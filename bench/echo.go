package main

import (
	"encoding/binary"
	"io"
	"net"
)

// An echo connection begins with the size of the pieces that the server sends back.

func serveEcho(listener net.Listener) {
	for {
		c, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer c.Close()
			var size uint32
			err := binary.Read(c, binary.LittleEndian, &size)
			for piece := make([]byte, size); err == nil; {
				if _, err = io.ReadFull(c, piece); err == nil {
					_, err = c.Write(piece)
				}
			}
		}()
	}
}

// streamPiece is what a streamed echo sends back at a time, while more arrives.
const streamPiece = 256 << 10

// echo sends a payload and reads it back. The server returns it whole or, if streamed, in pieces.
type echo struct {
	conn      net.Conn
	out, back []byte
	streamed  bool
}

func dialEcho(addr string, size int, streamed bool) (*echo, error) {
	c, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	e := &echo{c, make([]byte, size), make([]byte, size), streamed && size > streamPiece}
	for i := range e.out {
		e.out[i] = byte(i)
	}
	if e.streamed {
		size = streamPiece
	}
	return e, binary.Write(c, binary.LittleEndian, uint32(size))
}

func (e *echo) roundTrip() error {
	if e.streamed {
		go e.conn.Write(e.out) //nolint:errcheck // the read fails too
	} else if _, err := e.conn.Write(e.out); err != nil {
		return err
	}
	_, err := io.ReadFull(e.conn, e.back)
	return err
}
