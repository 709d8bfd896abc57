package parquetfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/braid-ml/braid/internal/protocol"
)

// File reads rows in order, and holds a page of each column. Every error but io.EOF names the file
// and wraps protocol.ErrInvalid.
type File struct {
	Columns []Column
	Lists   []string // the columns that are left out, as they have many values in a row

	path       string
	disk       *os.File
	file       *parquet.File
	group      int   // the next row group
	left, read int64 // rows in the current one, and so far
	cells      [][]byte
}

// Column is a column with one value in each row. A struct's fields are columns, named as "user.age".
type Column struct {
	Name string
	Text bool // its values are spelled by the file, and not by this package

	index  int // among the file's leaves
	spell  speller
	reader parquet.ColumnChunkValueReader
	values []parquet.Value // read, and not yet used
	buffer [64]parquet.Value
	cell   []byte
}

// Is reports whether a regular file starts as Parquet does.
func Is(path string) bool {
	disk, err := os.Open(path)
	if err != nil {
		return false // reading it as text will explain
	}
	defer disk.Close()
	var start [5]byte
	_, _ = io.ReadFull(disk, start[:])
	return string(start[:]) == "PAR1\x15" // the magic, and the first field of any header
}

// Open opens a regular file, and reads its list of columns.
func Open(path string) (*File, error) {
	disk, err := os.Open(path)
	if err != nil {
		return nil, protocol.Errorf(protocol.ErrInvalid, "%w", err)
	}
	f := &File{path: path, disk: disk}
	if err := f.open(); err != nil {
		disk.Close()
		return nil, err
	}
	return f, nil
}

func (f *File) open() (err error) {
	defer f.explain(&err)
	info, err := f.disk.Stat()
	if err != nil {
		return err
	}
	if f.file, err = parquet.OpenFile(f.disk, info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true)); err != nil {
		return fmt.Errorf("%v", err) //nolint:errorlint // an io.EOF here is not the end of the rows
	}
	// The library's columns forget the types that it does not know, such as FLOAT16.
	leaves := slices.DeleteFunc(slices.Clone(f.file.Metadata().Schema[1:]), func(e format.SchemaElement) bool { return !e.Type.Valid })
	for _, top := range f.file.Root().Columns() {
		switch {
		case rowNumbers.MatchString(top.Name()):
		case hasList(top):
			f.Lists = append(f.Lists, top.Name())
		default:
			f.add(top, leaves)
		}
	}
	f.cells = make([][]byte, len(f.Columns))
	return nil
}

// rowNumbers matches what pandas and Dask call an index with no name.
var rowNumbers = regexp.MustCompile(`^__(index_level_\d+|null_dask_index)__$`)

func hasList(c *parquet.Column) bool {
	return c.Repeated() || slices.ContainsFunc(c.Columns(), hasList)
}

func (f *File) add(c *parquet.Column, leaves []format.SchemaElement) {
	if c.Leaf() {
		spell, text := spellerOf(c.Type(), leaves[c.Index()])
		f.Columns = append(f.Columns, Column{Name: strings.Join(c.Path(), "."), Text: text, index: c.Index(), spell: spell})
	}
	for _, field := range c.Columns() {
		f.add(field, leaves)
	}
}

// Next returns a row's cells, which are valid until the next call, or io.EOF. A null is an empty cell.
func (f *File) Next() (cells [][]byte, err error) {
	defer f.explain(&err)
	for f.left == 0 {
		if err := f.nextGroup(); err != nil {
			return nil, err
		}
	}
	for i := range f.Columns {
		c := &f.Columns[i]
		if len(c.values) == 0 {
			n, err := c.reader.ReadValues(c.buffer[:])
			if n == 0 {
				return nil, fmt.Errorf("column %q ends in row %d: %v", c.Name, f.read+1, err) //nolint:errorlint // as above
			}
			c.values = c.buffer[:n]
		}
		switch value := c.values[0]; {
		case value.IsNull():
			f.cells[i] = nil
		case c.spell == nil:
			f.cells[i] = value.ByteArray()
		default:
			c.cell = c.spell(c.cell[:0], value)
			f.cells[i] = c.cell
		}
		c.values = c.values[1:]
	}
	f.left--
	f.read++
	return f.cells, nil
}

func (f *File) nextGroup() error {
	f.closeGroup()
	if f.group == len(f.file.RowGroups()) {
		if f.read != f.file.NumRows() {
			return fmt.Errorf("it has %d rows, and declares %d", f.read, f.file.NumRows())
		}
		return io.EOF
	}
	group, described := f.file.RowGroups()[f.group], &f.file.Metadata().RowGroups[f.group]
	if f.group++; group.NumRows() == 0 {
		return nil
	}
	if err := f.checkPages(described); err != nil {
		return err
	}
	for i := range f.Columns {
		c := &f.Columns[i]
		c.reader = parquet.NewColumnChunkValueReader(group.ColumnChunks()[c.index])
	}
	f.left = group.NumRows()
	return nil
}

func (f *File) closeGroup() {
	for i := range f.Columns {
		if c := &f.Columns[i]; c.reader != nil {
			c.reader.Close()
			c.reader, c.values = nil, nil
		}
	}
}

// Offset returns about how many of the file's bytes have been read.
func (f *File) Offset() int64 {
	return int64(float64(f.file.Size()) * float64(f.read) / float64(max(f.file.NumRows(), f.read, 1)))
}

// Close closes the file.
func (f *File) Close() {
	f.closeGroup()
	f.disk.Close()
}

// explain words an error for the user. It must be deferred, since the library panics on some damage.
func (f *File) explain(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%v", cause)
	}
	if *err != nil && !errors.Is(*err, io.EOF) && !errors.Is(*err, protocol.ErrInvalid) {
		*err = protocol.Errorf(protocol.ErrInvalid, "%s is Parquet that is cut short, damaged or of a kind that braid cannot read (%w); copy it again, or save it with its writer's default settings", f.path, *err)
	}
}
