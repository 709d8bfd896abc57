package dataset

import (
	"fmt"
	"strconv"

	"github.com/braid-ml/braid/internal/protocol"
)

// Limits on input. They bound the memory that a damaged file can take.
const (
	MaxLine    = 16 << 20 // bytes in a line, or in a row whose quotes span lines, after decompression
	MaxColumns = 1 << 16
)

// Source is a list of files and how they were saved.
type Source struct {
	Paths    []string
	Encoding string // see textfile.Open
	Decimal  string // "point" or "comma"; "" leaves it to each file's other numbers
}

// Options are the user's choices for a Survey. A column is given by name, or by position from 1.
type Options struct {
	Label       string   // "" is the first column
	Positive    string   // "" is 1, true or yes
	Categorical []string // columns, or "all"
}

// Format is a family of files.
type Format string

// The formats.
const (
	LIBSVM Format = "LIBSVM"
	Table  Format = "CSV or TSV"
)

// Kind says how a column is read.
type Kind string

// The kinds of column.
const (
	Label    Kind = "label"
	Numeric  Kind = "number"
	Category Kind = "category"
	Ignored  Kind = "ignored" // a row index, or a column with no values
)

// Schema says how files turn into examples. Models store it as JSON.
type Schema struct {
	Format   Format   `json:"format"`
	Columns  []Column `json:"columns,omitempty"`
	Positive string   `json:"positive"`
	Negative string   `json:"negative"`
}

// Column is one column of the first training file.
type Column struct {
	Name string `json:"name,omitempty"` // "" without a header
	Kind Kind   `json:"kind"`
}

// Example is one row or line.
type Example struct {
	Positive   bool
	Categories []uint64 // hashes of a column and a text; a missing cell is a category of its column
	Numbers    []Number
}

// Number is a LIBSVM pair, or a numeric cell under the hash of its column. Only a cell may be infinite.
type Number struct {
	ID    uint64
	Value float64
}

// Valid reports whether a stored schema can be read with.
func (s *Schema) Valid() bool {
	return s.Positive != "" && (s.Format == LIBSVM || s.Format == Table && s.labelColumn() >= 0)
}

// column returns what a user would call column i on the command line.
func (s *Schema) column(i int) string {
	if name := s.Columns[i].Name; name != "" {
		return name
	}
	return strconv.Itoa(i + 1)
}

func (s *Schema) labelColumn() int {
	for i, c := range s.Columns {
		if c.Kind == Label {
			return i
		}
	}
	return -1
}

func invalid(format string, args ...any) error {
	return protocol.Errorf(protocol.ErrInvalid, format, args...)
}

// place is a line of a file.
type place struct {
	path string
	line int
}

func (p place) String() string { return fmt.Sprintf("%s: line %d", p.path, p.line) }

// show quotes a user's text for a message, cut to a readable length.
func show[T string | []byte](text T) string {
	if len(text) > 60 {
		return fmt.Sprintf("%.40q...", text)
	}
	return fmt.Sprintf("%q", text)
}
