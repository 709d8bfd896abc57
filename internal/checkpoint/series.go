package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/braid-ml/braid/internal/protocol"
)

// maxEntries keeps the manifest of an increment far below maxManifestBytes.
const maxEntries = 20_000

// ErrBusy says that another saver has the series.
var ErrBusy = errors.New("another saver holds the folder's lock")

// Series is one job's periodic checkpoints, locked for one save.
//
// Each has an origin, which names a run together with its restores. A checkpoint amends and
// retires only those of its own origin, so a fresh job of the same name harms no earlier one.
type Series struct {
	dir, job string
	keep     int
	lock     *flock.Flock
	saved    []*Saved // newest first
	next     string   // the path of the next manifest
}

// Saved is a checkpoint in a series.
type Saved struct {
	Path   string
	Origin string
	Step   uint64
	Time   time.Time
	// Marks is what Writer.Mark was given.
	Marks []byte

	manifest *manifest // nil if it is damaged
	intact   bool      // whether its files are there, at their sizes
}

// LockSeries takes the job's series under root, which retains keep checkpoints, or returns
// ErrBusy. The caller must close it.
func LockSeries(root, job string, keep int) (*Series, error) {
	s := &Series{dir: seriesFolder(root, job), job: job, keep: keep}
	var locked bool
	var err error
	if s.lock, err = lockOf(s.dir); err == nil {
		locked, err = s.lock.TryLock()
	}
	if err != nil {
		return nil, protocol.Errorf(protocol.ErrCheckpoint, "%w", err)
	} else if !locked {
		return nil, ErrBusy
	}
	if err := s.read(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Series) read() error {
	paths, err := seriesIn(s.dir)
	if err != nil {
		return err
	}
	last := 0
	for _, path := range paths {
		last = max(last, numberOf(path))
		saved, err := readSaved(path)
		if err != nil {
			return fmt.Errorf("%w; move that file away, or save to another folder", err)
		}
		s.saved = append(s.saved, saved)
	}
	if s.next = filepath.Join(s.dir, fmt.Sprintf("checkpoint-%06d.json", last+1)); !seriesFile.MatchString(filepath.Base(s.next)) {
		return protocol.Errorf(protocol.ErrCheckpoint, "%s has the highest number that there is; rename it", paths[0])
	}
	return nil
}

// readSaved fails only for a manifest that may be sound, and that this braid cannot read.
func readSaved(path string) (*Saved, error) {
	m, err := readManifest(path)
	if errors.Is(err, errAltered) || errors.Is(err, errGarbled) {
		return &Saved{Path: path}, nil
	} else if err != nil {
		return nil, err
	}
	saved := &Saved{Path: path, Step: m.Step, manifest: m, intact: true}
	if p := m.Periodic; p != nil {
		saved.Origin, saved.Time, saved.Marks = p.Origin, p.Time, p.Marks
	}
	for _, f := range m.files() {
		info, err := os.Stat(filepath.Join(filepath.Dir(path), f.Name))
		saved.intact = saved.intact && err == nil && info.Size() == f.Bytes
	}
	return saved, nil
}

// Close lets other savers go on.
func (s *Series) Close() { _ = s.lock.Unlock() }

// Saved returns the checkpoints that have a sound manifest and all their files, newest first.
func (s *Series) Saved() (intact []*Saved) {
	for _, saved := range s.saved {
		if saved.intact {
			intact = append(intact, saved)
		}
	}
	return intact
}

// Last reports whether nothing, sound or not, comes after saved.
func (s *Series) Last(saved *Saved) bool { return s.saved[0] == saved }

// Extensible reports whether an increment on s is still better than a whole checkpoint.
func (s *Saved) Extensible() bool {
	saves := s.manifest.saves()
	var whole, increments int64
	var entries int
	for i, save := range saves {
		entries += len(save.Variables) + len(save.Blobs) + len(save.Files)
		for _, f := range save.Files {
			if i == 0 {
				whole += f.Bytes
			} else {
				increments += f.Bytes
			}
		}
	}
	return len(saves) <= maxEarlier && increments < whole && entries < maxEntries
}

// Begin starts the series' next checkpoint, which may keep parts of base if that is not nil.
// ctx bounds the whole save. The caller must call Commit or Abort, before it closes the series.
func (s *Series) Begin(ctx context.Context, origin string, step uint64, base *Saved) *Writer {
	sweep(s.dir) // what killed saves left may be the space that this one needs
	w := newWriter(ctx, s.dir, s.job, step)
	w.series, w.manifest.Periodic = s, &periodic{Origin: origin}
	if base != nil {
		w.base = base.manifest
	}
	return w
}

// prune removes the manifests that the one just committed has pushed out. Damaged ones do not
// count as kept, and go in their turn.
func (s *Series) prune(origin string) {
	kept := 1
	for _, saved := range s.saved {
		switch {
		case saved.manifest != nil && saved.Origin != origin:
		case kept >= s.keep:
			_ = os.Remove(saved.Path) // or the next save does
		case saved.intact:
			kept++
		}
	}
}

// SetAside renames the folder of a job's periodic checkpoints, so that only the path that it
// returns finds them. That is "" if there are none. It waits for a save that is under way.
func SetAside(ctx context.Context, root, job string) (string, error) {
	if newest, err := Newest(root, job); newest == "" {
		return "", err
	}
	dir := seriesFolder(root, job)
	lock, err := lockFolder(ctx, dir)
	if err != nil {
		return "", fmt.Errorf("%s: %w", dir, err)
	}
	defer lock.Close()
	aside := filepath.Join(root, "earlier-"+time.Now().UTC().Format("20060102-150405.000-")+filepath.Base(dir))
	if err := os.Rename(dir, aside); err != nil {
		return "", protocol.Errorf(protocol.ErrCheckpoint, "%w", err)
	}
	return aside, syncFolder(root)
}
