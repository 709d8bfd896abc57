package checkpoint

import (
	"bytes"
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/zeebo/xxh3"
	"golang.org/x/text/encoding/unicode"

	"github.com/braid-ml/braid/internal/protocol"
)

func copyOfFixture(t *testing.T) (dir, manifestPath, dataPath string) {
	t.Helper()
	dir = t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	return dir, filepath.Join(dir, manifestName), dataFiles(t, dir)[0]
}

func openError(t *testing.T, dir string) error {
	t.Helper()
	r, err := Open(t.Context(), dir)
	if err == nil {
		r.Close()
	}
	return err
}

func TestVersion1Fixture(t *testing.T) {
	fixture().mustBeIn(t, "testdata/v1")
	if got := list(t, "testdata/v1"); len(got) != 2 {
		t.Errorf("reading left %q", got)
	}
}

func TestResavedManifestOpens(t *testing.T) {
	dir, path, _ := copyOfFixture(t)
	text := string(must(os.ReadFile(path)))
	var fields map[string]any
	if err := json.Unmarshal([]byte(text), &fields); err != nil {
		t.Fatal(err)
	}
	for name, variant := range map[string]string{
		"CRLF":        strings.ReplaceAll(text, "\n", "\r\n"),
		"BOM":         "\ufeff" + text,
		"tabs":        strings.ReplaceAll(text, "  ", "\t"),
		"sorted keys": string(must(json.Marshal(fields))),
		"respelled":   strings.NewReplacer("é", `\u00e9`, "1e-8", "1e-08", "0.001", "1E-3").Replace(text),
		"UTF-16":      must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)),
	} {
		put(t, path, []byte(variant))
		if err := fixture().isIn(t.Context(), dir); err != nil || variant == text {
			t.Errorf("%s: %v; unchanged: %v", name, err, variant == text)
		}
	}
}

func TestEveryCutAndFlipIsRefusedByName(t *testing.T) {
	dir, manifestPath, dataPath := copyOfFixture(t)
	for _, path := range []string{manifestPath, dataPath} {
		whole := must(os.ReadFile(path))
		for i := range len(whole) - 1 { // a manifest without its last newline is whole
			flipped := bytes.Clone(whole)
			flipped[i] ^= 1
			for _, data := range [][]byte{whole[:i], flipped} {
				put(t, path, data)
				wantError(t, openError(t, dir), protocol.ErrCheckpoint, path)
			}
		}
		put(t, path, append(whole, '0'))
		wantError(t, openError(t, dir), protocol.ErrCheckpoint, path)

		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
		wantError(t, openError(t, dir), protocol.ErrCheckpoint, path)
		if err := syscall.Mkfifo(path, 0o666); err != nil {
			t.Fatal(err)
		}
		wantError(t, openError(t, dir), protocol.ErrCheckpoint, path, "not a regular file")
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
		put(t, path, whole)
	}
	fixture().mustBeIn(t, dir)
}

func TestDamageAfterOpenIsRefused(t *testing.T) {
	dir, _, path := copyOfFixture(t)
	r := must(Open(t.Context(), dir))
	defer r.Close()
	put(t, path, make([]byte, len(must(os.ReadFile(path)))))
	wantError(t, fixture().compare(r), protocol.ErrCheckpoint, path, "altered")
	put(t, path, nil)
	wantError(t, fixture().compare(r), protocol.ErrCheckpoint, path)
}

func TestNewerVersionIsNamed(t *testing.T) {
	dir, path, _ := copyOfFixture(t)
	put(t, path, []byte(`{"format": "braid-checkpoint", "version": 7, "files": {"laid out": "otherwise"}}`))
	wantError(t, openError(t, dir), protocol.ErrCheckpoint, path, "version 7", "version 2", "newer braid")
}

