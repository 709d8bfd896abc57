package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/braid-ml/braid/internal/protocol"
	_ "github.com/braid-ml/braid/internal/seeded"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/optim"
)

func TestRoundTrip(t *testing.T) {
	rules := rapid.SampledFrom([]optim.Rule{
		optim.SGD{Rate: 1}, optim.Momentum{Rate: 1, Momentum: 0.9}, optim.Adagrad{Rate: 1}, optim.RowAdagrad{Rate: 1},
		optim.Adam{Rate: 1}, optim.AdamW{Rate: 1}, optim.FTRL{Rate: 1},
	})
	text := rapid.OneOf(rapid.StringN(1, 12, -1), rapid.SampledFrom([]string{"../w", "/etc", "%s", "__metadata__", "blob.0.0", "a\x00b"}))
	names := rapid.SliceOfNDistinct(text, 0, 4, rapid.ID)
	root := t.TempDir()
	dir := filepath.Join(root, "made", "for it") // each save replaces the last
	rapid.Check(t, func(t *rapid.T) {
		m := model{job: text.Draw(t, "job"), step: rapid.Uint64().Draw(t, "step")}
		for i, name := range names.Draw(t, "variables") {
			rule := rules.Draw(t, "rule")
			if rapid.Bool().Draw(t, "table") {
				v := table(name, rule, rapid.Uint32Range(1, 9).Draw(t, "dim"), rapid.Uint64Range(0, 1).Draw(t, "age"))
				m.variables = append(m.variables, filled(v, uint64(i), rapid.SliceOfN(rapid.IntRange(0, 50), 0, 4).Draw(t, "rows")...))
			} else {
				shape := rapid.SampledFrom([][]int64{{1}, {7}, {2, 3, 4}, {1, 1}, {256, 256}, {DenseBlock + 1}}).Draw(t, "shape")
				m.variables = append(m.variables, filled(dense(name, rule, shape...), uint64(i)))
			}
		}
		for _, name := range names.Draw(t, "blobs") {
			m.blobs = append(m.blobs, blob{name, rapid.SliceOf(rapid.Byte()).Draw(t, "data")})
		}
		if err := m.save(t.Context(), dir); err != nil {
			t.Fatal(err)
		}
		if err := m.isIn(t.Context(), dir); err != nil {
			t.Fatal(err)
		}
	})
	if got := list(t, dir); len(got) > 3 || !slices.Equal(list(t, root), []string{"made"}) {
		t.Errorf("left %q in the folder, and %q above it", got, list(t, root))
	}
}

// Where blocks end is part of format version 1, and the fixture is too small to show it.
func TestBlocksAndFilesAreBounded(t *testing.T) {
	dir := t.TempDir()
	m := large(1)
	m.variables = []variable{
		filled(dense("w", optim.SGD{Rate: 1}, 65537), 1),
		filled(table("emb", optim.Adagrad{Rate: 1}, 1023, 0), 2, 1, 1030, 0, 3), // 8 KiB a row
	}
	m.blobs = m.blobs[1:]
	m.mustSave(t, dir)
	m.mustBeIn(t, dir)
	r := must(Open(t.Context(), dir))
	defer r.Close()
	for name, want := range map[string]int{
		"variable.0.0.values": 65536 * 4, "variable.0.1.values": 4,
		"variable.1.0.ids": 512 * 8, "variable.1.1.ids": 512 * 8, "variable.1.2.ids": 10 * 8, "blob.0.0": 4 << 20,
	} {
		if got := r.tensors[name].bytes; got != want {
			t.Errorf("%s has %d bytes, want %d", name, got, want)
		}
	}
	if got := dataFiles(t, dir); len(got) != 2 {
		t.Errorf("got files %q, want 2", got)
	}
}

func TestManyVariablesShareFiles(t *testing.T) {
	dir, m := t.TempDir(), model{}
	for i := range fileTensors + 1 {
		m.variables = append(m.variables, filled(dense(fmt.Sprint(i), optim.SGD{Rate: 1}, 1), uint64(i)))
	}
	m.mustSave(t, dir)
	m.mustBeIn(t, dir)
	if got := dataFiles(t, dir); len(got) != 2 {
		t.Errorf("got %d files, want 2", len(got))
	}
}

func TestMisuseCannotBeCommitted(t *testing.T) {
	w3, emb := dense("w", optim.SGD{Rate: 1}, 3), table("emb", optim.Adagrad{Rate: 1}, 1, 0)
	three := Block{Values: make([]float32, 3)}
	for want, m := range map[string]model{
		"got 0 of its 3 values":  {variables: []variable{{w3, nil}}},
		"more than its 3 values": {variables: []variable{{w3, []Block{three, three}}}},
		"want 0 ids, 3 values":   {variables: []variable{{w3, []Block{{Values: []float32{1}}}}}},
		"1 of state":             {variables: []variable{{emb, []Block{{IDs: []uint64{1}, Values: []float32{1}}}}}},
		`"emb" is given twice`:   {variables: []variable{{emb, nil}, {emb, nil}}},
		"has no shape":           {variables: []variable{{dense("w", optim.SGD{Rate: 1}), nil}}},
		`variable "ruleless"`:    {variables: []variable{{&wire.Variable{Name: "ruleless", Shape: []int64{1}}, nil}}},
		"invalid UTF-8":          {variables: []variable{{dense("\xff", optim.SGD{Rate: 1}, 3), []Block{three}}}},
		`"b" is given twice`:     {blobs: []blob{{"b", nil}, {"b", nil}}},
		"is not UTF-8":           {blobs: []blob{{"\xff", nil}}},
	} {
		t.Run(want, func(t *testing.T) {
			dir := t.TempDir()
			small(1).mustSave(t, dir)
			w := must(Create(t.Context(), dir, "job", 2))
			_ = m.write(w) // a caller that ignores the error
			wantError(t, w.Commit(), protocol.ErrInvalid, want)
			small(1).mustBeIn(t, dir)
		})
	}
}

