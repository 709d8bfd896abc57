package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/sys/unix"
)

const pixels, classes = 28 * 28, 10

// image is its pixels, and then its label.
type image []byte

// unpackImages writes each set as one plain file in b.temp, which all workers then map.
func (b *bench) unpackImages() error {
	for _, set := range []string{"train", "t10k"} {
		data, dataErr := readIDX(filepath.Join(b.images, set+"-images-idx3-ubyte.gz"), 3)
		labels, err := readIDX(filepath.Join(b.images, set+"-labels-idx1-ubyte.gz"), 1)
		if err = cmp.Or(dataErr, err); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w: %w; install Debian's dataset-fashion-mnist, or name its folder with -images", errSkip, err)
		} else if err != nil {
			return err
		}
		if len(labels) == 0 || len(data) != len(labels)*pixels || slices.Max(labels) >= classes {
			return fmt.Errorf("%s: the %s files do not hold 28x28 images with one label of 0 to 9 each", b.images, set)
		}
		packed := make([]byte, 0, len(data)+len(labels))
		for i, label := range labels {
			packed = append(append(packed, data[i*pixels:][:pixels]...), label)
		}
		if err := os.WriteFile(filepath.Join(b.temp, set), packed, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// readIDX returns the bytes of a gzipped IDX array with so many dimensions.
func readIDX(path string, dims int) (data []byte, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	unzipped, err := gzip.NewReader(f)
	if err == nil {
		data, err = io.ReadAll(unzipped)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data[min(4+4*dims, len(data)):], nil
}

// mapImages returns a set that unpackImages wrote. It stays mapped.
func mapImages(dir, set string) (images []image, err error) {
	f, err := os.Open(filepath.Join(dir, set))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	data, err := unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	return slices.Collect(slices.Chunk(image(data), pixels+1)), err
}
