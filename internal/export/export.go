package export

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/google/renameio/v2"

	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/protocol"
)

// format is a kind of file that tensors can be written to.
type format struct {
	write func(w io.Writer, tensors []Tensor, about map[string]string) error
	// spell returns name, or a stand-in if the format cannot hold it.
	spell func(name string) string
	// keys returns every key by which a reader could find a tensor of this name.
	keys func(name string) []string
}

var formats = map[string]format{"safetensors": safetensorsFormat, "npz": npzFormat}

// Write exports the checkpoint in dir to the file at path, as "safetensors" or "npz", and
// returns what it wrote. The file appears whole or not at all.
func Write(ctx context.Context, dir, formatName, path string) ([]Tensor, error) {
	format, ok := formats[formatName]
	if !ok {
		return nil, protocol.Errorf(protocol.ErrInvalid, "unknown format %q; want safetensors or npz", formatName)
	}
	path, err := destination(path)
	if err != nil {
		return nil, err
	}
	r, err := checkpoint.Open(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	tensors, err := tensorsOf(ctx, r, names(r.Variables(), format))
	if err != nil {
		return nil, err
	}
	about := map[string]string{"job": r.Job(), "step": strconv.FormatUint(r.Step(), 10)}
	if err := replace(ctx, path, func(w io.Writer) error { return format.write(w, tensors, about) }); err != nil {
		return nil, fmt.Errorf("export to %s: %w", path, err)
	}
	return tensors, nil
}

// destination follows links, and refuses what a rename must not replace.
func destination(path string) (string, error) {
	refuse := func(why string) (string, error) {
		return "", protocol.Errorf(protocol.ErrInvalid, "export to %q: %s", path, why)
	}
	if _, name := filepath.Split(path); name == "" {
		return refuse("give the name of a file")
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return refuse("its folder does not exist; make it first")
		}
		return path, nil
	case err != nil:
		return refuse(err.Error())
	case !info.Mode().IsRegular():
		return refuse("it is a folder, a pipe or a device; give the name of a file")
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return refuse(err.Error())
	}
	if checkpoint.Owns(filepath.Base(target)) {
		return refuse("that is one of a checkpoint's own files; choose another name")
	}
	return target, nil
}

func replace(ctx context.Context, path string, fill func(io.Writer) error) error {
	f, err := renameio.NewPendingFile(path,
		renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o666), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	defer func() { _ = f.Cleanup() }()
	w := bufio.NewWriter(f)
	if err := fill(w); err != nil {
		return err
	}
	if err := errors.Join(w.Flush(), ctx.Err()); err != nil {
		return err
	}
	return f.CloseAtomicallyReplace()
}
