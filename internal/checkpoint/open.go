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
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// Open verifies the checkpoint in dir: the manifest, every file's size and checksum, and every
// tensor's length. A refusal names the file and wraps protocol.ErrCheckpoint. ctx bounds only Open.
func Open(ctx context.Context, dir string) (*Reader, error) {
	r, err := openFiles(ctx, dir)
	if err != nil {
		return nil, err
	}
	if err = r.verifyFiles(ctx); err == nil {
		if err = r.index(); err != nil {
			// Not wrapped: a bad declaration here is the file's fault, and no ErrInvalid.
			err = damaged(filepath.Join(dir, manifestName), "does not describe its files: %s", err.Error())
		}
	}
	if err != nil {
		_ = r.Close()
		return nil, err
	}
	return r, nil
}

// openFiles opens the manifest's files. It takes no lock, so that a read-only folder will do
// and no save waits for a reader; if a save removes the files first, it turns to the new ones.
func openFiles(ctx context.Context, dir string) (*Reader, error) {
	if info, err := os.Stat(dir); err != nil {
		return nil, protocol.Errorf(protocol.ErrCheckpoint, "no checkpoint: %w", err)
	} else if !info.IsDir() {
		return nil, protocol.Errorf(protocol.ErrCheckpoint, "%s is a file; give the folder that holds %s", dir, manifestName)
	}
	var tried string
	var failure error
	for ctx.Err() == nil {
		m, err := readManifest(dir)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("no checkpoint: %w; give a folder that Save or \"braid train --out\" wrote", err)
		} else if err != nil {
			return nil, err
		}
		if m.Checksum == tried {
			return nil, failure
		}
		r := &Reader{dir: dir, manifest: m}
		if failure = r.openEach(); failure == nil {
			return r, nil
		}
		_ = r.Close()
		tried = m.Checksum
	}
	return nil, fmt.Errorf("open checkpoint %s: %w", dir, ctx.Err())
}

func (r *Reader) openEach() error {
	for _, entry := range r.manifest.Files {
		if !saveFile.MatchString(entry.Name) || entry.Bytes < 0 || entry.Bytes > maxFileBytes {
			return damaged(filepath.Join(r.dir, manifestName), "lists %q of %d bytes, which braid cannot have written", entry.Name, entry.Bytes)
		}
		path := filepath.Join(r.dir, entry.Name)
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

func (r *Reader) verifyFiles(ctx context.Context) error {
	r.tensors = map[string]tensor{}
	var data []byte
	for i, entry := range r.manifest.Files {
		if err := ctx.Err(); err != nil {
			return fmt.Errorf("open checkpoint %s: %w", r.dir, err)
		}
		data = resize(data, int(entry.Bytes))
		if err := r.verifyFile(r.files[i], entry, data); err != nil {
			return damaged(r.files[i].Name(), "%w", err)
		}
	}
	return nil
}

// verifyFile reads f into data and notes where its tensors lie.
func (r *Reader) verifyFile(f *os.File, entry fileEntry, data []byte) error {
	size, err := f.Seek(0, io.SeekEnd)
	if err == nil && size != entry.Bytes {
		return fmt.Errorf("has %d bytes, and was saved with %d", size, entry.Bytes)
	}
	if err == nil {
		_, err = f.ReadAt(data, 0)
	}
	if err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	if formatChecksum(xxh3.Hash(data)) != entry.Checksum {
		return errors.New("was altered: its bytes do not match their checksum")
	}
	headerBytes, header, err := safetensors.ReadMetadata(data)
	if err != nil {
		return fmt.Errorf("is not in the safetensors format: %w", err)
	}
	body := data[8+headerBytes:]
	for name, info := range header.Tensors() {
		start, end := info.DataOffsets[0], info.DataOffsets[1]
		if _, twice := r.tensors[name]; twice || end > uint64(len(body)) {
			return fmt.Errorf("has a stray tensor %q", name)
		}
		r.tensors[name] = tensor{f, info.DType, int64(8 + headerBytes + start), int(end - start), xxh3.Hash(body[start:end])}
	}
	return nil
}

// index checks that the files hold exactly the tensors that the manifest implies.
func (r *Reader) index() error {
	unclaimed := len(r.tensors)
	claim := func(name string, dtype safetensors.DType, bytes int) error {
		if bytes == 0 {
			return nil
		}
		if t := r.tensors[name]; t.dtype != dtype || t.bytes != bytes {
			return fmt.Errorf("no file has a tensor %s with %d bytes of %v", name, bytes, dtype)
		}
		unclaimed--
		return nil
	}

	r.variables = map[string]savedVariable{}
	var b Block
	for i, entry := range r.manifest.Variables {
		name, v, err := r.declare(i, entry)
		if err != nil {
			return err
		}
		for block, items := range cut(v.items, v.perBlock) {
			b = b.resized(v.of(items))
			for _, f := range b.fields() {
				if err := claim(variableTensor(i, block, f.name), f.dtype, len(f.data)); err != nil {
					return fmt.Errorf("variable %q: %w", name, err)
				}
			}
		}
	}

	r.blobs = map[string]int{}
	for i, entry := range r.manifest.Blobs {
		if _, twice := r.blobs[entry.Name]; twice || entry.Bytes < 0 {
			return fmt.Errorf("blob %q is listed twice, or with a negative size", entry.Name)
		}
		r.blobs[entry.Name] = i
		for block, n := range cut(entry.Bytes, blockBytes) {
			if err := claim(blobTensor(i, block), safetensors.U8, n); err != nil {
				return fmt.Errorf("blob %q: %w", entry.Name, err)
			}
		}
	}
	if unclaimed > 0 {
		return fmt.Errorf("%d tensors belong to no variable or blob", unclaimed)
	}
	return nil
}

// declare validates the manifest's variable at index, and adds it to the reader.
func (r *Reader) declare(index int, entry variableEntry) (string, savedVariable, error) {
	declaration := new(wire.Variable)
	if err := protojson.Unmarshal(entry.Declaration, declaration); err != nil {
		return "", savedVariable{}, fmt.Errorf("variable %d: %w", index, err)
	}
	name := declaration.GetName()
	l, err := layoutOf(declaration)
	if err != nil {
		return "", savedVariable{}, fmt.Errorf("variable %q: %w", name, err)
	}
	if _, twice := r.variables[name]; twice || entry.Rows < 0 {
		return "", savedVariable{}, fmt.Errorf("variable %q is listed twice, or with a negative number of rows", name)
	}
	v := savedVariable{l, index, l.size}
	if l.table {
		v.items = entry.Rows
	}
	r.variables[name] = v
	r.declarations = append(r.declarations, declaration)
	return name, v, nil
}

// damaged refuses a file by name. The format reads on from the name.
func damaged(path, format string, args ...any) error {
	return protocol.Errorf(protocol.ErrCheckpoint, "%s %w; %s", path, fmt.Errorf(format, args...), remedy)
}
