package dataset

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/parquet-go/parquet-go"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.loop")) // which fuzzing starts
}

func folder(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestFoldersAndPatterns(t *testing.T) {
	_, want := mustLoad(t, write(t, "clean.csv", clean), Options{})
	lines := slices.Collect(strings.Lines(clean))
	t.Chdir(folder(t, map[string]string{
		"out/_SUCCESS": "", "out/.part-1.csv.crc": "crc\xff", "out/_temporary/part-9.csv": clean,
		"out/day=1/part-0.csv": "", "out/day=1/part-1.csv": lines[0], "out/day=1/part-2.csv": strings.Join(lines[:3], ""),
		"out/day=2/part-0.csv":    lines[0] + strings.Join(lines[3:], ""),
		"delta/_delta_log/0.json": "{}", "none/_SUCCESS": "",
	}))
	for _, path := range []string{"out", "out/day=*", "out/day=?/*.csv"} {
		summary, got := mustLoad(t, Source{Paths: []string{path}}, Options{})
		if hints := strings.Join(summary.Hints, "\n"); !slices.Equal(got, want) || !strings.Contains(hints, "no examples in out/day=1/part-0.csv, out/day=1/part-1.csv") || !strings.Contains(hints, `column "day" is left out`) {
			t.Errorf("%s: got %v and hints %q, want %v", path, got, hints, want)
		}
	}
	for path, want := range map[string]string{
		"delta": "Delta table", "none": "no data files", "out/*.svm": "none matches", "out/day=1/part-[01].csv": "has no examples", "-": "only once",
	} {
		_, err := Survey(t.Context(), Source{Paths: []string{path}}, Options{}, nil)
		wantError(t, err, want)
	}
	if got := (Source{Paths: []string{"out/day=2"}}).SharedWith(Source{Paths: []string{"./out/*/*"}}); got != "out/day=2/part-0.csv" {
		t.Errorf("got the shared file %q", got)
	}
}

func TestPipeIsReadOnce(t *testing.T) {
	content := clicks(3 * headLines)
	file, pipe := write(t, "data", content), Source{Paths: []string{filepath.Join(t.TempDir(), "pipe")}}
	if err := syscall.Mkfifo(pipe.Paths[0], 0o600); err != nil {
		t.Fatal(err)
	}
	send := func() { _ = os.WriteFile(pipe.Paths[0], []byte(content), 0o600) }
	summary, want := mustLoad(t, file, Options{})
	go send()
	if got, err := read(t, summary.Schema, pipe, Pass{}); !slices.Equal(got, want) {
		t.Errorf("got %d examples and %v, want the file's %d", len(got), err, len(want))
	}
	go send()
	if got, want := mustInspect(t, pipe, Options{}).Digest, mustInspect(t, file, Options{}).Digest; got != want {
		t.Errorf("got the digest %s, want %s", got, want)
	}
	wantError(t, Glance(t.Context(), pipe, Options{}), "is a pipe")
}

func asParquet[Row any](t *testing.T, rows ...Row) Source {
	var b bytes.Buffer
	if err := parquet.Write(&b, rows, parquet.MaxRowsPerRowGroup(3)); err != nil {
		t.Fatal(err)
	}
	return write(t, "data", b.String())
}

func TestParquetIsReadAsItsCSV(t *testing.T) {
	type row struct {
		Team *string  `parquet:"team"`
		Fee  *float32 `parquet:"fee"`
		Tax  string   `parquet:"tax"`
		Tags []int32  `parquet:"tags,list"`
		Won  *bool    `parquet:"won"`
	}
	rows := []row{
		{new("Gävle, \"north\"\nside"), new(float32(1.234)), "1,5", nil, new(true)},
		{new(`C:\"x`), new(float32(0.1)), "2,250", []int32{1, 2}, new(false)},
		{},
		{nil, nil, "", nil, new(false)},
	}
	text := write(t, "a.csv", "won,team,fee,tax\n1,\"Gävle, \"\"north\"\"\nside\",1.234,1.5\n0,\"C:\\\"\"x\",0.1,2.25\n0,,,\n")
	source := asParquet(t, rows...)
	fromText, want := mustLoad(t, text, Options{})
	for _, source.Decimal = range []string{"", "comma"} {
		summary, got := mustLoad(t, source, Options{Label: "won"})
		if !slices.Equal(got, want) || len(summary.Hints) != 1 || !strings.Contains(summary.Hints[0], `column "tags" holds lists`) {
			t.Errorf("got %v and hints %q, want %v", got, summary.Hints, want)
		}
	}
	if got, want := mustInspect(t, source, Options{Label: "4"}).Digest, mustInspect(t, text, Options{}).Digest; got != want {
		t.Errorf("got the digest %s, want %s", got, want)
	}
	if got, err := read(t, fromText.Schema, source, Pass{Unlabelled: true}); len(got) != len(rows) {
		t.Errorf("every row is owed a prediction; got %v, %v", got, err)
	}
	_, _, err := load(t, asParquet(t, append(rows, row{Tax: "3"})...), Options{Label: "won"})
	wantError(t, err, "data: row 5 has no label")
	_, _, err = load(t, source, Options{Label: "lost"})
	wantError(t, err, `its header holds "team", "fee", "tax", "won"`)
	_, _, err = load(t, asParquet(t, row{Tax: strings.Repeat("x", MaxLine+1)}), Options{})
	wantError(t, err, "row 1 is longer than the limit of 16 MiB")
}
