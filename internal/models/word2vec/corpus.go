package word2vec

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/textfile"
)

// corpus is the text files to train on, in the same order for every trainer.
type corpus struct {
	paths    []string
	sizes    []int64 // of each, once decoded
	encoding string
	bytes    int64 // once decoded
}

// checkPaths makes sure that each path is a folder, or a file that starts as text.
func checkPaths(ctx context.Context, paths []string, encoding string) error {
	if _, err := textfile.Decoder(encoding); err != nil { // in a folder, it would only skip every file
		return err
	}
	paths, err := textfile.Glob(paths)
	if err != nil {
		return err
	}
	for _, path := range paths {
		if isFolder(path) {
			continue
		}
		if _, err := measure(ctx, path, encoding, 1<<20); err != nil {
			return err
		}
	}
	return nil
}

// findCorpus reads every file once, so that one that is not text is known before training starts.
// Such a file is an error if the user named it, and is skipped if it was found in a folder.
func findCorpus(ctx context.Context, cfg Config, log *slog.Logger) (*corpus, error) {
	c := &corpus{encoding: cfg.Encoding}
	var skipped []error
	paths, err := textfile.Glob(cfg.Data)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		if !isFolder(path) {
			if err := c.add(ctx, path); err != nil {
				return nil, err
			}
			continue
		}
		for _, file := range filesIn(path, cfg, &skipped) {
			if err := c.add(ctx, file); errors.Is(err, protocol.ErrInvalid) {
				skipped = append(skipped, err)
			} else if err != nil {
				return nil, err
			}
		}
	}
	const named = 3
	for _, err := range skipped[:min(named, len(skipped))] {
		log.Warn("skipped " + err.Error())
	}
	if len(skipped) > named {
		log.Warn("skipped more files that are not text", "count", len(skipped)-named)
	}
	if c.bytes == 0 {
		return nil, protocol.Errorf(protocol.ErrInvalid, "found no text in %s", strings.Join(cfg.Data, ", "))
	}
	if c.unspaced() {
		log.Warn("the text seems to have no spaces between its words, as in Chinese, Japanese or Thai, so each phrase counts as one word; split it into words first")
	}
	return c, nil
}

// unspaced reports whether the text starts with runs of letters that are longer than any language's words.
func (c *corpus) unspaced() bool {
	var words, size, read int
	t := newTokenizer()
	for piece, err := range c.pieces() {
		t.split(piece, func(word []byte) { words, size = words+min(len(word), 1), size+len(word) })
		if read += len(piece); err != nil || read > 256<<10 {
			break
		}
	}
	return size > unspacedBytes*words
}

// unspacedBytes is above the mean word of Malayalam or Tamil, at 3 bytes a letter.
const unspacedBytes = 36

func (c *corpus) add(ctx context.Context, path string) error {
	size, err := measure(ctx, path, c.encoding, 1<<62)
	if err == nil {
		c.paths, c.sizes = append(c.paths, path), append(c.sizes, size)
		c.bytes += size
	}
	return err
}

// filesIn lists the files below root, leaving out hidden ones, the folders that this run writes, and what earlier runs saved.
func filesIn(root string, cfg Config, skipped *[]error) (files []string) {
	model, _ := os.Stat(cfg.Out)
	checkpoints, _ := os.Stat(cfg.Checkpoints)
	// The separator makes the walk enter a root that is a link.
	root += string(filepath.Separator)
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			*skipped = append(*skipped, err)
		} else if path != root {
			info, _ := entry.Info()
			switch ignore := strings.HasPrefix(entry.Name(), ".") || os.SameFile(info, model) || os.SameFile(info, checkpoints); {
			case ignore && entry.IsDir():
				return fs.SkipDir
			case !ignore && !entry.IsDir() && !isOutput(path):
				files = append(files, path)
			}
		}
		return nil
	})
	return files
}

// isOutput reports whether a file is part of a saved model.
func isOutput(path string) bool {
	dir, name := filepath.Split(path)
	if name != vectorsFile && !checkpoint.Owns(name) {
		return false
	}
	siblings, _ := os.ReadDir(dir)
	return slices.ContainsFunc(siblings, func(e fs.DirEntry) bool {
		return checkpoint.Owns(e.Name()) && filepath.Ext(e.Name()) == ".safetensors"
	})
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// measure returns the decoded size of a text file, reading about limit bytes at most.
func measure(ctx context.Context, path, encoding string, limit int64) (size int64, err error) {
	file, err := textfile.Open(path, encoding)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	buf := make([]byte, 16<<10)
	for size < limit && ctx.Err() == nil {
		n, err := file.Read(buf)
		size += int64(n)
		switch {
		case bytes.IndexByte(buf[:n], 0) >= 0:
			return 0, protocol.Errorf(protocol.ErrInvalid, "%s holds NUL bytes, so it is binary; if it is UTF-16 text, pass --encoding utf-16le", path)
		case errors.Is(err, io.EOF):
			return size, nil
		case err != nil:
			return 0, err
		}
	}
	return size, ctx.Err()
}
