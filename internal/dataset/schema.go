package dataset

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/braid-ml/braid/internal/protocol"
)

// Limits on input. They bound the memory that a damaged file can take.
const (
	MaxLine     = 16 << 20 // bytes in a line, or in a row whose quotes span lines, after decompression
	MaxColumns  = 1 << 16
	MaxFeatures = 1 << 20 // on a LIBSVM line
)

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
	Table  Format = "CSV or TSV" // or Parquet; saved models hold this name
)

func (f Format) inWords() string {
	if f == Table {
		return "a table"
	}
	return string(f)
}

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

	// DecimalComma keeps a later file with nothing but 1.250 or 1,250 from being read the other way.
	DecimalComma bool `json:"decimal_comma,omitempty"`
	// Spaces says that spaces separated the columns of training.
	Spaces bool `json:"spaces,omitempty"`
	// Start keeps the first training file from being read in another way than it was surveyed.
	Start *start `json:"start,omitempty"`
}

// start is where the table begins in a file whose head has this hash.
type start struct {
	Hash  uint64 `json:"hash,string"`
	Top   int    `json:"top"` // among the head's rows
	Named bool   `json:"named"`
}

// Column is one column of the first training file.
type Column struct {
	Name string `json:"name,omitempty"` // "" without a header
	Kind Kind   `json:"kind"`
	Date string `json:"date,omitempty"` // one of its categories, if they are dates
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

// Conflict returns the flag among o that asks for another reading than the schema's, or "".
func (s *Schema) Conflict(o Options) string {
	if o.Positive != "" && s.labels().find(strings.TrimSpace(o.Positive)) != 1 {
		return "--positive " + shellWord(o.Positive)
	}
	if s.Format == LIBSVM {
		return ""
	}
	if i, _ := s.find(o.Label); o.Label != "" && i != s.labelColumn() && o.Label != strconv.Itoa(s.labelColumn()+1) {
		return "--label " + shellWord(o.Label)
	}
	asked := Schema{Columns: slices.Clone(s.Columns)}
	if asked.markCategories("", o.Categorical) != nil || !slices.Equal(asked.Columns, s.Columns) {
		return "--categorical " + shellWord(strings.Join(o.Categorical, ","))
	}
	return ""
}

// find returns the column with a name, or else at a position from 1; or -1.
func (s *Schema) find(name string) (int, bool) {
	key := nameKey(name)
	i := slices.IndexFunc(s.Columns, func(c Column) bool { return key != "" && nameKey(c.Name) == key })
	if n, err := strconv.Atoi(key); i < 0 && err == nil && n >= 1 && n <= len(s.Columns) {
		i = n - 1
	}
	return i, i >= 0
}

// column returns what a user would call column i on the command line.
func (s *Schema) column(i int) string {
	if name := s.Columns[i].Name; name != "" {
		return name
	}
	return strconv.Itoa(i + 1)
}

// features counts the columns that are learned from.
func (s *Schema) features() (n int) {
	for _, c := range s.Columns {
		if c.Kind == Numeric || c.Kind == Category {
			n++
		}
	}
	return n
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

// place is a line of a file, or a row of a Parquet file, whose header is row 0.
type place struct {
	path    string
	line    int
	parquet bool
}

func (p place) String() string { return p.path + ": " + p.within() }

// within names the place without its file.
func (p place) within() string {
	switch {
	case !p.parquet:
		return "line " + strconv.Itoa(p.line)
	case p.line == 0:
		return "its header"
	}
	return "row " + strconv.Itoa(p.line)
}

// show quotes a user's text for a message, cut to a readable length.
func show[T string | []byte](text T) string {
	if len(text) > 60 {
		return fmt.Sprintf("%.40q...", text)
	}
	return fmt.Sprintf("%q", text)
}