// These manifests have good checksums, as those of a faulty writer would.
func TestInconsistentManifestIsRefused(t *testing.T) {
	declare := func(index int, from, to string) func(*manifest) {
		return func(m *manifest) {
			d := &m.Variables[index].Declaration
			*d = bytes.Replace(*d, []byte(from), []byte(to), 1)
		}
	}
	for name, edit := range map[string]func(*manifest){
		"longer shape":   declare(0, `["2","3"]`, `["2","4"]`),
		"huge shape":     declare(0, `["2","3"]`, `["1000000000000000"]`),
		"wrapping shape": declare(0, `["2","3"]`, `["9223372036854775807","9223372036854775807","6"]`),
		"negative shape": declare(0, `["2","3"]`, `["-2","-3"]`),
		"no shape":       declare(0, `["2","3"]`, `[]`),
		"stateless rule": declare(0, "KIND_ADAM", "KIND_SGD"),
		"unknown rule":   declare(0, "KIND_ADAM", "KIND_LION"),
		"negative rate":  declare(0, `"rate":`, `"rate":-`),
		"other dim":      declare(1, `"dim":2`, `"dim":3`),
		"no dim":         declare(1, `"dim":2`, `"dim":0`),
		"huge dim":       declare(1, `"dim":2`, `"dim":4294967295`),
		"no meta":        declare(1, `"max_age":"1000"`, `"max_age":"0"`),
		"no declaration": func(m *manifest) { m.Variables[0].Declaration = nil },
		"variable twice": func(m *manifest) {
			m.Variables = append(m.Variables, variableEntry{Declaration: m.Variables[1].Declaration})
		},
		"variable lost":   func(m *manifest) { m.Variables = m.Variables[:1] },
		"fewer rows":      func(m *manifest) { m.Variables[1].Rows = 2 },
		"countless rows":  func(m *manifest) { m.Variables[1].Rows = 1 << 52 },
		"negative rows":   func(m *manifest) { m.Variables[1].Rows = -1 },
		"huge blob":       func(m *manifest) { m.Blobs[0].Bytes = 1 << 52 },
		"negative blob":   func(m *manifest) { m.Blobs = append(m.Blobs, blobEntry{Name: "b", Bytes: -1}) },
		"blob twice":      func(m *manifest) { m.Blobs = append(m.Blobs, blobEntry{Name: m.Blobs[0].Name}) },
		"no files":        func(m *manifest) { m.Files = nil },
		"file twice":      func(m *manifest) { m.Files = append(m.Files, m.Files[0]) },
		"file with path":  func(m *manifest) { m.Files[0].Name = "./" + m.Files[0].Name },
		"huge file":       func(m *manifest) { m.Files[0].Bytes = 1 << 52 },
		"negative file":   func(m *manifest) { m.Files[0].Bytes = -1 },
		"unknown version": func(m *manifest) { m.Version = 0 },
	} {
		t.Run(name, func(t *testing.T) {
			dir, path, _ := copyOfFixture(t)
			m := must(readManifest(path))
			edit(m)
			put(t, path, must(m.encode()))
			err := openError(t, dir)
			wantError(t, err, protocol.ErrCheckpoint, dir)
			if strings.Contains(err.Error(), "checksum") {
				t.Errorf("refused for the wrong reason: %v", err)
			}
		})
	}
}

func TestDataFileInAnotherFormatIsRefused(t *testing.T) {
	dir, path, dataPath := copyOfFixture(t)
	data := []byte("this has a good checksum")
	m := must(readManifest(path))
	m.Files[0].Bytes, m.Files[0].Checksum = int64(len(data)), formatChecksum(xxh3.Hash(data))
	put(t, path, must(m.encode()))
	put(t, dataPath, data)
	wantError(t, openError(t, dir), protocol.ErrCheckpoint, dataPath, "safetensors format")
}

func TestOpenSaysWhatIsWrong(t *testing.T) {
	wantError(t, openError(t, t.TempDir()), fs.ErrNotExist, "no checkpoint", manifestName)
	wantError(t, openError(t, "testdata/absent"), protocol.ErrCheckpoint, "no checkpoint", "testdata/absent")
	wantError(t, openError(t, "testdata/v1/manifest.json"), protocol.ErrCheckpoint, "give the folder")

	r := must(Open(t.Context(), "testdata/v1"))
	defer r.Close()
	_, err := r.Blob("absent")
	wantError(t, err, protocol.ErrCheckpoint, `no blob "absent"`)
	for _, err = range r.Blocks("absent") {
		continue
	}
	wantError(t, err, protocol.ErrCheckpoint, `no variable "absent"`)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = Open(ctx, "testdata/v1")
	wantError(t, err, context.Canceled)
}
