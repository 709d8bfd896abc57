package cli_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/wire"
)

func TestInspectFindsTheNewestCheckpoint(t *testing.T) {
	root := t.TempDir()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var paths []string
	for _, step := range []uint64{4, 9} {
		series, err := checkpoint.LockSeries(root, "own", 3)
		must(err)
		w := series.Begin(t.Context(), "run", step, nil)
		must(w.Variable(&wire.Variable{Name: "w\x1b[2J", Shape: []int64{2, 3}, Rule: &wire.Rule{Kind: wire.Rule_KIND_SGD, Rate: 1}}))
		must(w.Append(checkpoint.Block{Values: make([]float32, 6)}))
		must(w.Commit())
		series.Close()
		paths = append(paths, w.Path())
	}
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{root}, `a periodic checkpoint of job "own" at step 9`},
		{[]string{filepath.Dir(paths[0])}, `"w\x1b[2J"  dense  [2 3]  SGD`},
		{[]string{paths[0], "--json"}, `"job":"own","step":4,"periodic":true,"variables":[{"name":"w\u001b[2J","kind":"dense","shape":[2,3],"rule":"SGD"}]`},
	} {
		p := braid(t, append([]string{"inspect"}, c.args...)...)
		if p.exits(0); !strings.Contains(p.stdout.String(), c.want) {
			t.Errorf("%q: got %s, want %s", c.args, p.stdout.String(), c.want)
		}
	}
}
