package textfile

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Stdin is the path of standard input.
const Stdin = "-"

// Name returns what messages call a path.
func Name(path string) string {
	if path == Stdin {
		return "standard input"
	}
	return path
}

// Rereadable refuses a path that is not a regular file. It does not open it, since a pipe would block.
func Rereadable(path string) error {
	const remedy = "braid reads this input more than once; save it to a file first"
	if path == Stdin {
		return invalid("standard input can be read only once, and %s", remedy)
	}
	switch info, err := os.Stat(path); {
	case err != nil:
		return invalid("%s: %w", path, errors.Unwrap(err))
	case info.IsDir():
		return invalid("%s is a folder; name the files in it", path)
	case !info.Mode().IsRegular():
		return invalid("%s is a pipe or a device, and %s", path, remedy)
	}
	return nil
}

// Glob replaces each pattern among paths by its matches, in the order of their names. A path that
// exists is no pattern. As in a shell, wildcards pass over hidden files.
func Glob(paths []string) (found []string, err error) {
	for _, path := range paths {
		if _, err := os.Lstat(path); err == nil || !strings.ContainsAny(path, "*?[{") {
			found = append(found, path)
			continue
		}
		options := []doublestar.GlobOption{doublestar.WithFailOnIOErrors(), doublestar.WithNoHidden()}
		if strings.Contains(path, "**") { // a folder would bring its files a second time
			options = append(options, doublestar.WithFilesOnly(), doublestar.WithNoFollow())
		}
		matches, err := doublestar.FilepathGlob(filepath.Clean(path), options...)
		if err != nil {
			return nil, invalid("%s: %w", path, err)
		}
		if len(matches) == 0 {
			return nil, invalid("%s: no such file, and none matches it as a pattern", path)
		}
		slices.Sort(matches)
		found = append(found, slices.Compact(matches)...)
	}
	return found, nil
}
