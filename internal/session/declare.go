package session

import (
	"context"
	"fmt"
	"slices"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/merge"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// Declaration is a variable as this trainer wants it.
type Declaration struct {
	*wire.Variable
	Priority int32
	Mean     bool
	// Snapshot has a dense variable's first values, and receives the job's. A reader may leave it nil.
	Snapshot *merge.Snapshot
}

// Binding is a variable within one session.
type Binding struct {
	// Placement holds the job's declaration, whose rates and limits stand.
	*wire.Placement
	Session *Session
	Batch   *merge.Batch
	// Either the first two are set, or the last.
	Dense    *merge.Dense
	Snapshot *merge.Snapshot
	Table    *merge.Table

	routes   []merge.Route
	shards   []link.Target // of the routes, each once
	priority int32
}

// Declare registers variables all at once, loads those that the job lacks, and
// fetches the dense ones. Half a load would hold up other trainers, so only the
// session's end interrupts it.
func (s *Session) Declare(declarations []Declaration) ([]*Binding, error) {
	variables := make([]*wire.Variable, len(declarations))
	for i, d := range declarations {
		variables[i] = d.Variable
	}
	bindings, err := s.register(s.ctx, variables, func(i int, b *Binding) error {
		return b.loadSnapshot(s.ctx, declarations[i].Snapshot)
	})
	if err != nil {
		return nil, err
	}
	batches := s.batch(declarations, bindings)
	if err := s.start(batches); err != nil {
		return nil, err
	}
	return bindings, flush(s.ctx, batches, true)
}

// register declares variables, and calls load for each that this session is the first to declare.
func (s *Session) register(ctx context.Context, variables []*wire.Variable, load func(int, *Binding) error) ([]*Binding, error) {
	if s.role != wire.Open_ROLE_READER {
		if err := put(ctx, s, s.declaring, struct{}{}); err != nil {
			return nil, err
		}
		defer func() { <-s.declaring }()
	}
	outcome, _, err := s.ask(ctx, &wire.Control{Command: &wire.Control_Declare{Declare: &wire.Declare{Variables: variables}}}, nil)
	if err != nil {
		return nil, err
	}
	bindings := s.locate(outcome)
	if len(outcome.GetLoad()) == 0 {
		return bindings, nil
	}
	missing := outcome.Load // in the order of declaring
	for i, b := range bindings {
		if len(missing) == 0 || missing[0] != b.Variable.Name {
			continue
		}
		missing = missing[1:]
		if err := load(i, b); err != nil {
			return nil, fmt.Errorf("load %q: %w", b.Variable.Name, err)
		}
	}
	return bindings, s.command(ctx, plain(wire.Plain_PLAIN_COMMIT))
}

// locate makes bindings that can read and load, but not yet push.
func (s *Session) locate(outcome *wire.Outcome) []*Binding {
	shards := make([]link.Target, len(outcome.GetShards()))
	for i, shard := range outcome.GetShards() {
		shards[i] = s.Node.Shard(shard)
	}
	var bindings []*Binding
	for _, p := range outcome.GetPlacements() {
		b := &Binding{Placement: p, Session: s}
		for i, owner := range p.Owners {
			b.routes = append(b.routes, merge.Route{Shard: shards[owner], Partition: p.First + uint64(i)})
			if !slices.Contains(p.Owners[:i], owner) {
				b.shards = append(b.shards, shards[owner])
			}
		}
		bindings = append(bindings, b)
	}
	return bindings
}

func (b *Binding) pipeline(ctx context.Context, consume func(*link.Call) error) *pipeline {
	return &pipeline{ctx: ctx, session: b.Session, shards: b.shards, priority: b.priority, consume: consume}
}

func (b *Binding) loadSnapshot(ctx context.Context, snapshot *merge.Snapshot) error {
	if b.Variable.Table != nil {
		return nil
	}
	p := b.pipeline(ctx, nil)
	for i, route := range b.routes {
		from, to := protocol.Span(snapshot.Len(), i)
		err := p.send(route, func(call *link.Call) {
			call.Request.Op, call.Request.Pieces = wire.Op_OP_LOAD, append(call.Request.Pieces, b.Piece)
			call.Body = link.NewBuffer(4 * (to - from))
			snapshot.Read(from, kernel.View[float32](call.Body.B))
		})
		if err != nil {
			return err
		}
	}
	return p.finish()
}

// batch gives each binding its merge buffer. Fused variables of one priority share a batch.
func (s *Session) batch(declarations []Declaration, bindings []*Binding) []*merge.Batch {
	type key struct {
		partition uint64
		priority  int32
	}
	dense := map[key]*merge.DenseBatch{}
	var batches []*merge.Batch
	for i, b := range bindings {
		d := declarations[i]
		b.priority = d.Priority
		config := merge.Config{
			Routes: b.routes, Shards: b.shards, Priority: d.Priority, Session: s.id,
			MaxMerge: s.MaxMerge, MaxBytes: s.MaxBytes, Ledger: s.Ledger, Step: &s.Step,
		}
		if b.Variable.Table != nil {
			b.Table = merge.NewTable(config, b.Variable, d.Mean)
			b.Batch = &b.Table.Batch
			batches = append(batches, b.Batch)
			continue
		}
		k := key{b.First, d.Priority}
		if dense[k] == nil {
			dense[k] = merge.NewDenseBatch(config)
			batches = append(batches, &dense[k].Batch)
		}
		if b.Snapshot = d.Snapshot; b.Snapshot == nil {
			b.Snapshot = merge.EmptySnapshot(protocol.Values(b.Variable.Shape))
		}
		b.Batch, b.Dense = &dense[k].Batch, dense[k].Add(b.Placement, b.Snapshot, d.Mean)
	}
	return batches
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
