package export

import (
	"cmp"
	"io"

	"github.com/nlpodyssey/safetensors"
)

var safetensorsFormat = format{
	write: writeSafetensors,
	keys:  func(name string) []string { return []string{name} },
	spell: func(name string) string {
		if name == "__metadata__" { // the format keeps this key for itself
			return "metadata"
		}
		return name
	},
}

var dtypes = map[Type]safetensors.DType{Float32: safetensors.F32, Uint64: safetensors.U64}

func writeSafetensors(w io.Writer, tensors []Tensor, about map[string]string) error {
	var loadErr error
	views := make(map[string]lazyView, len(tensors))
	for _, t := range tensors {
		views[t.Name] = lazyView{t, &loadErr}
	}
	err := safetensors.SerializeToWriter(views, about, w)
	return cmp.Or(loadErr, err)
}

// lazyView loads a tensor when its turn comes. The library's Data cannot fail, so the first
// failure goes to err.
type lazyView struct {
	tensor Tensor
	err    *error
}

func (v lazyView) DType() safetensors.DType { return dtypes[v.tensor.Type] }

func (v lazyView) DataLen() uint64 { return uint64(v.tensor.elements()) * v.DType().Size() }

func (v lazyView) Shape() (shape []uint64) {
	for _, size := range v.tensor.Shape {
		shape = append(shape, uint64(size))
	}
	return shape
}

func (v lazyView) Data() (data []byte) {
	if *v.err == nil {
		data, *v.err = v.tensor.load()
	}
	return data
}
