package word2vec

import (
	"encoding/json"
	"slices"

	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/protocol"
)

// VectorsFile is the name of the vectors in a model's folder.
const VectorsFile = vectorsFile

// Words returns the size of a saved model's vocabulary, or 0 for another checkpoint.
func Words(saved *checkpoint.Reader) (int, error) {
	if !slices.Contains(saved.Blobs(), vocabularyBlob) {
		return 0, nil
	}
	data, err := saved.Blob(vocabularyBlob)
	if err != nil {
		return 0, err
	}
	var v vocabulary
	if err := json.Unmarshal(data, &v); err != nil {
		return 0, protocol.Errorf(protocol.ErrInvalid, "the model's %s is damaged: %w", vocabularyBlob, err)
	}
	return len(v.Words), nil
}
