package braid_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/collective"
	"github.com/braid-ml/braid/communicator"
)

// documented returns the names that begin the table rows under some headings of docs/configuration.md.
func documented(t *testing.T, headings ...string) (names []string) {
	t.Helper()
	page, err := os.ReadFile("docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for section := range strings.SplitSeq(string(page), "\n## ") {
		if heading, body, _ := strings.Cut(section, "\n"); slices.Contains(headings, heading) {
			for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)` \\|").FindAllStringSubmatch(body, -1) {
				names = append(names, row[1])
			}
		}
	}
	return slices.Sorted(slices.Values(names))
}

func TestEveryVariableIsDocumented(t *testing.T) {
	var read []string
	quoted, source := regexp.MustCompile(`"(BRAID_[A-Z_]+)"`), regexp.MustCompile(`\.(go|py|c)$`)
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (slices.Contains([]string{"bench", "tests", "testdata"}, entry.Name()) || path != "." && entry.Name()[0] == '.'):
			return fs.SkipDir
		case entry.IsDir() || !source.MatchString(path) || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		text, err := os.ReadFile(path)
		for _, match := range quoted.FindAllStringSubmatch(string(text), -1) {
			read = append(read, match[1])
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	if got, want := documented(t, "Variables"), slices.Compact(slices.Sorted(slices.Values(read))); !slices.Equal(got, want) {
		t.Errorf("docs/configuration.md lists\n%v\nand the code reads\n%v", got, want)
	}
}

func TestEveryFieldIsDocumented(t *testing.T) {
	for config, headings := range map[reflect.Type][]string{
		reflect.TypeFor[communicator.Config](): {"Every node", "A trainer"},
		reflect.TypeFor[collective.Config]():   {"Every node", "A rank"},
		reflect.TypeFor[actors.ShardConfig]():  {"Every node", "A shard"},
		reflect.TypeFor[actors.Checkpoints]():  {"Checkpoints"},
	} {
		var want []string
		for field := range config.Fields() {
			if field.IsExported() {
				want = append(want, field.Name)
			}
		}
		if slices.Sort(want); !slices.Equal(documented(t, headings...), want) {
			t.Errorf("docs/configuration.md lists\n%v\nand %v has\n%v", documented(t, headings...), config, want)
		}
	}
}
