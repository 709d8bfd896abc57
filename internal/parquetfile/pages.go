package parquetfile

import (
	"bufio"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/braid-ml/braid/internal/protocol"
)

// Limits on pages once they are decoded. Most writers make pages of 1 MiB, and DuckDB of up to 100.
const (
	maxPage  = 256 << 20
	maxPages = 2 << 30 // the largest of each column together
)

// checkPages reads a row group's page headers, since the library allocates whatever they declare.
func (f *File) checkPages(group *format.RowGroup) error {
	var all int64
	buffered := bufio.NewReaderSize(nil, 512)
	for i := range f.Columns {
		c := &f.Columns[i]
		chunk := &group.Columns[c.index].MetaData
		if chunk.Codec == format.Lz4 || chunk.Codec == format.LZO {
			return protocol.Errorf(protocol.ErrInvalid, "%s is compressed by Hadoop's %v; save it with snappy, zstd or gzip", f.path, chunk.Codec)
		}
		largest, err := f.largestPage(chunk, buffered)
		if err != nil {
			return fmt.Errorf("column %q: %v", c.Name, err) //nolint:errorlint // an io.EOF here is not the end of the rows
		}
		const remedy = "save it with smaller pages or row groups"
		if largest > maxPage {
			return protocol.Errorf(protocol.ErrInvalid, "%s: column %q has a page of %d MiB, and the limit is %d MiB; %s", f.path, c.Name, largest>>20, maxPage>>20, remedy)
		}
		if all += largest; all > maxPages {
			return protocol.Errorf(protocol.ErrInvalid, "%s: a page of each column takes more than the limit of %d GiB; %s", f.path, maxPages>>30, remedy)
		}
	}
	return nil
}

func (f *File) largestPage(chunk *format.ColumnMetaData, buffered *bufio.Reader) (largest int64, err error) {
	at := chunk.DataPageOffset
	if chunk.DictionaryPageOffset != 0 {
		at = chunk.DictionaryPageOffset
	}
	for end := at + chunk.TotalCompressedSize; at < end; {
		section := io.NewSectionReader(f.disk, at, end-at)
		buffered.Reset(section)
		var h format.PageHeader
		if err := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(buffered)).Decode(&h); err != nil {
			return 0, err
		}
		read, _ := section.Seek(0, io.SeekCurrent)
		if at += read - int64(buffered.Buffered()) + int64(h.CompressedPageSize); h.CompressedPageSize < 0 || at > f.file.Size() {
			return 0, fmt.Errorf("a page declares %d bytes", h.CompressedPageSize)
		}
		// A run of equal values takes a few bytes in the file, and a word for each once decoded.
		values := max(h.DataPageHeader.V.NumValues, h.DataPageHeaderV2.V.NumValues, h.DictionaryPageHeader.V.NumValues)
		largest = max(largest, int64(h.UncompressedPageSize), int64(h.CompressedPageSize), 4*int64(values))
	}
	return largest, nil
}
