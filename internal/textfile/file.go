package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"

	"github.com/klauspost/compress/zstd"
	textencoding "golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/braid-ml/braid/internal/protocol"
)

// File reads a file as UTF-8. Every error but io.EOF names the file and wraps protocol.ErrInvalid.
type File struct {
	name           string
	disk           countingFile
	compression    string
	text           io.Reader
	feeds, returns int // LFs and CRs read so far
}

// Open opens a regular file. With encoding "" it must be UTF-8, or UTF-16 with a byte order mark;
// any other encoding is a WHATWG name such as "windows-1252".
func Open(path, encoding string) (*File, error) {
	if err := Rereadable(path); err != nil {
		return nil, err
	}
	return open(path, encoding)
}

// open blocks on a pipe until something is written to it.
func open(path, encoding string) (*File, error) {
	decoder, err := Decoder(encoding)
	if err != nil {
		return nil, err
	}
	f := &File{name: Name(path), disk: countingFile{file: os.Stdin}}
	if path != Stdin {
		if f.disk.file, err = os.Open(path); err != nil {
			return nil, invalid("%s: %w", path, errors.Unwrap(err))
		}
	}
	raw, err := f.unpack(bufio.NewReaderSize(&f.disk, 64<<10))
	if err != nil {
		f.Close()
		return nil, err
	}
	f.text = transform.NewReader(raw, unicode.BOMOverride(decoder))
	return f, nil
}

// Decoder returns what turns an encoding, named as for Open, into UTF-8.
func Decoder(encoding string) (transform.Transformer, error) {
	if encoding == "" {
		return textencoding.UTF8Validator, nil
	}
	named, err := htmlindex.Get(encoding)
	if err != nil {
		return nil, invalid("unknown --encoding %q; use a name such as windows-1252, shift_jis or utf-16le", encoding)
	}
	return named.NewDecoder(), nil
}

// Read reads decoded text.
func (f *File) Read(p []byte) (int, error) {
	n, err := f.text.Read(p)
	f.feeds += bytes.Count(p[:n], []byte{'\n'})
	f.returns += bytes.Count(p[:n], []byte{'\r'})
	if err != nil && !errors.Is(err, io.EOF) {
		err = f.explain(err)
	}
	return n, err
}

// Close closes the file.
func (f *File) Close() error {
	if f.disk.file == os.Stdin {
		return nil
	}
	return f.disk.file.Close()
}

func (f *File) explain(err error) error {
	switch line := max(f.feeds, f.returns) + 1; {
	case errors.Is(err, textencoding.ErrInvalidUTF8):
		return invalid("%s: line %d is not UTF-8 text; if the file is text, name its encoding, as in --encoding windows-1252", f.name, line)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return invalid("%s: the file is cut short in line %d; copy it again", f.name, line)
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return invalid("%s needs more than the limit of %d MiB to decompress; unpack it, or compress it without zstd's --long", f.name, maxWindow>>20)
	case f.compression != "":
		return invalid("%s is damaged by line %d: %w; copy it again", f.name, line, err)
	default:
		return invalid("%s: line %d: %w", f.name, line, err)
	}
}

type countingFile struct {
	file   *os.File
	offset int64
}

func (c *countingFile) Read(p []byte) (int, error) {
	n, err := c.file.Read(p)
	c.offset += int64(n)
	return n, err
}

func invalid(format string, args ...any) error {
	return protocol.Errorf(protocol.ErrInvalid, format, args...)
}
