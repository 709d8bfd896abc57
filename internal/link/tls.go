package link

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
)

const (
	tcpPurpose = "braid-link"
	// recordSize is the most that one read of TLS returns.
	recordSize = 16 << 10
	// sealBytes is how much is encrypted for one write, so that the other end decrypts while this one goes on.
	sealBytes = 128 << 10
)

// tlsStream encrypts a TCP stream. crypto/tls cannot take up a write that would have
// waited, so it writes to memory, and the stream beneath sends that in its own way.
type tlsStream struct {
	stream
	tls   *tls.Conn
	under *underTLS

	// These are the writer's.
	unsent  net.Buffers
	one     [1][]byte // what unsent lists
	spare   []byte
	pending int // how much of the caller's list is in unsent, encrypted

	// These belong to whoever has the reader's turn.
	plain []byte
	taken int // how much of plain has been read
	err   error
}

// encrypt runs one end of a TLS handshake on s, which is a stream of c.
func encrypt(s stream, c net.Conn, handshake func(net.Conn) (*tls.Conn, error)) (stream, error) {
	under := &underTLS{Conn: c, stream: s}
	conn, err := handshake(under)
	if err != nil {
		return nil, err
	}
	under.gathers = true
	t := &tlsStream{stream: s, tls: conn, under: under}
	if source, ok := s.(pollable); ok {
		return &polledTLS{t, source}, nil
	}
	return t, nil
}

func (s *tlsStream) Buffered() int { return len(s.plain) - s.taken }

func (s *tlsStream) Read(p []byte) (int, error) {
	if s.Buffered() == 0 && s.err == nil {
		if len(p) >= recordSize {
			return s.tls.Read(p)
		}
		err := s.decrypt()
		if errors.Is(err, os.ErrDeadlineExceeded) { // beneath a Raw
			return 0, err
		}
		s.err = err
	}
	if s.Buffered() == 0 {
		return 0, s.err
	}
	n := copy(p, s.plain[s.taken:])
	s.taken += n
	return n, nil
}

// decrypt adds a record to plain.
func (s *tlsStream) decrypt() error {
	if s.taken > 0 {
		s.plain, s.taken = s.plain[:copy(s.plain, s.plain[s.taken:])], 0
	}
	s.plain = slices.Grow(s.plain, recordSize)
	n, err := s.tls.Read(s.plain[len(s.plain):cap(s.plain)])
	s.plain = s.plain[:len(s.plain)+n]
	return err
}

// write consumes a part only once its records have left, so that a list that is empty has been sent.
func (s *tlsStream) write(parts *net.Buffers, wait bool) error {
	for {
		if len(s.unsent) > 0 {
			if err := s.stream.write(&s.unsent, wait); err != nil || len(s.unsent) > 0 {
				return err
			}
		}
		consume(parts, s.pending)
		if s.pending = 0; len(*parts) == 0 {
			return nil
		}
		sealed := 0
		for _, part := range *parts {
			if sealed >= sealBytes {
				break
			}
			n, err := s.tls.Write(part[:min(len(part), sealBytes)])
			if err != nil {
				return err
			}
			sealed += n
		}
		s.spare = s.under.swap(s.spare[:0])
		s.one[0], s.unsent, s.pending = s.spare, s.one[:], sealed
	}
}

// polledTLS is a TLS stream that callers can poll.
type polledTLS struct {
	*tlsStream
	source pollable
}

// holds decrypts what has come, up to about a frame. A failure can be read without waiting too.
func (s *polledTLS) holds(n int) bool {
	s.under.ready = s.source
	for s.err == nil && s.Buffered() < min(n, 2*maxChunk) {
		err := s.decrypt()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		s.err = err
	}
	s.under.ready = nil
	return s.Buffered() >= n || s.err != nil
}

func (s *polledTLS) peek(p []byte) bool {
	return s.holds(len(p)) && copy(p, s.plain[s.taken:]) == len(p)
}

func (s *polledTLS) await() error { return s.source.await() }
func (s *polledTLS) wake()        { s.source.wake() }

func (s *polledTLS) poll(on bool) {
	left := !on && s.holds(1) // the socket no longer shows it
	if s.source.poll(on); left {
		s.wake()
	}
}

// underTLS is a stream as crypto/tls wants it.
type underTLS struct {
	net.Conn
	stream  stream
	ready   pollable // if set, a read does not wait
	gathers bool     // whether the handshake is over

	mu      sync.Mutex // reading can write too, as with an alert
	records []byte
}

func (u *underTLS) Read(p []byte) (int, error) {
	if u.ready != nil && !u.ready.holds(1) {
		return 0, os.ErrDeadlineExceeded // after which crypto/tls goes on where it was
	}
	return u.stream.Read(p)
}

func (u *underTLS) Write(p []byte) (int, error) {
	if !u.gathers {
		return len(p), u.stream.write(&net.Buffers{p}, true)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.records = append(u.records, p...)
	return len(p), nil
}

// swap returns the records written so far, and gathers the next in empty.
func (u *underTLS) swap(empty []byte) (records []byte) {
	u.mu.Lock()
	defer u.mu.Unlock()
	records, u.records = u.records, empty
	return records
}
