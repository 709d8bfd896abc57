package partition

import (
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// Spec is one partition's share of a job's map.
type Spec struct {
	// Placements has one variable, or several fused ones in the order of their pieces.
	Placements []*wire.Placement
	// Index says which of its variable's partitions this is.
	Index    int
	Sessions []uint64
}

// Specs returns the partitions that a map gives to a shard, by number.
func Specs(m *wire.JobMap, shard string) map[uint64]*Spec {
	specs := map[uint64]*Spec{}
	for _, p := range m.Placements {
		for i, owner := range p.Owners {
			if int(owner) >= len(m.Shards) || m.Shards[owner].Name != shard {
				continue
			}
			id := p.First + uint64(i)
			if specs[id] == nil {
				specs[id] = &Spec{Index: i, Sessions: m.Sessions}
			}
			specs[id].Placements = append(specs[id].Placements, p)
		}
	}
	return specs
}

// content is the part of a partition that differs between dense variables and tables.
// A method that returns an error has changed nothing.
type content interface {
	setRates(*Spec)
	push(*link.Call) error
	load(*link.Call) error
	pull(*link.Call) error
	scan(*link.Call) error
	close()
}

// Partition must be closed.
type Partition struct {
	content
	streams protocol.Streams
	dense   bool
}

// New makes a partition with no rows, or with values of zero.
func New(spec *Spec) (*Partition, error) {
	p := &Partition{dense: spec.Placements[0].Variable.GetTable() == nil}
	var err error
	if p.dense {
		p.content, err = newDense(spec)
	} else {
		p.content, err = newTable(spec)
	}
	if err != nil {
		return nil, err
	}
	p.Configure(spec)
	return p, nil
}

// Configure takes the rates and sessions of a newer map.
func (p *Partition) Configure(spec *Spec) {
	p.streams.Allow(spec.Sessions)
	p.setRates(spec)
}

// Handle fills in a call's answer, or returns why it fails.
func (p *Partition) Handle(call *link.Call) error {
	r := &call.Request
	switch r.Op {
	case wire.Op_OP_PUSH:
		err := p.streams.Once(r.Session, r.Stream, r.Sequence, func() error { return p.push(call) })
		if err == nil && p.dense {
			return p.pull(call)
		}
		return err
	case wire.Op_OP_LOAD:
		return p.streams.Once(r.Session, r.Stream, r.Sequence, func() error { return p.load(call) })
	case wire.Op_OP_PULL, wire.Op_OP_LOOKUP:
		return p.pull(call)
	case wire.Op_OP_SCAN:
		return p.scan(call)
	}
	return protocol.Errorf(protocol.ErrInvalid, "a partition cannot answer %v; upgrade the shards", r.Op)
}

// Close frees the partition's memory.
func (p *Partition) Close() { p.close() }

func malformed(call *link.Call) error {
	return protocol.Errorf(protocol.ErrRefused, "malformed %v of %d bytes from %s", call.Request.Op, len(call.Body.Bytes()), call.From)
}

func notFinite(variable string, call *link.Call) error {
	return protocol.Errorf(protocol.ErrRefused, "the gradient of %q from %s sums to NaN or Inf; lower the rate or clip it", variable, call.From)
}
