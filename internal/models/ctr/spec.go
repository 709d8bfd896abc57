package ctr

import (
	"encoding/json"
	"math"

	"github.com/braid-ml/braid/internal/dataset"
	"github.com/braid-ml/braid/internal/protocol"
)

// What a job and its checkpoint hold.
const (
	specBlob     = "ctr/spec"
	weightsTable = "weights"
	factorsTable = "factors"
	specVersion  = 1
)

// spec is all that a trainer or a predictor needs beside the tables.
type spec struct {
	Version  int             `json:"version"`
	Schema   *dataset.Schema `json:"schema"`
	Features features        `json:"features"`
	Dim      int             `json:"dim"`     // of the factors; 0 for logistic regression
	Offset   float64         `json:"offset"`  // the log-odds of a positive, so that rare positives need no long descent
	Size     float64         `json:"size"`    // the mean of Σx² over an example's features
	Pairing  float64         `json:"pairing"` // scales the sum over pairs, whose number grows as Size²
	Rows     int64           `json:"rows"`    // in the surveyed files
}

func newSpec(summary *dataset.Summary, dim int) *spec {
	s := &spec{
		Version: specVersion, Schema: summary.Schema, Features: fitFeatures(summary), Dim: dim, Rows: summary.Rows,
		Offset: math.Log(float64(summary.Positives) / float64(summary.Examples-summary.Positives)),
	}
	encoder := encoder{features: &s.Features}
	for i := range summary.Sample {
		e := encoder.encode(&summary.Sample[i])
		size := 0.0
		if s.Schema.Format == dataset.LIBSVM {
			size = float64(len(e.units()))
		}
		for pairs := e.pairs(); len(pairs) > 1; pairs = pairs[2:] {
			size += float64(wordValue(pairs[1]) * wordValue(pairs[1]))
		}
		s.Size += size / float64(len(summary.Sample))
	}
	for _, c := range s.Schema.Columns {
		if c.Kind == dataset.Numeric || c.Kind == dataset.Category {
			s.Size++ // a category, a bucket or the mark of a missing cell
		}
	}
	s.Size = max(s.Size, 1)
	s.Pairing = 1 / s.Size
	return s
}

func decodeSpec(data []byte) (*spec, error) {
	var s spec
	if err := json.Unmarshal(data, &s); err != nil {
		return nil, invalid("the model's %s is damaged: %w", specBlob, err)
	}
	if s.Version != specVersion {
		return nil, invalid("the model has version %d, and this braid reads version %d; use the braid that trained it", s.Version, specVersion)
	}
	whole := s.Schema != nil && s.Schema.Valid() && s.Dim >= 0 && s.Dim <= maxDim && s.Size >= 1 && s.Features.Scale > 0
	for _, c := range s.Features.Curves {
		whole = whole && c != nil && len(c.Knots) > 0 && len(c.Scores) == len(c.Knots) && len(c.Buckets) == len(c.Knots)
	}
	for _, c := range s.Features.Contrasts {
		whole = whole && c.Deviation > 0
	}
	if !whole {
		return nil, invalid("the model's %s is damaged; train it again", specBlob)
	}
	return &s, nil
}

func invalid(format string, args ...any) error {
	return protocol.Errorf(protocol.ErrInvalid, format, args...)
}
