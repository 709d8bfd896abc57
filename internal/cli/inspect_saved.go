package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/dataset"
	"github.com/braid-ml/braid/internal/models/ctr"
	"github.com/braid-ml/braid/internal/models/word2vec"
	"github.com/braid-ml/braid/internal/update"
)

// checkpointAt returns the checkpoint that path is or belongs to, or "" if it is data.
func checkpointAt(path string) (string, error) {
	dir, name := filepath.Dir(path), filepath.Base(path)
	switch info, err := os.Stat(path); {
	case err != nil:
		return "", nil //nolint:nilerr // a pattern, or an error that reading it as data will explain
	case info.IsDir():
		if jobs, _ := checkpoint.Jobs(path); len(jobs) > 0 || holdsCheckpoint(path) {
			return path, nil
		}
	case checkpoint.Owns(name) && strings.HasPrefix(name, "checkpoint-"):
		return path, nil
	case checkpoint.Owns(name), name == word2vec.VectorsFile && holdsCheckpoint(dir):
		return dir, nil
	case filepath.Ext(name) == ".safetensors" || filepath.Ext(name) == ".npz":
		return "", invalid("%s is exported weights; inspect the folder that they came from", path)
	}
	return "", nil
}

func holdsCheckpoint(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return checkpoint.Owns(e.Name()) })
}

type inspectedSaved struct {
	Kind      string              `json:"kind"` // "model" or "checkpoint"
	Path      string              `json:"path"`
	Job       string              `json:"job"`
	Step      uint64              `json:"step"`
	Periodic  bool                `json:"periodic"`
	Variables []inspectedVariable `json:"variables"`
	Blobs     []string            `json:"blobs"`

	// Of the built-in models.
	Model    string           `json:"model,omitempty"` // "lr", "fm" or "word2vec"
	Positive string           `json:"positive,omitempty"`
	Negative string           `json:"negative,omitempty"`
	Columns  []dataset.Column `json:"columns,omitempty"` // none for LIBSVM
	Words    int              `json:"words,omitempty"`
}

type inspectedVariable struct {
	Name  string  `json:"name"`
	Kind  string  `json:"kind"`  // "dense" or "table"
	Shape []int64 `json:"shape"` // of a table, its rows and their dim
	Rule  string  `json:"rule"`
}

func inspectSaved(ctx context.Context, path string) (*inspectedSaved, error) {
	saved, err := checkpoint.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer saved.Close()
	d := &inspectedSaved{
		Kind: "checkpoint", Path: saved.Path(), Job: saved.Job(), Step: saved.Step(), Periodic: saved.Origin() != "",
		Variables: []inspectedVariable{}, Blobs: saved.Blobs(),
	}
	for _, v := range saved.Variables() {
		described := inspectedVariable{v.GetName(), "dense", append([]int64{}, v.GetShape()...), update.Name(v.GetRule())}
		if table := v.GetTable(); table != nil {
			described.Kind, described.Shape = "table", []int64{saved.Rows(v.GetName()), int64(table.GetDim())}
		}
		d.Variables = append(d.Variables, described)
	}
	model, schema, err := ctr.Describe(saved)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	} else if schema != nil {
		d.Model, d.Positive, d.Negative, d.Columns = model, schema.Positive, schema.Negative, schema.Columns
	}
	if d.Words, err = word2vec.Words(saved); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	} else if d.Words > 0 {
		d.Model = "word2vec"
	}
	if d.Model != "" && !d.Periodic {
		d.Kind = "model"
	}
	return d, nil
}

func (d *inspectedSaved) print(w io.Writer) {
	kind := d.Kind
	if d.Periodic {
		kind = "periodic checkpoint"
	}
	fmt.Fprintf(w, "%s: a %s of job %q at step %d; its checksums hold\n", printable(d.Path), kind, d.Job, d.Step)
	switch {
	case d.Words > 0:
		fmt.Fprintf(w, "Word vectors of %d words\n", d.Words)
	case d.Model != "":
		name := map[string]string{"lr": "Logistic regression", "fm": "A factorization machine"}[d.Model]
		data := map[bool]string{true: "LIBSVM", false: "a table"}[len(d.Columns) == 0]
		fmt.Fprintf(w, "%s that predicts the label %q, against %q, from %s\n", name, d.Positive, d.Negative, data)
		if len(d.Columns) > 0 {
			fmt.Fprintln(w, "\nCOLUMN\tKIND")
		}
		for i, c := range d.Columns {
			if c.Name == "" {
				c.Name = strconv.Itoa(i + 1)
			}
			fmt.Fprintf(w, "%s\t%s\n", printable(c.Name), printable(string(c.Kind)))
		}
	}
	fmt.Fprintln(w, "\nVARIABLE\tKIND\tSHAPE\tRULE")
	for _, v := range d.Variables {
		fmt.Fprintf(w, "%s\t%s\t%v\t%s\n", printable(v.Name), v.Kind, v.Shape, v.Rule)
	}
	if len(d.Blobs) > 0 {
		fmt.Fprintf(w, "\nBlobs: %s\n", printable(strings.Join(d.Blobs, ", ")))
	}
}
