package dataset

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func shared(t *testing.T, name string) Source {
	t.Helper()
	path := filepath.Join("../../../shared", name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("the sample files are not beside the checkout: %v", err)
	}
	return Source{Paths: []string{path}}
}

func TestFilesAsUsersSaveThem(t *testing.T) {
	table, cleanTable := mustLoad(t, shared(t, "formats/clean.csv"), Options{Label: "clicked"})
	if table.Examples != 6 || table.Positives != 2 || kinds(table.Schema) != "lccn" {
		t.Errorf("clean.csv: %v", table)
	}
	_, cleanLIBSVM := mustLoad(t, shared(t, "formats/clean.svm"), Options{})
	if want := []string{"{true [] [{1 1} {7 0.5}]}", "{false [] [{2 1} {7 2} {18446744073709551615 1}]}", "{false [] []}", "{true [] [{0 1} {3 -1.5}]}"}; !slices.Equal(cleanLIBSVM, want) {
		t.Errorf("clean.svm: %v", cleanLIBSVM)
	}
	failures := map[string][]string{
		"bad-ragged.csv":       {"line 4 has 5 fields, and the header has 4"},
		"bad-three-labels.csv": {"line 6 brings a third label"},
		"bad-header-only.csv":  {"no examples"},
		"bad-value.svm":        {"line 2", "7:abc"},
		"windows-1252.csv":     {"line 3", "--encoding"},
	}
	files, err := os.ReadDir(shared(t, "formats").Paths[0])
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		name := file.Name()
		if name == "README.md" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			source, options, want := shared(t, "formats/"+name), []Options{{Label: "clicked"}, {}}, cleanTable
			reference := shared(t, "formats/clean.csv")
			if strings.HasSuffix(name, ".svm") || strings.HasSuffix(name, ".ffm") {
				options, want, reference = options[1:], cleanLIBSVM, shared(t, "formats/clean.svm")
			}
			if parts, fails := failures[name]; fails {
				_, _, err := load(t, source, options[0])
				_, inspectErr := Inspect(t.Context(), source, options[0])
				wantError(t, inspectErr, parts...)
				if wantError(t, err, append(parts, name)...); name != "windows-1252.csv" {
					return
				}
				source.Encoding = "windows-1252"
			}
			for _, o := range options {
				if summary, got := mustLoad(t, source, o); !slices.Equal(got, want) || len(summary.Hints) > 0 {
					t.Errorf("with %+v got %v and hints %q, want %v", o, got, summary.Hints, want)
				}
				got, clean := mustInspect(t, source, o), mustInspect(t, reference, o)
				if got.Digest != clean.Digest || got.Examples != int64(len(want)) || got.Positives != 2 {
					t.Errorf("with %+v the description is %+v, and the clean file's %+v", o, got, clean)
				}
			}
			if len(options) > 1 {
				if got, err := read(t, table.Schema, source, Pass{}); !slices.Equal(got, want) {
					t.Errorf("as a test file: got %v, %v; want %v", got, err, want)
				}
			}
		})
	}
}

func TestAdultAsPublished(t *testing.T) {
	summary, want := mustLoad(t, shared(t, "data/adult/test.csv"), Options{Label: "income", Positive: ">50K"})
	got, err := read(t, summary.Schema, shared(t, "data/adult/adult.test"), Pass{})
	if len(want) != 16281 || !slices.Equal(got, want) || len(summary.Hints) > 0 {
		t.Errorf("got %d examples, %v and hints %q; want the %d of test.csv", len(got), err, summary.Hints, len(want))
	}
}

func TestCriteoHashesAreCategories(t *testing.T) {
	summary, _ := mustLoad(t, shared(t, "data/criteo/train.tsv"), Options{})
	if want := "l" + strings.Repeat("n", 13) + strings.Repeat("c", 26); kinds(summary.Schema) != want || summary.Examples != 7200 || len(summary.Hints) > 0 {
		t.Errorf("got %v, columns %s and hints %q", summary, kinds(summary.Schema), summary.Hints)
	}
}
