package export

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"codeberg.org/sbinet/npyio/npy"
	"github.com/nlpodyssey/safetensors"

	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type variable struct {
	*wire.Variable
	ids    []uint64
	values []float32
}

var sgd = &wire.Rule{Kind: wire.Rule_KIND_SGD, Rate: 1}

func dense(name string, values []float32, shape ...int64) variable {
	return variable{&wire.Variable{Name: name, Rule: sgd, Shape: shape}, nil, values}
}

func table(name string, dim uint32, ids []uint64, rows []float32) variable {
	return variable{&wire.Variable{Name: name, Rule: sgd, Table: &wire.Table{Dim: dim}}, ids, rows}
}

func save(t *testing.T, variables ...variable) (dir string) {
	t.Helper()
	dir = t.TempDir()
	w, err := checkpoint.Create(t.Context(), dir, "job", 1)
	check(t, err)
	defer w.Abort()
	for _, v := range variables {
		check(t, w.Variable(v.Variable))
		if v.GetTable() != nil {
			check(t, w.Append(checkpoint.Block{IDs: v.ids, Values: v.values}))
			continue
		}
		for values := range slices.Chunk(v.values, checkpoint.DenseBlock) {
			check(t, w.Append(checkpoint.Block{Values: values}))
		}
	}
	check(t, w.Commit())
	return dir
}

// array is a tensor as another library reads it back.
type array struct {
	shape []int
	data  any
}

func floats(data []float32, shape ...int) array { return array{shape, append([]float32{}, data...)} }
func ids(data ...uint64) array                  { return array{[]int{len(data)}, append([]uint64{}, data...)} }

var readers = map[string]func(t *testing.T, file []byte) map[string]array{
	"safetensors": func(t *testing.T, file []byte) map[string]array {
		tensors, err := safetensors.Deserialize(file)
		check(t, err)
		arrays := map[string]array{}
		for _, tensor := range tensors.Tensors() {
			var a array
			for _, size := range tensor.TensorView.Shape() {
				a.shape = append(a.shape, int(size))
			}
			switch data := tensor.TensorView.Data(); tensor.TensorView.DType() {
			case safetensors.F32:
				a.data = append([]float32{}, kernel.View[float32](data)...)
			case safetensors.U64:
				a.data = append([]uint64{}, kernel.View[uint64](data)...)
			}
			arrays[tensor.Name] = a
		}
		return arrays
	},
	"npz": func(t *testing.T, file []byte) map[string]array {
		archive, err := zip.NewReader(bytes.NewReader(file), int64(len(file)))
		check(t, err)
		arrays := map[string]array{}
		for _, member := range archive.File {
			data, err := fs.ReadFile(archive, member.Name) // fails on a name that is no local path
			check(t, err)
			r, err := npy.NewReader(bytes.NewReader(data))
			check(t, err)
			a := array{shape: r.Header.Descr.Shape}
			if r.Header.Descr.Type == "'<u8'" {
				a.data = readAs[uint64](t, r)
			} else {
				a.data = readAs[float32](t, r)
			}
			arrays[strings.TrimSuffix(member.Name, ".npy")] = a
		}
		return arrays
	},
}

func readAs[T any](t *testing.T, r *npy.Reader) []T {
	var data []T
	check(t, r.Read(&data))
	return append([]T{}, data...)
}

func wantExport(t *testing.T, dir, format string, want map[string]array) []Tensor {
	t.Helper()
	path := filepath.Join(t.TempDir(), "out")
	tensors, err := Write(t.Context(), dir, format, path)
	check(t, err)
	file, err := os.ReadFile(path)
	check(t, err)
	got := readers[format](t, file)
	if len(got) != len(want) || len(tensors) != len(want) {
		t.Errorf("%s: got tensors %q, want %q", format, slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)))
	}
	for name := range want {
		if !reflect.DeepEqual(got[name], want[name]) {
			t.Errorf("%s: %q has shape %v, and differs from the %v expected", format, name, got[name].shape, want[name].shape)
		}
	}
	return tensors
}

func count(n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(i)
	}
	return values
}

func TestValuesAndShapes(t *testing.T) {
	// 20 rows of this width span two of the checkpoint's blocks.
	const rows, dim = 20, 65536
	sorted := count(rows * dim)
	wide := table("wide", dim, nil, nil)
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(rows) {
		wide.ids = append(wide.ids, uint64(i)<<59)
		wide.values = append(wide.values, sorted[i*dim:][:dim]...)
	}
	dir := save(t, wide,
		dense("conv/kernel", count(24), 2, 3, 4),
		dense("long", count(70000), 70000),
		table("emb", 2, []uint64{7, math.MaxUint64, 0}, []float32{1, 2, 3, 4, 5, 6}),
		table("empty", 3, nil, nil),
	)
	for format := range formats {
		wantExport(t, dir, format, map[string]array{
			"conv/kernel": floats(count(24), 2, 3, 4),
			"long":        floats(count(70000), 70000),
			"emb.ids":     ids(0, 7, math.MaxUint64),
			"emb.rows":    floats([]float32{5, 6, 1, 2, 3, 4}, 3, 2),
			"empty.ids":   ids(),
			"empty.rows":  floats(nil, 0, 3),
			"wide.ids":    ids(slices.Sorted(slices.Values(wide.ids))...),
			"wide.rows":   floats(sorted, rows, dim),
		})
	}
}

