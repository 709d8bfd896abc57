package link

import (
	"encoding/binary"
	"fmt"

	"github.com/braid-ml/braid/internal/protocol"
)

const (
	prefixSize = 28
	// maxChunk lets a partition, or a call's rows with their ids, travel as one frame.
	maxChunk   = 512 << 10
	maxHeader  = 64 << 20
	maxPayload = protocol.MaxBlob + 1<<20 // a blob, and what goes with it
)

type frameKind uint32

const (
	frameStart   frameKind = iota + 1 // a header and the first chunk of the payload
	frameLent                         // a header; the payload is in the arena, and chunk is its slot
	frameMore                         // the next chunk
	frameBeat                         // the sender is alive
	frameGoodbye                      // the sender is stopping
)

// frame is the prefix that comes before a header and a chunk.
type frame struct {
	kind                   frameKind
	id                     uint64
	priority               int32
	header, payload, chunk int
}

func (f frame) append(b []byte) []byte {
	le := binary.LittleEndian
	b = le.AppendUint64(b, f.id)
	for _, word := range [...]uint32{uint32(f.kind), uint32(f.priority), uint32(f.header), uint32(f.payload), uint32(f.chunk)} {
		b = le.AppendUint32(b, word)
	}
	return b
}

// padding follows the header, so that a large chunk starts on a cache line. Some
// processors copy 20 times slower between addresses that are under 32 bytes out of step.
func (f frame) padding() int {
	if f.chunk < smallBytes {
		return 0
	}
	return -(prefixSize + f.header) & 63
}

// head returns the bytes of the frame that reader.begin reads.
func (f frame) head() int {
	if f.kind == frameStart && f.chunk == f.payload {
		return f.size() - f.chunk
	}
	return f.size()
}

// size returns the bytes of the whole frame.
func (f frame) size() int {
	if f.kind == frameLent {
		return prefixSize + f.header
	}
	return prefixSize + f.header + f.padding() + f.chunk
}

// parseFrame checks every size, so that nothing is allocated on a peer's word alone.
func parseFrame(b *[prefixSize]byte) (frame, error) {
	le := binary.LittleEndian
	f := frame{
		id:       le.Uint64(b[0:]),
		kind:     frameKind(le.Uint32(b[8:])),
		priority: int32(le.Uint32(b[12:])),
		header:   int(le.Uint32(b[16:])),
		payload:  int(le.Uint32(b[20:])),
		chunk:    int(le.Uint32(b[24:])),
	}
	fits := f.payload <= maxPayload && f.chunk <= min(f.payload, maxChunk)
	switch f.kind {
	case frameStart: // a call that stays partial has paid for its place with a whole chunk
		fits = fits && f.chunk == min(f.payload, maxChunk)
	case frameLent:
		fits = f.payload <= slotSize && f.chunk < arenaSlots
	case frameMore:
		fits = fits && f.header == 0
	default:
		fits = f.header == 0 && f.payload == 0 && f.chunk == 0
	}
	if f.kind < frameStart || f.kind > frameGoodbye || f.header > maxHeader || !fits {
		return f, fmt.Errorf("malformed frame %+v", f)
	}
	return f, nil
}
