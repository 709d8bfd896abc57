package textfile_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/textfile"
)

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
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
		{"gzip members", gzipped("a\n") + gzipped("b\n"), "", "a\nb\n"},
	} {
		if got, err := read(t, c.content, c.encoding); err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}

func TestNamesTheCause(t *testing.T) {
	long := strings.Repeat("a line\n", 50000)
	packed := gzipped(long)
	for _, c := range []struct{ content, encoding, want string }{
		{long + "\xf6\n", "", "in: line 50001 is not UTF-8 text; if the file is text, name its encoding, as in --encoding"},
		{"a\n\xc3", "", "line 2 is not UTF-8"},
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
	for path, want := range map[string]string{pipe: "is a pipe", dir: "is a folder", pipe + "2": "pipe2: no such file"} {
		if _, err := textfile.Open(path, ""); !errors.Is(err, protocol.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