func TestAbortAndCancelLeaveNothing(t *testing.T) {
	dir, next := t.TempDir(), large(2)
	small(1).mustSave(t, dir)
	before := list(t, dir)
	for _, abort := range []bool{true, false} {
		ctx, cancel := context.WithCancel(t.Context())
		w := must(Create(ctx, dir, "job", 2))
		if err := next.write(w); err != nil || len(dataFiles(t, dir)) != 2 {
			t.Fatalf("got %v and %q, want a new data file", err, list(t, dir))
		}
		cancel()
		if abort {
			w.Abort()
			wantError(t, w.Commit(), protocol.ErrInvalid, "has ended")
		} else {
			wantError(t, w.Commit(), context.Canceled)
		}
		if got := list(t, dir); !slices.Equal(got, before) {
			t.Errorf("got %q, want %q", got, before)
		}
		small(1).mustBeIn(t, dir)
	}
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	dir := t.TempDir()
	others := []string{"vectors.txt", "model.safetensors", "braid-1.safetensors", "braid-final-00000.safetensors", ".manifest.json123", "manifest.json.bak"}
	for _, name := range others {
		put(t, filepath.Join(dir, name), []byte(name))
	}
	small(1).mustSave(t, dir)
	small(2).mustSave(t, dir)
	small(2).mustBeIn(t, dir)
	for _, name := range others {
		if got, err := os.ReadFile(filepath.Join(dir, name)); string(got) != name || Owns(name) {
			t.Errorf("%s: got %q, %v; owned: %v", name, got, err, Owns(name))
		}
	}
	if got := dataFiles(t, dir); len(got) != 1 {
		t.Errorf("got data files %q, want only the newest", got)
	}
}

func TestForeignManifestIsNeverReplaced(t *testing.T) {
	for _, text := range []string{`{"name": "my web app", "version": 1}`, `[1]`, `null`, ``, "not JSON", `{"format": "braid-checkpoint", "version": 99}`} {
		dir := t.TempDir()
		path := filepath.Join(dir, manifestName)
		put(t, path, []byte(text))
		wantError(t, Check(dir), protocol.ErrCheckpoint, path, "another folder")
		wantError(t, small(1).save(t.Context(), dir), protocol.ErrCheckpoint, path)
		if got := list(t, dir); len(got) != 1 {
			t.Errorf("%s: left %q", text, got)
		}

		dir = t.TempDir()
		path = filepath.Join(dir, manifestName)
		w := must(Create(t.Context(), dir, "job", 1))
		put(t, path, []byte(text))
		wantError(t, w.Commit(), protocol.ErrCheckpoint, path)
		if got := string(must(os.ReadFile(path))); got != text {
			t.Errorf("a manifest that came during the save became %q", got)
		}
	}
}

func TestSaveToWhatIsNoFolder(t *testing.T) {
	file := filepath.Join(t.TempDir(), "model.bin")
	put(t, file, nil)
	wantError(t, small(1).save(t.Context(), file), protocol.ErrCheckpoint, file, "is a file")
	wantError(t, small(1).save(t.Context(), ""), protocol.ErrInvalid, "empty")
	if err := Check(file + ".new"); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(file + ".new"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("Check made the folder: %v", err)
	}
}

func TestAlteredCheckpointStaysUntilReplaced(t *testing.T) {
	dir := t.TempDir()
	small(1).mustSave(t, dir)
	path := filepath.Join(dir, manifestName)
	text := must(os.ReadFile(path))
	altered := []byte(strings.Replace(string(text), `"braid-`+filepath.Base(dataFiles(t, dir)[0])[6:], `"oops`, 1))
	put(t, path, altered)
	must(Create(t.Context(), dir, "job", 2)).Abort()
	put(t, path, text) // the user undoes the edit
	small(1).mustBeIn(t, dir)

	put(t, path, altered)
	small(2).mustSave(t, dir)
	small(2).mustBeIn(t, dir)
}

func TestSecondSaveWaits(t *testing.T) {
	dir := t.TempDir()
	w := must(Create(t.Context(), dir, "job", 1))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	wantError(t, small(2).save(ctx, dir), context.DeadlineExceeded, "other saves")
	if err := errors.Join(small(1).write(w), w.Commit()); err != nil {
		t.Fatal(err)
	}
	small(1).mustBeIn(t, dir)
}

func TestSavesAndReadsAtOnce(t *testing.T) {
	dir := t.TempDir()
	small(0).mustSave(t, dir)
	first := must(Open(t.Context(), dir))
	defer first.Close()

	var savers, readers errgroup.Group
	for saver := range uint64(3) {
		savers.Go(func() (err error) {
			for i := uint64(1); i <= 30 && err == nil; i++ {
				err = small(saver*100+i).save(t.Context(), dir)
			}
			return err
		})
	}
	saving, saved := context.WithCancel(t.Context())
	for range 2 {
		readers.Go(func() error {
			for saving.Err() == nil {
				r, err := Open(t.Context(), dir)
				if err != nil {
					return err
				}
				if err := errors.Join(small(r.Step()).compare(r), r.Close()); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := savers.Wait()
	saved()
	if err := errors.Join(err, readers.Wait(), small(0).compare(first)); err != nil {
		t.Fatal(err)
	}
	if got := dataFiles(t, dir); len(got) != 1 {
		t.Errorf("got data files %q, want 1", got)
	}
}
