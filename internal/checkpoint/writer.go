package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"unicode/utf8"

	"github.com/nlpodyssey/safetensors"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// Writer makes one checkpoint. Nothing that it writes counts before Commit, and after any
// error it can only be aborted. It is not safe for concurrent use.
type Writer struct {
	ctx      context.Context
	dir      string
	release  func() // nil once committed or aborted
	err      error
	manifest manifest
	packer   packer
	names    map[string]bool // of variables
	blobs    map[string]bool
	current  *openVariable

	// These are set for a checkpoint of a series.
	series *Series
	base   *manifest // what an increment amends
}

// openVariable is the variable that Append adds to.
type openVariable struct {
	layout
	name   string
	index  int
	blocks int   // handed to the packer, or kept
	items  int64 // appended, or kept
	rows   Block // of a table, not yet a full block
}

// Create begins a checkpoint in dir, which it makes if need be. It waits for other saves into
// dir. ctx bounds the whole save. The caller must call Commit or Abort.
func Create(ctx context.Context, dir, job string, step uint64) (*Writer, error) {
	if !utf8.ValidString(job) {
		return nil, invalid("the job's name %q is not UTF-8", job)
	}
	if err := Check(dir); err != nil {
		return nil, err
	}
	w := newWriter(ctx, dir, job, step)
	lock, err := lockFolder(ctx, dir)
	if err != nil {
		return nil, w.fail(err)
	}
	w.release = func() { _ = lock.Unlock() }
	sweep(dir) // what killed saves left may be the space that this one needs
	return w, nil
}

func newWriter(ctx context.Context, dir, job string, step uint64) *Writer {
	return &Writer{
		ctx:      ctx,
		dir:      dir,
		release:  func() {},
		manifest: manifest{Format: formatName, Version: 1, Job: job, Step: step},
		packer:   packer{dir: dir, prefix: newPrefix()},
		names:    map[string]bool{},
		blobs:    map[string]bool{},
	}
}

// Variable ends the current variable and begins v.
func (w *Writer) Variable(v *wire.Variable) error {
	return w.do(func() error {
		if err := w.endVariable(); err != nil {
			return err
		}
		name := v.GetName()
		if w.names[name] {
			return invalid("variable %q is given twice", name)
		}
		l, err := layoutOf(v)
		if err != nil {
			return invalid("variable %q: %w", name, err)
		}
		declaration, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(v)
		if err != nil {
			return invalid("variable %q: %w", name, err)
		}
		w.names[name] = true
		w.current = &openVariable{layout: l, name: name, index: len(w.manifest.Variables)}
		w.manifest.Variables = append(w.manifest.Variables, variableEntry{Declaration: declaration})
		return nil
	})
}

// Append adds the next block of a dense variable, or any number of a table's rows. It copies b.
func (w *Writer) Append(b Block) error {
	return w.do(func() error {
		v := w.current
		if v == nil {
			return invalid("a block comes before any variable")
		}
		items := len(b.IDs)
		if !v.table {
			if items = int(min(DenseBlock, v.size-v.items)); items == 0 {
				return invalid("variable %q: got more than its %d values", v.name, v.size)
			}
		}
		if got, want := b.lengths(), v.of(items); got != want {
			return invalid("variable %q: got a block of %v, want %v", v.name, got, want)
		}
		v.items += int64(items)
		if v.table {
			return w.appendRows(b)
		}
		if a := w.manifest.Variables[v.index].Amends; a != nil {
			a.Blocks = append(a.Blocks, v.blocks)
		}
		return w.pack(b)
	})
}

// appendRows recuts a table's rows into full blocks, however the shards paged them.
func (w *Writer) appendRows(b Block) error {
	v := w.current
	for done := 0; done < len(b.IDs); {
		next := min(len(b.IDs), done+v.perBlock-len(v.rows.IDs))
		from, to := v.of(done), v.of(next)
		v.rows.IDs = append(v.rows.IDs, b.IDs[from.ids:to.ids]...)
		v.rows.Values = append(v.rows.Values, b.Values[from.values:to.values]...)
		v.rows.State = append(v.rows.State, b.State[from.state:to.state]...)
		v.rows.Meta = append(v.rows.Meta, b.Meta[from.meta:to.meta]...)
		if done = next; len(v.rows.IDs) == v.perBlock {
			if err := w.pack(v.rows); err != nil {
				return err
			}
			v.rows = v.rows.resized(lengths{})
		}
	}
	return nil
}

