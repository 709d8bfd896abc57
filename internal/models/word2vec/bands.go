package word2vec

import (
	"context"
	"iter"
	"strings"

	"github.com/braid-ml/braid/internal/models"
	"github.com/braid-ml/braid/internal/protocol"
)

const (
	// A trainer gets at least so many chunks in a run, if each can have a piece.
	chunksEach = 64
	// A chunk has at most 1 MiB of text, which a lost trainer may repeat, and a band 16 MiB, which is held in memory.
	maxDepth, maxBandPieces = 128, 2048
)

// bands cuts the text of all epochs into bands of equal length. A band's chunks, one for each part,
// take its pieces in turn, so that all trainers are in the same stretch of the text.
type bands struct {
	text         *corpus
	lanes, count int
	depth        int   // about how many pieces a chunk has
	length, end  int64 // of a band, and of all

	// The text is read forwards, since it may be compressed.
	next    func() ([]byte, error, bool)
	stop    func()
	at      int64 // where the next piece starts
	band    int64 // the one in memory, as far as it has been read
	held    []byte
	extents []extent
}

// extent is a piece in held, which starts so far into its band.
type extent struct {
	from, to int
	offset   int64
}

func newBands(text *corpus, run models.Run) *bands {
	b := &bands{text: text, lanes: run.Parts, end: text.bytes * int64(run.Epochs), band: -1}
	turn := min(pieceBytes, text.bytes) * int64(b.lanes)
	b.depth = int(max(1, min(b.end/turn/chunksEach, maxDepth, maxBandPieces/int64(b.lanes))))
	b.count = int(max(1, b.end/(turn*int64(b.depth))))
	b.length = (b.end + int64(b.count) - 1) / int64(b.count)
	return b
}

func (b *bands) chunks() int { return b.count * b.lanes }

// piece returns a chunk's piece by its number, or nil if there are fewer, and the share of the band
// that comes before it. It is valid until the next call.
func (b *bands) piece(ctx context.Context, chunk, turn int) (text []byte, share float64, err error) {
	band, i := int64(chunk/b.lanes), turn*b.lanes+chunk%b.lanes
	start := band * b.length
	if band != b.band {
		// Going back, or a long way on, is from the start of a file.
		if path, at := b.file(start); b.next == nil || band < b.band || at > b.at {
			b.open(path, at)
		}
		b.band, b.held, b.extents = band, b.held[:0], b.extents[:0]
	}
	for len(b.extents) <= i && b.at < min(start+b.length, b.end) {
		text, err := b.read(ctx)
		if err != nil {
			return nil, 0, err
		}
		if b.at >= start {
			b.extents = append(b.extents, extent{len(b.held), len(b.held) + len(text), b.at - start})
			b.held = append(b.held, text...)
		}
		b.at += int64(len(text))
	}
	if i >= len(b.extents) {
		return nil, 0, nil
	}
	e := b.extents[i]
	return b.held[e.from:e.to], float64(e.offset) / float64(b.length), nil
}

// file returns the index of the file that holds an offset, and where it starts.
func (b *bands) file(offset int64) (path int, at int64) {
	for at = offset - offset%b.text.bytes; at+b.text.sizes[path] <= offset; path++ {
		at += b.text.sizes[path]
	}
	return path, at
}

func (b *bands) open(path int, at int64) {
	b.close()
	b.at = at
	b.next, b.stop = iter.Pull2((&corpus{paths: b.text.paths[path:], encoding: b.text.encoding}).pieces())
}

func (b *bands) read(ctx context.Context) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	text, err, ok := b.next()
	if !ok && b.at%b.text.bytes == 0 {
		b.open(0, b.at)
		text, err, ok = b.next()
	}
	if !ok {
		return nil, protocol.Errorf(protocol.ErrInvalid, "the text changed during training, among %s; train on a copy that stays as it is",
			strings.Join(b.text.paths[:min(3, len(b.text.paths))], ", "))
	}
	return text, err
}

func (b *bands) close() {
	if b.stop != nil {
		b.stop()
	}
}
