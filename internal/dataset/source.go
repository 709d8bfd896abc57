package dataset

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/braid-ml/braid/internal/textfile"
)

// Source is some files and how they were saved.
type Source struct {
	Paths    []string // files, folders and patterns; for Read and Inspect, also pipes and textfile.Stdin
	Encoding string   // see textfile.Open
	Decimal  string   // "point" or "comma"; "" leaves it to each file's other numbers
}

// Files lists the files, and refuses any that cannot be read more than once.
func (s Source) Files() ([]string, error) {
	files, err := s.inputs()
	for _, path := range files {
		if err := textfile.Rereadable(path); err != nil {
			return nil, err
		}
	}
	return files, err
}

// SharedWith returns a file of s that other has too, or "".
func (s Source) SharedWith(other Source) string {
	mine, _ := s.Files() // reading them will explain an error
	theirs, _ := other.Files()
	bySize := map[int64][]fs.FileInfo{}
	for _, path := range theirs {
		if info, err := os.Stat(path); err == nil {
			bySize[info.Size()] = append(bySize[info.Size()], info)
		}
	}
	for _, path := range mine {
		if info, err := os.Stat(path); err == nil && slices.ContainsFunc(bySize[info.Size()], func(i fs.FileInfo) bool { return os.SameFile(i, info) }) {
			return path
		}
	}
	return ""
}

// inputs lists the files and pipes.
func (s Source) inputs() (inputs []string, err error) {
	if len(s.Paths) == 0 {
		return nil, invalid("no data; name a LIBSVM, CSV, TSV or Parquet file")
	}
	if i := slices.Index(s.Paths, textfile.Stdin); i >= 0 && slices.Contains(s.Paths[i+1:], textfile.Stdin) {
		return nil, invalid("standard input can be read only once; give - once")
	}
	paths, err := textfile.Glob(s.Paths)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		switch info, err := os.Stat(path); {
		case path == textfile.Stdin || err == nil && !info.IsDir():
			inputs = append(inputs, path)
		case err != nil:
			return nil, textfile.Rereadable(path)
		default:
			parts, err := partsIn(path)
			if err != nil {
				return nil, err
			}
			inputs = append(inputs, parts...)
		}
	}
	return inputs, nil
}

// partsIn lists the files below a folder. Names that start with . or _ are the bookkeeping of Spark and its like.
func partsIn(folder string) (parts []string, err error) {
	root := folder + string(filepath.Separator) // makes the walk enter a link
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return invalid("%w", err)
		case path == root:
		case strings.HasPrefix(entry.Name(), ".") || strings.HasPrefix(entry.Name(), "_"):
			if entry.Name() == "_delta_log" {
				return invalid("%s is a Delta table, whose files may hold deleted rows; save it as plain Parquet", folder)
			} else if entry.IsDir() {
				return fs.SkipDir
			}
		case !entry.IsDir():
			parts = append(parts, path)
			return textfile.Rereadable(path)
		}
		return nil
	})
	if err == nil && len(parts) == 0 {
		return nil, invalid("%s is a folder with no data files", folder)
	}
	return parts, err
}

// names stands for the source in a message.
func (s Source) names() string {
	var names []string
	for _, path := range s.Paths[:min(len(s.Paths), 3)] {
		names = append(names, textfile.Name(path))
	}
	if len(s.Paths) > len(names) {
		names = append(names, "...")
	}
	return strings.Join(names, ", ")
}
