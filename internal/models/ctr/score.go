package ctr

import (
	"context"

	"github.com/braid-ml/braid/internal/dataset"
)

// lookup reads rows from a live table or a saved one. An id that training never saw reads as zeros.
type lookup interface {
	Lookup(ctx context.Context, ids []uint64, rows []float32, found []bool) error
}

// scorer computes logits, for the test set and for "braid predict" alike.
type scorer struct {
	machine
	weightRows, factorRows lookup
	pile                   pile
	batch                  batch
	found                  []bool
}

func (s *scorer) score(ctx context.Context, source dataset.Source, pass dataset.Pass, visit func(logit float64, positive bool) error) error {
	encoder := encoder{features: &s.Features}
	_, err := s.Schema.Read(ctx, source, pass, func(e *dataset.Example) error {
		if s.pile.add(encoder.encode(e)); len(s.pile.words) < s.batchWords() {
			return nil
		}
		return s.drain(ctx, visit)
	})
	if err != nil {
		return err
	}
	return s.drain(ctx, visit)
}

func (s *scorer) drain(ctx context.Context, visit func(logit float64, positive bool) error) error {
	b := &s.batch
	b.fill(s.pile.examples())
	s.pile.reset()
	s.resize(len(b.ids))
	s.found = resize(s.found, len(b.ids))
	if err := s.weightRows.Lookup(ctx, b.ids, s.weights, s.found); err != nil {
		return err
	}
	if s.Dim > 0 {
		if err := s.factorRows.Lookup(ctx, b.ids, s.factors, s.found); err != nil {
			return err
		}
	}
	for i, label := range b.labels {
		if err := visit(s.logit(b.example(i)), label == 1); err != nil {
			return err
		}
	}
	return nil
}
