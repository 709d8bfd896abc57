package link

import (
	"bufio"
	"bytes"
	"io"
	"net"
)

// readAhead gathers small frames into one system call. Larger reads bypass it.
const readAhead = 32 << 10

type tcpStream struct {
	*bufio.Reader
	conn net.Conn
}

func newTCPStream(c net.Conn, read []byte) stream {
	return tcpStream{bufio.NewReaderSize(io.MultiReader(bytes.NewReader(read), c), readAhead), c}
}

func (s tcpStream) writeAll(parts *net.Buffers) error {
	_, err := parts.WriteTo(s.conn)
	return err
}

func (s tcpStream) Close() error { return s.conn.Close() }
func (s tcpStream) free()        {}
