package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nlpodyssey/safetensors"
	"github.com/zeebo/xxh3"

	"github.com/braid-ml/braid/internal/protocol"
)

// Open verifies a checkpoint: the manifest, every file's size and checksum, and every tensor's
// length. path is a checkpoint's folder, the manifest of a periodic one, or a folder with periodic
// ones of one job, of which it opens the newest. A refusal names the file and wraps
// protocol.ErrCheckpoint. ctx bounds only Open.
func Open(ctx context.Context, path string) (*Reader, error) {
	r, err := openFiles(ctx, path)
	if err != nil {
		return nil, err
	}
	if err = r.verify(ctx); err != nil {
		_ = r.Close()
		return nil, suggestOlder(r.path, err)
	}
	return r, nil
}

// openFiles opens the manifest's files. It takes no lock, so that a read-only folder will do
// and no save waits for a reader; if a save removes the files first, it turns to the new ones.
func openFiles(ctx context.Context, given string) (*Reader, error) {
	var tried string
	for ctx.Err() == nil {
		path, err := findManifest(given)
		if err != nil {
			return nil, err
		}
		r, trying := &Reader{path: path}, path
		if r.manifest, err = readManifest(path); err == nil {
			if err = r.openEach(); err == nil {
				return r, nil
			}
			_ = r.Close()
			trying += r.manifest.Checksum
		} else if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("no checkpoint: %w; give a folder that Save, \"braid train --out\" or --checkpoint-dir wrote", err)
		}
		if trying == tried {
			return nil, suggestOlder(path, err)
		}
		tried = trying
	}
	return nil, fmt.Errorf("open checkpoint %s: %w", given, ctx.Err())
}

func (r *Reader) openEach() error {
	for _, entry := range r.manifest.files() {
		path := filepath.Join(filepath.Dir(r.path), entry.Name)
		f, err := openRegular(path)
		if errors.Is(err, fs.ErrNotExist) {
			return damaged(path, "is missing")
		} else if err != nil {
			return protocol.Errorf(protocol.ErrCheckpoint, "%w", err)
		}
		r.files = append(r.files, f)
	}
	return nil
}

func (r *Reader) verify(ctx context.Context) (err error) {
	interrupted := func() error { return fmt.Errorf("open checkpoint %s: %w", r.Path(), ctx.Err()) }
	var data []byte
	files := r.files
	r.layer = new(layer)
	for _, save := range r.manifest.saves() {
		l := &layer{tensors: map[string]tensor{}}
		for _, entry := range save.Files {
			if ctx.Err() != nil {
				return interrupted()
			}
			if data, err = l.verifyFile(files[0], entry, data); err != nil {
				return damaged(files[0].Name(), "%w", err)
			}
			files = files[1:]
		}
		if err := l.index(save, r.layer); err != nil {
			// Not wrapped: a bad declaration here is the file's fault, and no ErrInvalid.
			return damaged(r.path, "does not describe its files: %s", err.Error())
		}
		r.layer = l
	}
	for _, v := range r.variables {
		if err := v.countRows(ctx); ctx.Err() != nil {
			return interrupted()
		} else if err != nil {
			return err
		}
	}
	return nil
}

// verifyFile notes where f's tensors lie. It reads f into data, which it returns for the next file.
func (l *layer) verifyFile(f *os.File, entry fileEntry, data []byte) ([]byte, error) {
	size, err := f.Seek(0, io.SeekEnd)
	if err == nil && size != entry.Bytes {
		return nil, fmt.Errorf("has %d bytes, and was saved with %d", size, entry.Bytes)
	}
	if err == nil {
		data = resize(data, int(size))
		_, err = f.ReadAt(data, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	if formatChecksum(xxh3.Hash(data)) != entry.Checksum {
		return nil, errors.New("was altered: its bytes do not match their checksum")
	}
	headerBytes, header, err := safetensors.ReadMetadata(data)
	if err != nil {
		return nil, fmt.Errorf("is not in the safetensors format: %w", err)
	}
	body := data[8+headerBytes:]
	for name, info := range header.Tensors() {
		start, end := info.DataOffsets[0], info.DataOffsets[1]
		if _, twice := l.tensors[name]; twice || end > uint64(len(body)) {
			return nil, fmt.Errorf("has a stray tensor %q", name)
		}
		l.tensors[name] = tensor{f, info.DType, int64(8 + headerBytes + start), int(end - start), xxh3.Hash(body[start:end])}
	}
	return data, nil
}

// damage is an error that blames one file.
type damage struct {
	error
	path string
}

func (d damage) Unwrap() error { return d.error }

// damaged refuses a file by name. The format reads on from the name.
func damaged(path, format string, args ...any) error {
	return damage{protocol.Errorf(protocol.ErrCheckpoint, "%s %w; %s", path, fmt.Errorf(format, args...), remedy), path}
}
