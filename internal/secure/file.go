package secure

import (
	"bytes"
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/braid-ml/braid/internal/protocol"
)

// maxFile is room for a system's whole bundle of authorities.
const maxFile = 1 << 20

// readText returns a small file as UTF-8. It may be a pipe, so that keys need never touch a disk.
func readText(path, what, remedy string) ([]byte, error) {
	// Without O_NONBLOCK, a pipe that nothing writes to would block for ever.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, protocol.Errorf(protocol.ErrInvalid, "%s %s: %w; check the path and its permissions", what, path, errors.Unwrap(err))
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(encoding.UTF8Validator)), maxFile+1))
	switch {
	case errors.Is(err, encoding.ErrInvalidUTF8), bytes.ContainsAny(text, "\x00\ufffd"):
		return nil, protocol.Errorf(protocol.ErrInvalid, "%s %s is not UTF-8 text; %s", what, path, remedy)
	case err != nil:
		return nil, protocol.Errorf(protocol.ErrInvalid, "%s: %w; %s", what, err, remedy)
	case len(text) > maxFile:
		return nil, protocol.Errorf(protocol.ErrInvalid, "%s %s is longer than %d bytes; %s", what, path, maxFile, remedy)
	}
	return text, nil
}
