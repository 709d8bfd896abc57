package checkpoint

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/gofrs/flock"

	"github.com/braid-ml/braid/internal/protocol"
)

const (
	manifestName = "manifest.json"
	// lockName is never removed: two saves could then lock two different files.
	lockName = ".braid.lock"
)

// saveFile matches the files that a save makes, and nothing that a person would name.
var saveFile = regexp.MustCompile(`^braid-[0-9a-f]{24}-([0-9]{5,}\.safetensors|manifest\.tmp)$`)

// newPrefix returns the start of the names of one save's files.
func newPrefix() string {
	var id [12]byte
	_, _ = rand.Read(id[:]) // never fails
	return fmt.Sprintf("braid-%x-", id)
}

// Owns reports whether a file of this name, in a checkpoint's folder, belongs to the checkpoint.
func Owns(name string) bool {
	return name == manifestName || name == lockName || saveFile.MatchString(name) || seriesFile.MatchString(name)
}

// Check reports what would make Create refuse dir, such as another program's manifest.json.
// It changes nothing, so a command can call it before hours of training.
func Check(dir string) error {
	if dir == "" {
		return protocol.Errorf(protocol.ErrInvalid, "the folder's name is empty")
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return protocol.Errorf(protocol.ErrCheckpoint, "%s is a file, and a checkpoint is a folder; choose another name", dir)
	}
	// A folder that cannot be listed fails the save later, by a better name.
	if found, _ := periodicIn(dir); len(found) > 0 {
		return protocol.Errorf(protocol.ErrCheckpoint, "%s holds periodic checkpoints, which a single one would hide; save to another folder", dir)
	}
	_, err := readManifest(filepath.Join(dir, manifestName))
	if err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, errAltered) {
		return nil
	}
	return fmt.Errorf("%w; move that file away, or save to another folder", err)
}

// JobIn returns the job whose single checkpoint a save into dir would replace, or "". It verifies no data.
func JobIn(dir string) string {
	if m, err := readManifest(filepath.Join(dir, manifestName)); err == nil {
		return m.Job
	}
	return ""
}

// lockFolder makes dir and waits for other saves into it. The lock dies with its process.
func lockFolder(ctx context.Context, dir string) (*flock.Flock, error) {
	lock, err := lockOf(dir)
	if err != nil {
		return nil, err
	}
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return nil, fmt.Errorf("locking the folder against other saves: %w", err)
	}
	return lock, nil
}

func lockOf(dir string) (*flock.Flock, error) {
	return flock.New(filepath.Join(dir, lockName), flock.SetPermissions(0o666)), makeFolder(filepath.Clean(dir))
}

// makeFolder is os.MkdirAll, made to survive a power cut.
func makeFolder(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(parent)
}

func syncFolder(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// sweep removes the files of earlier saves that no manifest names. The caller holds
// the lock. When in doubt it removes nothing, and the next save tries again.
func sweep(dir string) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return
	}
	named := map[string]bool{}
	for _, e := range entries {
		if e.Name() != manifestName && !seriesFile.MatchString(e.Name()) {
			continue
		}
		m, err := readManifest(filepath.Join(dir, e.Name()))
		if err != nil {
			return
		}
		for _, f := range m.files() {
			named[f.Name] = true
		}
	}
	// The manifest must be on the disk before the files of the one that it replaced go.
	if syncFolder(dir) != nil {
		return
	}
	for _, e := range entries {
		if e.Type().IsRegular() && saveFile.MatchString(e.Name()) && !named[e.Name()] {
			_ = os.Remove(filepath.Join(dir, e.Name()))
		}
	}
}

// writeNew makes a file that did not exist, and returns its size once it is on the disk.
func writeNew(path string, fill func(io.Writer) error) (size int64, err error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	w := bufio.NewWriterSize(f, 64<<10)
	if err := fill(w); err != nil {
		return 0, err
	}
	if err := w.Flush(); err != nil {
		return 0, err
	}
	if err := f.Sync(); err != nil {
		return 0, err
	}
	return f.Seek(0, io.SeekCurrent)
}

// openRegular refuses pipes and devices, on which opening or reading could wait for ever.
func openRegular(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return os.Open(path)
}
