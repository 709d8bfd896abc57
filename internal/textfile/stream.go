package textfile

import (
	"context"
)

// A stream is at most so many blocks ahead of its reader.
const streamBlocks, blockBytes = 4, 128 << 10

// Stream reads a file, a pipe or Stdin once, as a File does. It decompresses and decodes on a
// goroutine of its own, which uses a second core and lets a read from an idle pipe end with its context.
type Stream struct {
	ctx    context.Context
	cancel context.CancelFunc
	full   chan block
	free   chan []byte
	block  block
	read   int // of its text
}

type block struct {
	text        []byte
	err         error // that comes after the text
	offset      int64
	compression string
}

// NewStream starts to read path. An error in opening it comes from the first Read.
func NewStream(ctx context.Context, path, encoding string) *Stream {
	s := &Stream{full: make(chan block, streamBlocks), free: make(chan []byte, streamBlocks)}
	s.ctx, s.cancel = context.WithCancel(ctx)
	for range streamBlocks - 1 { // and the empty one that it starts with
		s.free <- nil
	}
	go s.fill(path, encoding)
	return s
}

func (s *Stream) fill(path, encoding string) {
	f, err := open(path, encoding)
	if err != nil {
		s.full <- block{err: err}
		return
	}
	defer f.Close()
	for err == nil {
		var text []byte
		select {
		case text = <-s.free:
		case <-s.ctx.Done():
			return
		}
		if text == nil {
			text = make([]byte, blockBytes)
		}
		filled := 0
		for n := 0; filled < blockBytes && err == nil; filled += n {
			n, err = f.Read(text[filled:blockBytes])
		}
		s.full <- block{text[:filled], err, f.disk.offset, f.compression}
	}
}

// Read reads decoded text.
func (s *Stream) Read(p []byte) (int, error) {
	for s.read == len(s.block.text) {
		if s.block.err != nil {
			return 0, s.block.err
		}
		s.free <- s.block.text
		s.read = 0
		select {
		case s.block = <-s.full:
		case <-s.ctx.Done():
			s.block = block{err: context.Cause(s.ctx)}
		}
	}
	n := copy(p, s.block.text[s.read:])
	s.read += n
	return n, nil
}

// Offset returns about how many of the file's bytes have been read.
func (s *Stream) Offset() int64 { return s.block.offset }

// Compression returns "gzip", "zstd", "bzip2" or "", after the first Read.
func (s *Stream) Compression() string { return s.block.compression }

// Close ends the reading. It does not wait for a pipe that has nothing to give.
func (s *Stream) Close() { s.cancel() }