func TestNames(t *testing.T) {
	variables := []variable{table("emb", 1, []uint64{9}, []float32{-1})}
	given := []string{"emb.rows", "emb_2.ids", "é 😀", "__metadata__", "metadata", "a", "a.npy", "../up", "..%2Fup", "/root", "n\x00ul"}
	for i, name := range given {
		variables = append(variables, dense(name, []float32{float32(i)}, 1))
	}
	dir := save(t, variables...)
	for format, renamed := range map[string]map[string]string{
		"safetensors": {"emb": "emb_3", "__metadata__": "metadata_2"},
		"npz":         {"emb": "emb_3", "a.npy": "a.npy_2", "../up": "..%2Fup_2", "/root": "%2Froot", "n\x00ul": "n%00ul"},
	} {
		want := map[string]array{"emb_3.ids": ids(9), "emb_3.rows": floats([]float32{-1}, 1, 1)}
		for i, name := range given {
			want[cmp.Or(renamed[name], name)] = floats([]float32{float32(i)}, 1)
		}
		for _, tensor := range wantExport(t, dir, format, want) {
			if tensor.Renamed != (renamed[tensor.Variable] != "") {
				t.Errorf("%s: %q from %q has Renamed %v", format, tensor.Name, tensor.Variable, tensor.Renamed)
			}
		}
	}
}

func TestRowThatWasEvictedAndMadeAgainIsExportedOnce(t *testing.T) {
	dir := t.TempDir()
	w, err := checkpoint.Create(t.Context(), dir, "job", 7)
	check(t, err)
	check(t, errors.Join(
		w.Variable(&wire.Variable{Name: "emb", Rule: sgd, Table: &wire.Table{Dim: 1, MaxAge: 5}}),
		w.Append(checkpoint.Block{IDs: []uint64{4, 2, 4}, Values: []float32{1, 2, 3}, Meta: make([]uint32, 6)}),
		w.Commit()))
	r, err := checkpoint.Open(t.Context(), dir)
	check(t, err)
	defer r.Close()
	tensors, err := tensorsOf(t.Context(), r, map[string]string{"emb": "emb"})
	check(t, err)
	for i, want := range [][]byte{kernel.Bytes([]uint64{2, 4}), kernel.Bytes([]float32{2, 3})} {
		if got, err := tensors[i].load(); err != nil || tensors[i].Shape[0] != 2 || !bytes.Equal(got, want) {
			t.Errorf("%s of shape %v holds %v, %v; want %v", tensors[i].Name, tensors[i].Shape, got, err, want)
		}
	}
}

func TestFailureLeavesTheOldFile(t *testing.T) {
	twice := save(t, dense("a", count(5000), 5000), table("emb", 1, []uint64{4, 4}, count(2)))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for format := range formats {
		out := t.TempDir()
		path := filepath.Join(out, "old")
		check(t, os.WriteFile(path, []byte("old"), 0o666))
		if _, err := Write(t.Context(), twice, format, path); !errors.Is(err, protocol.ErrCheckpoint) || !strings.Contains(err.Error(), "id 4 twice") {
			t.Errorf("%s: got %v", format, err)
		}
		if _, err := Write(cancelled, twice, format, path); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v", format, err)
		}
		entries, err := os.ReadDir(out)
		check(t, err)
		if got, err := os.ReadFile(path); string(got) != "old" || len(entries) != 1 {
			t.Errorf("%s: got %q, %v, among %v", format, got, err, entries)
		}
	}
}

func TestDestinations(t *testing.T) {
	dir, out := save(t, dense("w", count(2), 2)), t.TempDir()
	in := func(name string) string { return filepath.Join(out, name) }
	check(t, syscall.Mkfifo(in("pipe"), 0o666))
	check(t, os.Symlink(filepath.Join(dir, "manifest.json"), in("to-manifest")))
	for path, want := range map[string]string{
		"":                                  "name of a file",
		in("new") + "/":                     "name of a file",
		out:                                 "is a folder",
		in("pipe"):                          "a pipe",
		in("absent/file"):                   "folder does not exist",
		in("to-manifest"):                   "checkpoint's own",
		filepath.Join(dir, "manifest.json"): "checkpoint's own",
	} {
		if _, err := Write(t.Context(), dir, "npz", path); !errors.Is(err, protocol.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", path, err, want)
		}
	}

	check(t, os.WriteFile(in("target"), nil, 0o666))
	check(t, os.Symlink("target", in("link")))
	_, err := Write(t.Context(), dir, "npz", in("link"))
	check(t, err)
	file, err := os.ReadFile(in("target"))
	check(t, err)
	if got := readers["npz"](t, file); len(got) != 1 {
		t.Errorf("through a link: got %v", got)
	}
}
