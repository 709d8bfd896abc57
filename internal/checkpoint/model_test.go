package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/optim"
)

// model is a job's contents in memory: what tests save, and expect back.
type model struct {
	job       string
	step      uint64
	variables []variable
	blobs     []blob
}

type variable struct {
	*wire.Variable
	blocks []Block
}

type blob struct {
	name string
	data []byte
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func dense(name string, rule optim.Rule, shape ...int64) *wire.Variable {
	return &wire.Variable{Name: name, Shape: shape, Rule: must(update.Encode(rule))}
}

func table(name string, rule optim.Rule, dim uint32, maxAge uint64) *wire.Variable {
	return &wire.Variable{Name: name, Rule: must(update.Encode(rule)), Table: &wire.Table{Dim: dim, MaxAge: maxAge}}
}

// filled gives v random bits, NaNs included. A table gets a block for each count of rows.
func filled(v *wire.Variable, seed uint64, rows ...int) variable {
	l := must(layoutOf(v))
	for _, n := range cut(l.size, DenseBlock) {
		rows = append(rows, n)
	}
	source := rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)})
	filled := variable{Variable: v}
	for _, n := range rows {
		b := Block{}.resized(l.of(n))
		for _, f := range b.fields() {
			must(source.Read(f.data))
		}
		filled.blocks = append(filled.blocks, b)
	}
	return filled
}

// small returns a model whose every value depends on step.
func small(step uint64) model {
	return model{"job", step, []variable{
		filled(dense("w", optim.Adam{Rate: 0.1}, 3, 5), step),
		filled(table("emb", optim.Adagrad{Rate: 0.1}, 4, 100), step, 7, 2),
	}, []blob{{"vocabulary", fmt.Append(nil, "words of step ", step)}}}
}

// large returns a model that needs two data files.
func large(step uint64) model {
	m := small(step)
	m.blobs = append(m.blobs, blob{"large", bytes.Repeat([]byte{byte(step), 1, 2}, fileBytes/3+blockBytes/2)})
	return m
}

func (m model) write(w *Writer) error {
	for _, v := range m.variables {
		if err := w.Variable(v.Variable); err != nil {
			return err
		}
		for _, b := range v.blocks {
			if err := w.Append(b); err != nil {
				return err
			}
		}
	}
	for _, b := range m.blobs {
		if err := w.Blob(b.name, b.data); err != nil {
			return err
		}
	}
	return nil
}

func (m model) save(ctx context.Context, dir string) error {
	w, err := Create(ctx, dir, m.job, m.step)
	if err != nil {
		return err
	}
	defer w.Abort()
	if err := m.write(w); err != nil {
		return err
	}
	return w.Commit()
}

func (m model) mustSave(t *testing.T, dir string) {
	t.Helper()
	if err := m.save(t.Context(), dir); err != nil {
		t.Fatal(err)
	}
}

// compare returns the first difference between m and what r reads, bit for bit.
func (m model) compare(r *Reader) error {
	if r.Job() != m.job || r.Step() != m.step || len(r.Variables()) != len(m.variables) || len(r.Blobs()) != len(m.blobs) {
		return fmt.Errorf("got job %q at step %d with %v and blobs %q; want %q at %d with %d variables and %d blobs",
			r.Job(), r.Step(), r.Variables(), r.Blobs(), m.job, m.step, len(m.variables), len(m.blobs))
	}
	for i, v := range m.variables {
		if got := r.Variables()[i]; !proto.Equal(got, v.Variable) {
			return fmt.Errorf("got declaration %v, want %v", got, v.Variable)
		}
		var got, want [4][]byte
		for _, b := range v.blocks {
			for i, f := range b.fields() {
				want[i] = append(want[i], f.data...)
			}
		}
		block := 0
		for b, err := range r.Blocks(v.GetName()) {
			if err != nil {
				return err
			}
			if v.GetTable() == nil && b.lengths() != v.blocks[block].lengths() {
				return fmt.Errorf("%q: block %d has %v", v.GetName(), block, b.lengths())
			}
			block++
			for i, f := range b.fields() {
				got[i] = append(got[i], f.data...)
			}
		}
		if !slices.EqualFunc(got[:], want[:], bytes.Equal) || r.Rows(v.GetName()) != int64(len(want[0])/8) {
			return fmt.Errorf("the contents of %q differ", v.GetName())
		}
	}
	for i, b := range m.blobs {
		got, err := r.Blob(b.name)
		if err != nil {
			return err
		}
		if r.Blobs()[i] != b.name || !bytes.Equal(got, b.data) {
			return fmt.Errorf("blob %q differs", b.name)
		}
	}
	return nil
}

func (m model) isIn(ctx context.Context, dir string) error {
	r, err := Open(ctx, dir)
	if err != nil {
		return err
	}
	defer r.Close()
	return m.compare(r)
}

func (m model) mustBeIn(t *testing.T, dir string) {
	t.Helper()
	if err := m.isIn(t.Context(), dir); err != nil {
		t.Fatal(err)
	}
}

// fixture is what testdata/v1 holds. That folder is never written again: every later braid must read it.
func fixture() model {
	emb := table("emb/é <&>\t\u2028😀", optim.RowAdagrad{Rate: 0.05, Accumulator: 0.1, Epsilon: 1e-8}, 2, 1000)
	emb.Table.Init, emb.Table.InitScale, emb.Table.Seed, emb.Table.Admit = wire.Table_INIT_UNIFORM, 0.05, math.MaxUint64, 2
	adam := optim.Adam{Rate: 0.001, Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8, Schedule: optim.Cosine{Warmup: 10, Steps: 500, Floor: 0.1}}
	w := dense("w", adam, 2, 3)
	state := make([]float32, must(layoutOf(w)).stateLen(6))
	for i := range state {
		state[i] = float32(i) / 4
	}
	return model{"demo", 1<<53 + 1, []variable{
		{w, []Block{{Values: []float32{1, -2, 3.5, 4, 0, -0.25}, State: state}}},
		{emb, []Block{{
			IDs:    []uint64{7, math.MaxUint64, 0},
			Values: []float32{0.5, 1.5, -1, -2, 8, 9},
			State:  []float32{0.25, 2, 16},
			Meta:   []uint32{3, 40, 1, 41, 9, 42},
		}}},
	}, []blob{{"../vocabulary", []byte("the\nof\x00\xff")}}}
}

func dataFiles(t *testing.T, dir string) (paths []string) {
	t.Helper()
	for _, name := range list(t, dir) {
		if saveFile.MatchString(name) {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

func list(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

func put(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, kind error, parts ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want %v", err, kind)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error %q lacks %q", err, part)
		}
	}
}
