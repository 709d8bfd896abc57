package session

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/merge"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/routing"
	"github.com/braid-ml/braid/internal/wire"
)

// Declaration is a variable as this trainer wants it.
type Declaration struct {
	*wire.Variable
	Priority int32
	Mean     bool
	// Mode is nil for Async.
	Mode        *wire.Mode
	Compression merge.Compression
	// Snapshot has a dense variable's first values. The binding's, which may be the same, receives the job's. A reader may leave it nil.
	Snapshot *merge.Snapshot
}

// Binding is a variable within one session.
type Binding struct {
	// Placement holds the job's declaration, whose rates and limits stand.
	*wire.Placement
	Session *Session
	Batch   *merge.Batch
	// Either the first two are set, or the last.
	Dense    Dense
	Snapshot *merge.Snapshot
	Table    Table
	// Local is one of those again, if the rule runs on this trainer.
	Local interface{ SetRate(float64) }
	// Pushes is for the caller to count.
	Pushes atomic.Uint64

	group    *routing.Group
	routes   []*routing.Route // the group's
	priority int32
}

// Declare registers variables all at once, loads those that the job lacks, and
// fetches the dense ones. Half a load would hold up other trainers, so only the
// session's end interrupts it.
func (s *Session) Declare(declarations []Declaration) ([]*Binding, error) {
	declared := new(wire.Declare)
	for _, d := range declarations {
		declared.Variables, declared.Modes = append(declared.Variables, d.Variable), append(declared.Modes, cmp.Or(d.Mode, new(wire.Mode)))
	}
	bindings, err := s.register(s.ctx, declared, func(i int, b *Binding) error {
		return b.loadSnapshot(s.ctx, declarations[i].Snapshot)
	})
	if err != nil {
		return nil, err
	}
	batches, err := s.batch(declarations, bindings)
	if err == nil {
		err = s.start(batches)
	}
	if err == nil {
		err = s.flush(s.ctx, batches, merge.Fetch|merge.Exact)
	}
	if err != nil {
		return nil, err
	}
	s.pace(batches)
	return bindings, nil
}

// register declares variables, and calls load for each that this session is the first to declare.
func (s *Session) register(ctx context.Context, declared *wire.Declare, load func(int, *Binding) error) ([]*Binding, error) {
	if s.role != wire.Open_ROLE_READER {
		if err := put(ctx, s, s.declaring, struct{}{}); err != nil {
			return nil, err
		}
		defer func() { <-s.declaring }()
	}
	outcome, _, err := s.ask(ctx, &wire.Control{Command: &wire.Control_Declare{Declare: declared}}, nil)
	if err != nil {
		return nil, err
	}
	if outcome.GetAligns() && outcome.Step < s.Step.Load() {
		s.Step.Store(outcome.Step)
	}
	bindings, err := s.locate(outcome)
	if err != nil || len(outcome.GetLoad()) == 0 {
		return bindings, err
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
func (s *Session) locate(outcome *wire.Outcome) (bindings []*Binding, err error) {
	s.router.Follow(outcome)
	for _, p := range outcome.GetPlacements() {
		group, err := s.router.Routes(p)
		if err != nil {
			return nil, err
		}
		bindings = append(bindings, &Binding{Placement: p, Session: s, group: group, routes: group.Routes})
	}
	return bindings, nil
}

func (b *Binding) pipeline(ctx context.Context, consume func(*link.Call) error) *pipeline {
	return &pipeline{ctx: ctx, session: b.Session, group: b.group, priority: b.priority, consume: consume}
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
