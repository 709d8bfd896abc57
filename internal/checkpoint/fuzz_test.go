package checkpoint

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/braid-ml/braid/internal/protocol"
)

// FuzzManifest opens any text as a manifest, beside the fixtures' data files. It first makes the
// checksum right, or no change would get past that.
func FuzzManifest(f *testing.F) {
	dir := f.TempDir()
	for _, fixture := range []string{"testdata/v1", "testdata/v2/job-job"} {
		if err := os.CopyFS(dir, os.DirFS(fixture)); err != nil {
			f.Fatal(err)
		}
	}
	for _, path := range must(filepath.Glob(filepath.Join(dir, "*.json"))) {
		var compact bytes.Buffer
		if err := json.Compact(&compact, must(os.ReadFile(path))); err != nil {
			f.Fatal(err)
		}
		f.Add(compact.Bytes())
	}
	path := filepath.Join(dir, "checkpoint-000001.json")
	f.Fuzz(func(t *testing.T, text []byte) {
		var fields map[string]any
		if json.Unmarshal(text, &fields) == nil && fields != nil {
			_, fields["checksum"], _ = canonical(fields)
			text = must(json.Marshal(fields))
		}
		put(t, path, text)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if r, err := Open(t.Context(), path); err == nil {
			readAll(t, r, dir)
		} else if !errors.Is(err, protocol.ErrCheckpoint) {
			t.Fatalf("got %v, which is no ErrCheckpoint", err)
		}
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; used > uint64(1<<20+1000*len(text)) {
			t.Fatalf("a manifest of %d bytes took %d of memory", len(text), used)
		}
	})
}

// readAll checks that whatever opens can be read, from inside dir.
func readAll(t *testing.T, r *Reader, dir string) {
	defer r.Close()
	for _, file := range r.files {
		if filepath.Dir(file.Name()) != dir {
			t.Fatalf("it opened %s", file.Name())
		}
	}
	for _, v := range r.Variables() {
		var rows int64
		for b, err := range r.Blocks(v.GetName()) {
			check(t, err)
			rows += int64(len(b.IDs))
		}
		if rows != r.Rows(v.GetName()) {
			t.Fatalf("%q has %d rows, and promised %d", v.GetName(), rows, r.Rows(v.GetName()))
		}
	}
	for _, name := range r.Blobs() {
		must(r.Blob(name))
	}
}
