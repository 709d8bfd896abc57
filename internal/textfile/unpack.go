package textfile

import (
	"bufio"
	"compress/bzip2"
	"errors"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// maxWindow bounds the memory of a zstd file, as the zstd command does.
const maxWindow = 128 << 20

// foreign is the files that users mistake for text, by the bytes that they have at some offset.
var foreign = []struct {
	offset      int
	magic, what string
}{
	{0, "PK\x03\x04", "an Excel workbook or a zip archive; save the sheet as CSV, or unpack it"},
	{0, "\xd0\xcf\x11\xe0", "an Excel or Word file; save it as CSV or as text"},
	{0, "\xfd7zXZ\x00", "compressed by xz; unpack it, or use gzip, zstd or bzip2"},
	{0, "\x04\x22\x4d\x18", "compressed by lz4; unpack it, or use gzip, zstd or bzip2"},
	{0, "PAR1\x15", "Parquet, which is read only as a table, and not through a pipe or a second compression; name the plain file, or save it as text"},
	{0, "ARROW1\x00", "an Arrow or Feather file; save it as Parquet"},
	{257, "ustar\x00", "a tar archive; unpack it"},
	{257, "ustar  \x00", "a tar archive; unpack it"},
}

// unpack undoes the compression that a file's first bytes declare, and refuses what is not text.
func (f *File) unpack(disk *bufio.Reader) (io.Reader, error) {
	start, err := peek(disk)
	if err != nil {
		return nil, f.explain(err)
	}
	var raw io.Reader
	switch {
	case strings.HasPrefix(start, "\x1f\x8b"):
		f.compression = "gzip"
		raw, err = gzip.NewReader(disk)
	case strings.HasPrefix(start, "\x28\xb5\x2f\xfd"), strings.HasPrefix(start, "\x50\x2a\x4d\x18"): // the second is pzstd's
		f.compression = "zstd" // with no concurrency it has no goroutine, and needs no closing
		raw, err = zstd.NewReader(disk, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow), zstd.WithDecoderLowmem(false))
	case strings.HasPrefix(start, "BZh") && len(start) > 10 && (start[4:10] == "1AY&SY" || start[4:10] == "\x17\x72\x45\x38\x50\x90"):
		f.compression = "bzip2"
		raw = bzip2.NewReader(disk)
	}
	text := disk
	if raw != nil && err == nil {
		text = bufio.NewReaderSize(raw, 64<<10)
		start, err = peek(text)
	}
	if err != nil {
		return nil, f.explain(err)
	}
	for _, kind := range foreign {
		if strings.HasPrefix(start[min(kind.offset, len(start)):], kind.magic) {
			return nil, invalid("%s is %s", f.name, kind.what)
		}
	}
	return text, nil
}

func peek(r *bufio.Reader) (string, error) {
	start, err := r.Peek(265)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return string(start), err
}
