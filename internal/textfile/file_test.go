package textfile_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/klauspost/compress/zstd"
	"go.uber.org/goleak"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/textfile"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text)
	w.Close()
	return b.String()
}

func zstandard(text string) string {
	var b bytes.Buffer
	w, _ := zstd.NewWriter(&b, zstd.WithEncoderConcurrency(1))
	_, _ = io.WriteString(w, text)
	w.Close()
	return b.String()
}

func read(t *testing.T, content, encoding string) (string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "in")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := textfile.Open(path, encoding)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(f)
	s := textfile.NewStream(t.Context(), path, encoding)
	defer s.Close()
	if streamed, streamErr := io.ReadAll(s); !bytes.Equal(streamed, text) || (streamErr == nil) != (err == nil) || err == nil && s.Offset() != int64(len(content)) {
		t.Errorf("a stream gives %d bytes and %v at offset %d, and a file %d and %v", len(streamed), streamErr, s.Offset(), len(text), err)
	}
	return string(text), err
}

func TestReadsAsUTF8(t *testing.T) {
	for _, c := range []struct{ name, content, encoding, want string }{
		{"empty", "", "", ""},
		{"plain", "ö\n", "", "ö\n"},
		{"marked", "\xef\xbb\xbfö\n", "", "ö\n"},
		{"utf-16", "\xff\xfe\xf6\x00\n\x00", "", "ö\n"},
		{"named", "\xf6\n", "windows-1252", "ö\n"},
		{"gzip", gzipped("\xf6\n"), "latin1", "ö\n"},
		{"zstd frames", zstandard("a\n") + zstandard("ö\n"), "", "a\nö\n"},
		{"bzip2", "\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\x63\x3e\xd6\xe2\x00\x00\x00\xc1\x00\x00\x10\x20\x00\x20\x00\x21\x00\x82\xb1\x77\x24\x53\x85\x09\x06\x33\xed\x6e\x20", "", "a\n"},
		{"like bzip2", "BZh9,other,columns\n", "", "BZh9,other,columns\n"},
		{"many blocks", zstandard(strings.Repeat("wörd\n", 300000)), "", strings.Repeat("wörd\n", 300000)},
		{"gzip members", gzipped("a\n") + gzipped("b\n"), "", "a\nb\n"},
	} {
		if got, err := read(t, c.content, c.encoding); err != nil || got != c.want {
			t.Errorf("%s: got %.50q, %v; want %.50q", c.name, got, err, c.want)
		}
	}
}

func TestNamesTheCause(t *testing.T) {
	long := strings.Repeat("a line\n", 50000)
	packed := gzipped(long)
	for _, c := range []struct{ content, encoding, want string }{
		{long + "\xf6\n", "", "in: line 50001 is not UTF-8 text; if the file is text, name its encoding, as in --encoding"},
		{"a\n\xc3", "", "line 2 is not UTF-8"},
		{"a\rb\r\xf6\r", "", "line 3 is not UTF-8"},
		{zstandard(long)[:30], "", "cut short"},
		{"\x28\xb5\x2f\xfd\x00\xa0\x01\x00\x00", "", "limit of 128 MiB"}, // declares a window of 1 GiB
		{"PK\x03\x04 and so on", "windows-1252", "Excel workbook"},
		{gzipped(strings.Repeat("\x00", 257) + "ustar\x00"), "", "tar archive"},
		{gzipped("PAR1\x15"), "", "is Parquet"},
		{"a", "klingon", `unknown --encoding "klingon"`},
		{packed[:len(packed)/2], "", "cut short"},
		{packed[:len(packed)-8] + "12345678", "", "checksum"},
	} {
		_, err := read(t, c.content, c.encoding)
		if !errors.Is(err, protocol.ErrInvalid) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestRefusesWhatCannotBeReadTwice(t *testing.T) {
	dir := t.TempDir()
	pipe := filepath.Join(dir, "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{pipe: "is a pipe", dir: "is a folder", "-": "standard input can be read only once", pipe + "2": "pipe2: no such file"} {
		if _, err := textfile.Open(path, ""); !errors.Is(err, protocol.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestIdlePipeEndsWithItsContext(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	s := textfile.NewStream(ctx, pipe, "")
	defer s.Close()
	writer, err := os.OpenFile(pipe, os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	go cancel()
	if _, err := io.ReadAll(s); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
}

func TestGlob(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, path := range []string{"b.csv", "a.csv", ".a.csv", "x[1].csv", "x1.csv", "d/e/c.csv", "d/.git/h.csv"} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for pattern, want := range map[string][]string{
		"?.csv": {"a.csv", "b.csv"}, "*a.csv": {"a.csv"}, "{b,a}.csv": {"a.csv", "b.csv"}, "x[1].csv": {"x[1].csv"},
		"d/**": {"d/e/c.csv"}, "**/c.csv": {"d/e/c.csv"}, "./d/*": {"d/e"}, "-": {"-"},
	} {
		if got, err := textfile.Glob([]string{pattern}); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v; want %q", pattern, got, err, want)
		}
	}
	if _, err := textfile.Glob([]string{"a.csv", "*.tsv"}); !errors.Is(err, protocol.ErrInvalid) || !strings.Contains(err.Error(), "*.tsv") {
		t.Errorf("a pattern with no match gives %v", err)
	}
}
