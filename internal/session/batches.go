package session

import (
	"context"

	"github.com/braid-ml/braid/internal/merge"
	"github.com/braid-ml/braid/internal/protocol"
)

// Dense is a dense variable's side of its batch. No value of a gradient is larger than bound.
type Dense interface {
	Pull(values []float32)
	Push(ctx context.Context, grad []float32, bound float32) error
	PushPull(ctx context.Context, grad []float32, bound float32, values []float32) (accepted bool, err error)
}

// Table is a table's side of its batch.
type Table interface {
	Push(ctx context.Context, ids []uint64, grads []float32, bound float32) error
}

// batch gives each binding its batch. Fused variables share one if they travel alike.
func (s *Session) batch(declarations []Declaration, bindings []*Binding) (batches []*merge.Batch, err error) {
	type key struct {
		partition uint64
		priority  int32
		mode      string
		merge.Compression
	}
	shared := map[key]any{}
	for i, b := range bindings {
		d := declarations[i]
		if protocol.Waits(d.Mode) {
			if d.Mode = b.Mode; d.Mode == nil { // the job's settings stand
				return nil, protocol.Errorf(protocol.ErrInvalid, "the coordinator does not know the mode of %q; upgrade the shards", d.Name)
			}
		}
		b.priority = d.Priority
		config := merge.Config{
			Group: b.group, Priority: d.Priority, Session: s.id, Mode: d.Mode, Compression: d.Compression,
			MaxMerge: s.MaxMerge, MaxBytes: s.MaxBytes, Ledger: s.Ledger, Step: &s.Step,
		}
		k := key{b.First, d.Priority, d.Mode.String(), d.Compression}
		_, joins := shared[k]
		if b.Variable.Table != nil {
			err = b.bindTable(config, d)
		} else {
			shared[k], err = b.bindDense(config, d, shared[k])
		}
		if err != nil {
			return nil, err
		}
		if !joins {
			batches = append(batches, b.Batch)
		}
	}
	for _, batch := range shared {
		if dense, ok := batch.(*merge.DenseBatch); ok {
			dense.Seal()
		}
	}
	for _, b := range bindings {
		if dense, ok := b.Dense.(*merge.Dense); ok {
			b.Snapshot = dense.Snapshot()
		}
	}
	return batches, nil
}

func (b *Binding) bindTable(config merge.Config, d Declaration) error {
	if !protocol.Local(d.Mode) {
		t := merge.NewTable(config, b.Variable, d.Mean)
		b.Batch, b.Table = &t.Batch, t
		return nil
	}
	t, err := merge.NewLocalTable(config, b.Variable, b.Session.CacheBytes, b.fetchCoded)
	if err == nil {
		b.Batch, b.Table, b.Local = &t.Batch, t, t
	}
	return err
}

// bindDense adds the variable to a batch that it returned earlier or, if that is nil, to a new one.
func (b *Binding) bindDense(config merge.Config, d Declaration, shared any) (any, error) {
	if b.Snapshot = d.Snapshot; b.Snapshot == nil {
		b.Snapshot = merge.EmptySnapshot(protocol.Values(b.Variable.Shape))
	}
	if !protocol.Local(d.Mode) {
		batch, ok := shared.(*merge.DenseBatch)
		if !ok {
			batch = merge.NewDenseBatch(config)
		}
		b.Batch, b.Dense = &batch.Batch, batch.Add(b.Placement, b.Snapshot, d.Mean)
		return batch, nil
	}
	batch, ok := shared.(*merge.LocalBatch)
	if !ok {
		batch = merge.NewLocalBatch(config)
	}
	v, err := batch.Add(b.Placement, b.Snapshot)
	b.Batch, b.Dense, b.Local = &batch.Batch, v, v
	return batch, err
}

// start gives each batch a stream and a sender.
func (s *Session) start(batches []*merge.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining {
		return protocol.ErrStopped
	}
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	for _, b := range batches {
		b.Stream = uint32(loadStreams + len(s.batches))
		s.batches, s.stops = append(s.batches, b), append(s.stops, s.Node.StartSender(b, s.cancel))
	}
	return nil
}

// pace makes batches take part in steps, once they have the job's values.
func (s *Session) pace(batches []*merge.Batch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range batches {
		if b.Mode != nil {
			s.paced = append(s.paced, b)
		}
	}
}

func (s *Session) allBatches() (all, paced []*merge.Batch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.batches, s.paced
}

// Staleness sums up that of all batches.
func (s *Session) Staleness() (sum merge.Staleness) {
	all, _ := s.allBatches()
	for _, b := range all {
		sum.Merge(b.Staleness())
	}
	return sum
}
