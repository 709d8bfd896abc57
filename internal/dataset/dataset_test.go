package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/braid-ml/braid/internal/protocol"
)

func write(t testing.TB, name, content string) Source {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Source{Paths: []string{path}}
}

// describe returns an example as text that does not depend on the order of its features.
func describe(e *Example) string {
	slices.Sort(e.Categories)
	slices.SortFunc(e.Numbers, func(a, b Number) int { return cmp.Compare(a.ID, b.ID) })
	return fmt.Sprint(*e)
}

func read(t testing.TB, s *Schema, source Source, pass Pass) (examples []string, err error) {
	_, err = s.Read(t.Context(), source, pass, func(e *Example) error {
		examples = append(examples, describe(e))
		return nil
	})
	return examples, err
}

func load(t testing.TB, source Source, o Options) (*Summary, []string, error) {
	summary, err := Survey(t.Context(), source, o, nil)
	if err != nil {
		return nil, nil, err
	}
	examples, err := read(t, summary.Schema, source, Pass{})
	if scanned, scanErr := scan(t, summary.Schema, source); err == nil && !slices.Equal(scanned, examples) {
		t.Errorf("Scan gives %v, %v, and Read %v", scanned, scanErr, examples)
	}
	if err == nil && summary.Rows != int64(len(examples)) {
		t.Errorf("the survey counts %d rows, for %d examples", summary.Rows, len(examples))
	}
	return summary, examples, err
}

func mustInspect(t testing.TB, source Source, o Options) *Description {
	t.Helper()
	d, err := Inspect(t.Context(), source, o)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func mustLoad(t testing.TB, source Source, o Options) (*Summary, []string) {
	t.Helper()
	summary, examples, err := load(t, source, o)
	if err != nil {
		t.Fatal(err)
	}
	return summary, examples
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !errors.Is(err, protocol.ErrInvalid) || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want %q in it", err, part)
		}
	}
}

// kinds returns a letter for each column.
func kinds(s *Schema) (letters string) {
	for _, c := range s.Columns {
		letters += string(c.Kind[0])
	}
	return letters
}
