package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/braid-ml/braid/internal/protocol"
)

const seriesPrefix = "job-"

var (
	seriesFile = regexp.MustCompile(`^checkpoint-([0-9]{6,18})\.json$`)
	// unportable matches what some file system refuses, or takes for another character.
	unportable = regexp.MustCompile(`[^a-z0-9._-]|\.$`)
)

// seriesFolder returns the folder of a job's series. Only the manifests have the job's true name.
func seriesFolder(root, job string) string {
	name := unportable.ReplaceAllString(strings.ToLower(job), "_")
	if name = name[:min(len(name), 64)]; name != job {
		name += fmt.Sprintf("+%016x", xxh3.HashString(job))
	}
	return filepath.Join(root, seriesPrefix+name)
}

func numberOf(path string) int {
	n, _ := strconv.Atoi(seriesFile.FindStringSubmatch(filepath.Base(path))[1])
	return n
}

// entriesOf lists dir, which may be absent.
func entriesOf(dir string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, protocol.Errorf(protocol.ErrCheckpoint, "%w", err)
	}
	return entries, nil
}

// seriesIn returns the paths of the periodic manifests in dir, newest first.
func seriesIn(dir string) (paths []string, err error) {
	entries, err := entriesOf(dir)
	for _, e := range entries {
		if seriesFile.MatchString(e.Name()) {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	slices.SortFunc(paths, func(a, b string) int { return cmp.Compare(numberOf(b), numberOf(a)) })
	return paths, err
}

// periodicIn returns dir if it is a series, and else those of its folders that are.
func periodicIn(dir string) (series []string, err error) {
	entries, err := entriesOf(dir)
	for _, e := range entries {
		if seriesFile.MatchString(e.Name()) {
			return []string{dir}, nil
		}
		if path := filepath.Join(dir, e.Name()); strings.HasPrefix(e.Name(), seriesPrefix) && isFolder(path) {
			paths, err := seriesIn(path)
			if err != nil {
				return nil, err
			} else if len(paths) > 0 {
				series = append(series, path)
			}
		}
	}
	return series, err
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func holdsSingle(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, manifestName))
	return err == nil
}

// Newest returns the path of a job's newest periodic checkpoint under root, or "" if it has none.
func Newest(root, job string) (string, error) {
	paths, err := seriesIn(seriesFolder(root, job))
	if len(paths) == 0 {
		return "", err
	}
	return paths[0], nil
}

// Jobs returns a path to Open for each job that has periodic checkpoints at path.
// There are none if path is a single checkpoint, or none at all.
func Jobs(path string) ([]string, error) {
	if !isFolder(path) || holdsSingle(path) {
		return nil, nil
	}
	return periodicIn(path)
}

// Of narrows path to one job's periodic checkpoints, if it has those.
func Of(path, job string) string {
	if jobs, _ := Jobs(path); slices.Contains(jobs, seriesFolder(path, job)) { // Open reports an error
		return seriesFolder(path, job)
	}
	return path
}

// findManifest returns the manifest that Open means by path. It may not exist.
func findManifest(path string) (string, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return "", protocol.Errorf(protocol.ErrCheckpoint, "no checkpoint: %w", err)
	case !info.IsDir() && seriesFile.MatchString(filepath.Base(path)):
		return path, nil
	case !info.IsDir():
		return "", protocol.Errorf(protocol.ErrCheckpoint, "%s is a file; give the folder that holds %s, or a checkpoint-N.json", path, manifestName)
	}
	series, err := Jobs(path)
	if len(series) > 1 {
		return "", protocol.Errorf(protocol.ErrCheckpoint, "%s holds checkpoints of %d jobs; give one of %s", path, len(series), strings.Join(series, ", "))
	}
	var paths []string
	if len(series) == 1 {
		paths, err = seriesIn(series[0])
	}
	if len(paths) == 0 {
		return filepath.Join(path, manifestName), err
	}
	return paths[0], nil
}

// suggestOlder adds to the refusal of a periodic checkpoint the newest before it that may do instead.
func suggestOlder(path string, refusal error) error {
	if !errors.Is(refusal, protocol.ErrCheckpoint) || filepath.Base(path) == manifestName {
		return refusal
	}
	var blamed damage
	errors.As(refusal, &blamed)
	needed := func(f fileEntry) bool { return f.Name == filepath.Base(blamed.path) }
	paths, _ := seriesIn(filepath.Dir(path))
	for _, older := range paths {
		if numberOf(older) >= numberOf(path) {
			continue
		}
		if saved, err := readSaved(older); err == nil && saved.intact && !slices.ContainsFunc(saved.manifest.files(), needed) {
			return fmt.Errorf("%w; an older one to try is %s (step %d)", refusal, older, saved.Step)
		}
	}
	return refusal
}

// CheckRoot makes the folder under which series lie, and reports what would keep them from it.
func CheckRoot(root string) error {
	refuse := func(format string, args ...any) error {
		return protocol.Errorf(protocol.ErrCheckpoint, format+"; choose another folder", args...)
	}
	if err := makeFolder(filepath.Clean(root)); err != nil {
		return refuse("cannot make %s: %w", root, err)
	}
	if !isFolder(root) {
		return refuse("%s is a file", root)
	}
	if holdsSingle(root) {
		return refuse("%s holds a %s, which would hide periodic checkpoints", root, manifestName)
	}
	if paths, err := seriesIn(root); err != nil {
		return err
	} else if len(paths) > 0 {
		return protocol.Errorf(protocol.ErrCheckpoint, "%s is the folder of one job's checkpoints; give the folder above it", root)
	}
	probe, err := os.MkdirTemp(root, ".braid-probe-")
	if err != nil {
		return refuse("cannot write in %s: %w", root, errors.Unwrap(err))
	}
	return os.Remove(probe)
}
