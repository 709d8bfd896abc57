package checkpoint

import (
	"fmt"
	"io"
	"path/filepath"

	"github.com/nlpodyssey/safetensors"
	"github.com/zeebo/xxh3"
)

const (
	// A data file holds at most so many bytes of tensors, and so many tensors. Saving and
	// verifying keep one file in memory.
	fileBytes   = 32 << 20
	fileTensors = 4096
	// maxFileBytes leaves room for the header. It is part of the format.
	maxFileBytes = fileBytes + 1<<20
)

// packer gathers tensors and writes them out as data files.
type packer struct {
	dir, prefix string
	data        []byte
	pending     []pendingTensor
	files       []fileEntry // the last may be half written, after an error
}

type pendingTensor struct {
	name       string
	dtype      safetensors.DType
	shape      []uint64
	start, end int // in packer.data
}

// add copies a tensor into the current file: a matrix of so many rows, or a vector if rows is 0.
// An empty tensor is left out.
func (p *packer) add(name string, dtype safetensors.DType, rows int, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	if len(p.data)+len(data) > fileBytes || len(p.pending) == fileTensors {
		if err := p.flush(); err != nil {
			return err
		}
	}
	if len(p.data)+len(data) > max(cap(p.data), 1<<20) {
		// Past a small job's needs, grow once instead of leaving a trail of garbage.
		p.data = append(make([]byte, 0, fileBytes), p.data...)
	}
	shape := []uint64{uint64(len(data)) / dtype.Size()}
	if rows > 0 {
		shape = []uint64{uint64(rows), shape[0] / uint64(rows)}
	}
	p.pending = append(p.pending, pendingTensor{name, dtype, shape, len(p.data), len(p.data) + len(data)})
	p.data = append(p.data, data...)
	return nil
}

// flush writes the current file, if it holds anything.
func (p *packer) flush() error {
	if len(p.pending) == 0 {
		return nil
	}
	views := make(map[string]safetensors.TensorView, len(p.pending))
	for _, t := range p.pending {
		view, err := safetensors.NewTensorView(t.dtype, t.shape, p.data[t.start:t.end])
		if err != nil {
			return err
		}
		views[t.name] = view
	}
	name := fmt.Sprintf("%s%05d.safetensors", p.prefix, len(p.files))
	hash := xxh3.New()
	size, err := writeNew(filepath.Join(p.dir, name), func(w io.Writer) error {
		return safetensors.SerializeToWriter(views, nil, io.MultiWriter(w, hash))
	})
	p.files = append(p.files, fileEntry{name, size, formatChecksum(hash.Sum64())})
	p.data, p.pending = p.data[:0], p.pending[:0]
	return err
}
