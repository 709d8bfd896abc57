package checkpoint

import (
	"errors"
	"iter"
	"os"
	"path/filepath"

	"github.com/nlpodyssey/safetensors"
	"github.com/zeebo/xxh3"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// Reader reads one verified checkpoint. It keeps the data files open, so it goes on reading
// that checkpoint when a save replaces it. It is safe for concurrent use.
type Reader struct {
	path     string // of the manifest
	manifest *manifest
	files    []*os.File
	*layer   // the newest
}

// tensor says where a tensor lay, and what it held, when its file was verified.
type tensor struct {
	file     *os.File
	dtype    safetensors.DType
	offset   int64
	bytes    int
	checksum uint64
}

// Path returns the name by which Open finds this very checkpoint.
func (r *Reader) Path() string {
	if filepath.Base(r.path) == manifestName {
		return filepath.Dir(r.path)
	}
	return r.path
}

// Origin returns that of a periodic checkpoint, and otherwise "".
func (r *Reader) Origin() string {
	if r.manifest.Periodic == nil {
		return ""
	}
	return r.manifest.Periodic.Origin
}

// Job returns the name of the job that was saved.
func (r *Reader) Job() string { return r.manifest.Job }

// Step returns the job's step when it was saved.
func (r *Reader) Step() uint64 { return r.manifest.Step }

// Variables returns the declarations, valid and in the order saved. They must not be changed.
func (r *Reader) Variables() []*wire.Variable { return r.declarations }

// Rows returns the number of rows of a table, and 0 for any other name.
func (r *Reader) Rows(name string) int64 {
	if v := r.variables[name]; v != nil && v.table {
		return v.rows
	}
	return 0
}

// Blocks yields a variable's blocks, whose lengths agree with its declaration. A block is valid
// until the next. An error ends the sequence.
func (r *Reader) Blocks(name string) iter.Seq2[Block, error] {
	return func(yield func(Block, error) bool) {
		v, ok := r.variables[name]
		if !ok {
			yield(Block{}, protocol.Errorf(protocol.ErrCheckpoint, "checkpoint %s has no variable %q", r.Path(), name))
			return
		}
		if v.table {
			v.yieldRows(yield)
			return
		}
		var b Block
		for block, items := range cut(v.items, v.perBlock) {
			if err := v.holder(block).load(&b, block, items); err != nil {
				yield(Block{}, err)
				return
			}
			if !yield(b, nil) {
				return
			}
		}
	}
}

// Blobs returns the names of the blobs, in the order saved.
func (r *Reader) Blobs() []string {
	names := make([]string, len(r.manifest.Blobs))
	for i, b := range r.manifest.Blobs {
		names[i] = b.Name
	}
	return names
}

// Blob returns a blob's bytes, which are the caller's.
func (r *Reader) Blob(name string) ([]byte, error) {
	b, ok := r.blobs[name]
	if !ok {
		return nil, protocol.Errorf(protocol.ErrCheckpoint, "checkpoint %s has no blob %q", r.Path(), name)
	}
	data := make([]byte, b.bytes)
	for block, n := range cut(int64(len(data)), blockBytes) {
		if err := b.layer.read(blobTensor(b.index, block), data[block*blockBytes:][:n]); err != nil {
			return nil, err
		}
	}
	return data, nil
}

// read fills dst, whose length Open has checked. It verifies the bytes again, because a shard
// may keep a checkpoint open for long before it restores it.
func (l *layer) read(name string, dst []byte) error {
	if len(dst) == 0 {
		return nil
	}
	t := l.tensors[name]
	if _, err := t.file.ReadAt(dst, t.offset); err != nil {
		return damaged(t.file.Name(), "can no longer be read: %w", err)
	}
	if xxh3.Hash(dst) != t.checksum {
		return damaged(t.file.Name(), "was altered while it was open")
	}
	return nil
}

// Close releases the files. It is safe to repeat.
func (r *Reader) Close() error {
	var errs []error
	for _, f := range r.files {
		if err := f.Close(); !errors.Is(err, os.ErrClosed) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
