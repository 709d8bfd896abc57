package main

import (
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

const pixels, classes = 28 * 28, 10

type image struct {
	pixels []byte
	label  int
}

// load reads the set named "train" or "t10k".
func load(dir, set string) ([]image, error) {
	data, err := readIDX(filepath.Join(dir, set+"-images-idx3-ubyte.gz"), 3)
	if err != nil {
		return nil, err
	}
	labels, err := readIDX(filepath.Join(dir, set+"-labels-idx1-ubyte.gz"), 1)
	if err != nil {
		return nil, err
	}
	if len(labels) == 0 || len(data) != len(labels)*pixels || slices.Max(labels) >= classes {
		return nil, fmt.Errorf("%s: the %s files do not hold 28x28 images with one label of 0 to 9 each", dir, set)
	}
	images := make([]image, len(labels))
	for i, label := range labels {
		images[i] = image{data[i*pixels:][:pixels], int(label)}
	}
	return images, nil
}

// readIDX returns the bytes of a gzipped IDX array with so many dimensions.
func readIDX(path string, dims int) ([]byte, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; install Debian's package dataset-fashion-mnist, or name the folder with -data", err)
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	var data []byte
	unzipped, err := gzip.NewReader(f)
	if err == nil {
		data, err = io.ReadAll(unzipped)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	header := 4 + 4*dims
	if len(data) < header || int(binary.BigEndian.Uint32(data)) != 0x800+dims {
		return nil, fmt.Errorf("%s is not an IDX file of bytes in %d dimensions", path, dims)
	}
	return data[header:], nil
}
