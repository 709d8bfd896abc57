package word2vec

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
	"unicode/utf8"

	"github.com/braid-ml/braid/internal/textfile"
)

// pieceBytes is small, so that every trainer gets a like sample of text that is in order of topic.
const pieceBytes = 8 << 10

// pieces yields the corpus in pieces of at most pieceBytes. A piece is valid until the next.
func (c *corpus) pieces() iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		reader := bufio.NewReaderSize(nil, pieceBytes)
		for _, path := range c.paths {
			file, err := textfile.Open(path, c.encoding)
			if err != nil {
				yield(nil, err)
				return
			}
			reader.Reset(file)
			more := yieldPieces(reader, yield)
			file.Close()
			if !more {
				return
			}
		}
	}
}

func yieldPieces(reader *bufio.Reader, yield func([]byte, error) bool) bool {
	for {
		text, err := reader.Peek(pieceBytes)
		switch {
		case errors.Is(err, io.EOF):
			return len(text) == 0 || yield(text, nil)
		case err != nil:
			yield(nil, err)
			return false
		}
		text = text[:cut(text)]
		if !yield(text, nil) {
			return false
		}
		_, _ = reader.Discard(len(text)) // cannot fail: these bytes are buffered
	}
}

// cut returns where to end a full piece: after a line if it can, else after a word.
func cut(text []byte) int {
	if i := bytes.LastIndexAny(text, "\n\r"); i >= 0 {
		return i + 1
	}
	end := len(text) - 1 // the last letter may be incomplete
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	if i := bytes.LastIndexFunc(text[:end], separates); i > 0 {
		return i
	}
	return max(end, 1)
}
