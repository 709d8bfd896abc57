package ctr

import (
	"slices"

	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/dataset"
)

// Describe returns a saved click model's --model and how it reads data. For another checkpoint, model is "".
func Describe(saved *checkpoint.Reader) (model string, _ *dataset.Schema, _ error) {
	if !slices.Contains(saved.Blobs(), specBlob) {
		return "", nil, nil
	}
	data, err := saved.Blob(specBlob)
	if err != nil {
		return "", nil, err
	}
	s, err := decodeSpec(data)
	if err != nil {
		return "", nil, err
	}
	if s.Dim > 0 {
		return "fm", s.Schema, nil
	}
	return "lr", s.Schema, nil
}
