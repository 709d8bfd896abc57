package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	textencoding "golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/braid-ml/braid/internal/protocol"
)

// File reads a file as UTF-8. Every error but io.EOF names the file and wraps protocol.ErrInvalid.
type File struct {
	path  string
	size  int64
	disk  *countingFile
	text  io.Reader
	lines int // line feeds read so far
}

// Open opens a regular file. With encoding "" it must be UTF-8, or UTF-16 with a byte order mark;
// any other encoding is a WHATWG name such as "windows-1252".
func Open(path, encoding string) (*File, error) {
	decoder, err := Decoder(encoding)
	if err != nil {
		return nil, err
	}
	// Opening a pipe would block until something writes to it, so look first.
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, protocol.Errorf(protocol.ErrInvalid, "%s: %w", path, errors.Unwrap(err))
	case info.IsDir():
		return nil, protocol.Errorf(protocol.ErrInvalid, "%s is a folder; name the files in it", path)
	case !info.Mode().IsRegular():
		return nil, protocol.Errorf(protocol.ErrInvalid, "%s is a pipe or a device, and braid reads its input more than once; save it to a file first", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, protocol.Errorf(protocol.ErrInvalid, "%w", err)
	}
	f := &File{path: path, size: info.Size(), disk: &countingFile{file: file}}
	buffered := bufio.NewReaderSize(f.disk, 64<<10)
	var raw io.Reader = buffered
	// A failed Peek is a short file or an error that the first Read meets again.
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		if raw, err = gzip.NewReader(buffered); err != nil {
			file.Close()
			return nil, f.explain(err)
		}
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
		return nil, protocol.Errorf(protocol.ErrInvalid, "unknown --encoding %q; use a name such as windows-1252, shift_jis or utf-16le", encoding)
	}
	return named.NewDecoder(), nil
}

// Read reads decoded text.
func (f *File) Read(p []byte) (int, error) {
	n, err := f.text.Read(p)
	f.lines += bytes.Count(p[:n], []byte{'\n'})
	if err != nil && !errors.Is(err, io.EOF) {
		err = f.explain(err)
	}
	return n, err
}

// Offset returns how many bytes have been read from disk. It is safe from any goroutine.
func (f *File) Offset() int64 { return f.disk.offset.Load() }

// Size returns the file's size on disk.
func (f *File) Size() int64 { return f.size }

// Close closes the file.
func (f *File) Close() error { return f.disk.file.Close() }

func (f *File) explain(err error) error {
	switch {
	case errors.Is(err, textencoding.ErrInvalidUTF8):
		return protocol.Errorf(protocol.ErrInvalid, "%s: line %d is not UTF-8 text; if the file is text, name its encoding, as in --encoding windows-1252; if it is a zip, bzip2 or xz archive, unpack it", f.path, f.lines+1)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return protocol.Errorf(protocol.ErrInvalid, "%s: the file is cut short in line %d; copy it again", f.path, f.lines+1)
	}
	return protocol.Errorf(protocol.ErrInvalid, "%s: line %d: %w", f.path, f.lines+1, err)
}

type countingFile struct {
	file   *os.File
	offset atomic.Int64
}

func (c *countingFile) Read(p []byte) (int, error) {
	n, err := c.file.Read(p)
	c.offset.Add(int64(n))
	return n, err
}
