package partition

import (
	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/quota"
	"github.com/braid-ml/braid/internal/rowstore"
	"github.com/braid-ml/braid/internal/wire"
)

// rowSums is the rows of an open round, summed by id.
type rowSums struct {
	Block             // Meta counts each id's pushes
	trainers []uint32 // that brought each id
	at       map[uint64]int
	paid     int64
}

// add adds a block's rows but, with amends, returns a copy of those that have a count of 0.
func (s *rowSums) add(b Block, dim int, amends bool) (rest Block) {
	if s.at == nil {
		s.at = map[uint64]int{}
	}
	for i, id := range b.IDs {
		row, count := b.Values[i*dim:][:dim], uint32(1)
		if len(b.Meta) > 0 {
			count = b.Meta[i]
		}
		if amends && count == 0 {
			rest.IDs, rest.Values, rest.Meta = append(rest.IDs, id), append(rest.Values, row...), append(rest.Meta, 0)
			continue
		}
		if at, ok := s.at[id]; ok {
			kernel.Add(s.Values[at*dim:][:dim], row)
			s.Meta[at] += count
			s.trainers[at]++
			continue
		}
		s.at[id] = len(s.IDs)
		s.IDs, s.Values, s.Meta, s.trainers = append(s.IDs, id), append(s.Values, row...), append(s.Meta, count), append(s.trainers, 1)
	}
	return rest
}

func (s *rowSums) reset() {
	clear(s.at)
	s.Block, s.trainers = Block{IDs: s.IDs[:0], Values: s.Values[:0], Meta: s.Meta[:0]}, s.trainers[:0]
}

// reserve makes room for ids, which may join the open round, and for that round's rows, while a payload can still be refused.
func (t *table) reserve(ids []uint64, joins bool) error {
	if !joins {
		return nil // the store sees to it
	}
	if err := t.paySums(len(t.sums.IDs) + len(ids)); err != nil {
		return err
	}
	if t.round.velocityLen(1) > 0 {
		if err := t.makeVelocity(); err != nil {
			return err
		}
		if err := t.velocity.Reserve(ids, t.sums.IDs); err != nil {
			return err
		}
	}
	return t.store.Reserve(ids, t.sums.IDs)
}

// insist lets rows that have been accepted pass the quota, until its result is called. Others may have used their room.
func (t *table) insist() (restore func()) {
	reach := t.account.Reach
	t.account.Reach = quota.Beyond
	return func() { t.account.Reach = reach }
}

func (t *table) makeVelocity() error {
	if t.velocity != nil {
		return nil
	}
	limits := t.placement.Variable.Table
	store, err := rowstore.New(&wire.Variable{
		Rule:  &wire.Rule{Kind: wire.Rule_KIND_SGD},
		Table: &wire.Table{Dim: uint32(t.round.velocityLen(t.row.Values)), MaxBytes: limits.MaxBytes, MaxAge: limits.MaxAge},
	}, int(t.placement.Partitions))
	if err != nil {
		return err
	}
	if err = store.Charge(&t.account); err == nil {
		t.velocity = store
	}
	return err
}

func (t *table) dropVelocity() {
	if t.velocity != nil {
		t.velocity.Close()
		t.velocity = nil
	}
}

func (t *table) closeRound(r *round) error {
	s := &t.sums
	if len(s.IDs) == 0 {
		return nil
	}
	defer s.reset()
	defer t.insist()()
	t.record(0)
	if r.outer != nil {
		return t.changed(s.IDs, t.stepOuter(r))
	}
	kernel.Scale(s.Values, 1/float32(len(r.sessions)), s.Values)
	return t.changed(s.IDs, t.store.Push(s.IDs, s.Meta, s.Values, r.step))
}

// stepOuter is DiLoCo's step. A row's mean is over the trainers that moved it, since a mean over all would starve rare rows.
func (t *table) stepOuter(r *round) error {
	s, dim := &t.sums, t.row.Values
	state := r.outer.StateLen(dim)
	velocities := make([]float32, len(s.IDs)*state)
	if state > 0 {
		if err := t.makeVelocity(); err != nil { // an image leaves an empty one out
			return err
		}
		t.velocity.Pull(s.IDs, velocities)
	}
	r.outer.SetStep(r.step)
	err := t.store.Change(s.IDs, s.Meta, r.step, func(i int, values, _ []float32, _ bool) {
		grad := s.Values[i*dim:][:dim]
		kernel.Scale(grad, -1/float32(s.trainers[i]), grad)
		r.outer.Apply(values, velocities[i*state:][:state], grad)
	})
	if err != nil || state == 0 {
		return err
	}
	return t.velocity.Change(s.IDs, nil, r.step, func(i int, values, _ []float32, _ bool) { copy(values, velocities[i*state:]) })
}
