package ctr

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
)

// storeBytes is the memory in which a trainer keeps rows: 32 MiB.
const storeBytes = 32 << 20

// store deals rows into chunks in turn, so that each is a fair sample however the data was sorted,
// and the same in every trainer. Each time its memory fills, it adds an extent to every chunk in a
// temporary file. An extent starts with the place of the one before, so there is no index to grow.
type store struct {
	limit  int // bytes
	chunks []storedChunk
	rows   int64
	random *rand.Rand
	first  int // the chunk at which this round of turns began

	text    []byte // rows, each after its length
	held    int    // rows in text
	file    *os.File
	written int64
	buffer  []byte
}

type storedChunk struct {
	starts []uint32 // of its rows in text
	last   extent   // in the file
}

type extent struct{ offset, size int64 }

const extentBytes = 16

func newStore(chunks, limit int) *store {
	// Untouched pages cost nothing.
	return &store{limit: limit, chunks: make([]storedChunk, chunks), random: rand.New(rand.NewPCG(1, 2)), text: make([]byte, 0, limit)}
}

func (s *store) add(row []byte) error {
	if len(s.text)+4*s.held+len(row)+binary.MaxVarintLen32 > s.limit && s.held > 0 {
		if err := s.spill(); err != nil {
			return invalid("shuffle the examples: %w; set TMPDIR to a folder with room for the uncompressed data, once for each trainer on this machine", err)
		}
	}
	turn := int(s.rows % int64(len(s.chunks)))
	if turn == 0 { // else a pattern in the file, such as alternating labels, could line up with the chunks
		s.first = s.random.IntN(len(s.chunks))
	}
	c := &s.chunks[(s.first+turn)%len(s.chunks)]
	c.starts = append(c.starts, uint32(len(s.text)))
	s.text = append(binary.AppendUvarint(s.text, uint64(len(row))), row...)
	s.rows++
	s.held++
	return nil
}

// cutRow returns the first row of text, and where that ends.
func cutRow(text []byte) (row []byte, end int) {
	size, n := binary.Uvarint(text)
	return text[n:][:size], n + int(size)
}

func (s *store) spill() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "braid-shuffle-"); err != nil {
			return err
		}
		// Unlinked, the file goes with the process however that ends.
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	out := bufio.NewWriterSize(s.file, 256<<10) // keeps its first error for Flush
	for i := range s.chunks {
		c := &s.chunks[i]
		if len(c.starts) == 0 {
			continue
		}
		s.buffer = binary.LittleEndian.AppendUint64(s.buffer[:0], uint64(c.last.offset))
		_, _ = out.Write(binary.LittleEndian.AppendUint64(s.buffer, uint64(c.last.size)))
		c.last = extent{s.written, extentBytes}
		for _, start := range c.starts {
			_, end := cutRow(s.text[start:])
			_, _ = out.Write(s.text[start:][:end])
			c.last.size += int64(end)
		}
		s.written, c.starts = s.written+c.last.size, c.starts[:0]
	}
	s.text, s.held = s.text[:0], 0
	return out.Flush()
}

// each visits the rows of a chunk. A row is valid until visit returns.
func (s *store) each(chunk int, visit func(row []byte) error) error {
	c := &s.chunks[chunk]
	for _, start := range c.starts {
		row, _ := cutRow(s.text[start:])
		if err := visit(row); err != nil {
			return err
		}
	}
	for at := c.last; at.size > 0; {
		s.buffer = resize(s.buffer, int(at.size))
		if _, err := s.file.ReadAt(s.buffer, at.offset); err != nil {
			return fmt.Errorf("read shuffled examples back: %w", err)
		}
		at = extent{int64(binary.LittleEndian.Uint64(s.buffer)), int64(binary.LittleEndian.Uint64(s.buffer[8:]))}
		for rest := s.buffer[extentBytes:]; len(rest) > 0; {
			row, end := cutRow(rest)
			if err := visit(row); err != nil {
				return err
			}
			rest = rest[end:]
		}
	}
	return nil
}

func (s *store) close() {
	if s.file != nil {
		s.file.Close()
	}
}