func (w *Writer) pack(b Block) error {
	v := w.current
	for _, f := range b.fields() {
		rows := len(b.IDs)
		if f.dtype == safetensors.U64 {
			rows = 0 // ids are a vector
		}
		if err := w.packer.add(variableTensor(v.index, v.blocks, f.name), f.dtype, rows, f.data); err != nil {
			return err
		}
	}
	v.blocks++
	return nil
}

func (w *Writer) endVariable() error {
	switch v := w.current; {
	case v == nil:
		return nil
	case v.table:
		w.manifest.Variables[v.index].Rows = v.items
		return w.pack(v.rows)
	case v.items != v.size:
		return invalid("variable %q: got %d of its %d values", v.name, v.items, v.size)
	}
	return nil
}

// Blob adds a published blob, at any time before Commit. It copies data.
func (w *Writer) Blob(name string, data []byte) error {
	return w.do(func() error {
		if !utf8.ValidString(name) {
			return invalid("the blob's name %q is not UTF-8", name)
		}
		if w.blobs[name] {
			return invalid("blob %q is given twice", name)
		}
		w.blobs[name] = true
		for block, n := range cut(int64(len(data)), blockBytes) {
			tensor := blobTensor(len(w.manifest.Blobs), block)
			if err := w.packer.add(tensor, safetensors.U8, 0, data[block*blockBytes:][:n]); err != nil {
				return err
			}
		}
		w.manifest.Blobs = append(w.manifest.Blobs, blobEntry{Name: name, Bytes: int64(len(data))})
		return nil
	})
}

// Commit makes this the folder's checkpoint, durably, and removes the files that it supersedes.
// If it fails, it aborts.
func (w *Writer) Commit() error {
	defer w.Abort()
	return w.do(func() error {
		if err := w.writeManifest(); err != nil {
			return err
		}
		path, err := w.Path(), w.ctx.Err()
		if w.series == nil {
			// The save may have taken long, and another program may have used the name meanwhile.
			path, err = filepath.Join(path, manifestName), cmp.Or(err, Check(w.dir))
		}
		if err != nil {
			return err
		}
		if err := os.Rename(w.draft(), path); err != nil {
			return err
		}
		w.packer.files = nil // they are the checkpoint now, and Abort must leave them
		if err := syncFolder(w.dir); err != nil {
			return err
		}
		if w.series != nil {
			w.series.prune(w.manifest.Periodic.Origin)
		}
		sweep(w.dir)
		return nil
	})
}

// Path returns the name by which Open finds the checkpoint, once it is committed.
func (w *Writer) Path() string {
	if w.series != nil {
		return w.series.next
	}
	return w.dir
}

// draft is where the manifest lies until it is whole. Unlike a library's temporary file, it has
// a name by which sweep knows it.
func (w *Writer) draft() string { return filepath.Join(w.dir, w.packer.prefix+"manifest.tmp") }

// writeManifest puts the rest of the data, and then the draft, on the disk.
func (w *Writer) writeManifest() error {
	if err := w.endVariable(); err != nil {
		return err
	}
	if err := w.packer.flush(); err != nil {
		return err
	}
	w.manifest.Files = w.packer.files
	if w.series != nil {
		w.link()
	}
	text, err := w.manifest.encode()
	if err != nil {
		return err
	}
	if _, err := writeNew(w.draft(), func(f io.Writer) error { _, err := f.Write(text); return err }); err != nil {
		return err
	}
	return syncFolder(w.dir)
}

// Abort removes what was written, and lets other saves go on. After Commit it does nothing.
func (w *Writer) Abort() {
	if w.release == nil {
		return
	}
	// What cannot be removed now is swept by the next save.
	_ = os.Remove(w.draft())
	for _, f := range w.packer.files {
		_ = os.Remove(filepath.Join(w.dir, f.Name))
	}
	w.release()
	w.release, w.packer, w.current = nil, packer{}, nil
}

// do runs one of the writer's steps, unless an earlier one failed.
func (w *Writer) do(step func() error) error {
	switch {
	case w.err != nil:
		return w.err
	case w.release == nil:
		return w.fail(invalid("the save has ended"))
	case w.ctx.Err() != nil:
		return w.fail(w.ctx.Err())
	}
	if err := step(); err != nil {
		return w.fail(err)
	}
	return nil
}

func (w *Writer) fail(err error) error {
	w.err = err
	if !errors.Is(err, protocol.ErrInvalid) && !errors.Is(err, w.ctx.Err()) {
		w.err = protocol.Errorf(protocol.ErrCheckpoint, "%w", err)
	}
	return w.err
}

func invalid(format string, args ...any) error {
	return protocol.Errorf(protocol.ErrInvalid, format, args...)
}
