package session

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/merge"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/routing"
	"github.com/braid-ml/braid/internal/wire"
)

// closeWait bounds the courtesy of closing: the coordinator ends a session anyway when its node goes.
const closeWait = 2 * time.Second

// Config is what a session shares with those before and after it.
type Config struct {
	Node        Node
	Coordinator link.Target
	Job         string
	// Lineage is set by Open. A later session opened with it joins only the same job, or a restore of it.
	Lineage uint64
	// These are needed only to bind variables.
	Ledger             *protocol.Ledger
	MaxMerge, MaxBytes int
	CacheBytes         int64
}

// Session is safe for concurrent use.
type Session struct {
	Config
	// Step is this trainer's step, which starts at the job's.
	Step atomic.Uint64
	// Resumed reports whether this run began on what an earlier one left.
	Resumed bool

	id     uint64
	role   wire.Open_Role
	ctx    context.Context
	end    context.CancelCauseFunc
	router *routing.Router
	saved  atomic.Pointer[wire.Outcome] // the newest word of where the last checkpoint is; nil until the session is open
	ended  chan struct{}

	calls      chan struct{} // a token for each read or load that is unanswered
	streams    chan *stream  // those free for a load
	declaring  chan struct{} // a commit covers all that the session is loading
	publishing chan struct{} // a shard holds one blob of ours at a time

	asking  sync.Mutex
	number  uint64
	awaited []uint64
	waits   atomic.Pointer[string]   // what the coordinator last said that they wait for
	late    atomic.Pointer[[]string] // the nodes whose steps were waited for then
	blocked atomic.Int32             // callers that wait for other trainers to call too

	mu       sync.Mutex
	batches  []*merge.Batch // only appended to
	paced    []*merge.Batch // those that act at a step
	stops    []func()
	draining bool
}

func newSession(config Config, role wire.Open_Role) *Session {
	s := &Session{
		Config: config, id: protocol.Unique() | 1, router: routing.New(config.Node), role: role, ended: make(chan struct{}),
		calls: make(chan struct{}, maxCalls), streams: make(chan *stream, loadStreams),
		declaring: make(chan struct{}, 1), publishing: make(chan struct{}, 1),
	}
	for i := range uint32(loadStreams) {
		s.streams <- &stream{id: i, last: map[uint64]uint64{}}
	}
	s.ctx, s.end = context.WithCancelCause(config.Node.Context())
	go func() {
		s.report()
		s.release()
	}()
	return s
}

// Open joins the job. ctx bounds only that.
func Open(ctx context.Context, config Config, role wire.Open_Role, fresh bool) (*Session, error) {
	s := newSession(config, role)
	open := &wire.Open{Job: config.Job, Role: role, Fresh: fresh, Lineage: config.Lineage}
	outcome, _, err := s.ask(ctx, &wire.Control{Command: &wire.Control_Open{Open: open}}, nil)
	if err == nil && outcome.GetIntact() {
		err = ErrIntact
	}
	if err != nil {
		s.Close(ctx, err)
		return nil, err
	}
	s.Step.Store(outcome.GetStep())
	s.Resumed, s.Lineage = outcome.GetResumed(), outcome.GetLineage()
	if outcome.GetDropped() {
		s.Node.Log().Info("dropped what an earlier run left of the job", "job", s.Job)
	}
	s.noteSaved(outcome)
	s.send(plain(wire.Plain_PLAIN_WATCH), nil, func(call *link.Call) { s.cancel(call.Err()) })
	go s.follow(outcome.Version)
	return s, nil
}

// follow keeps the routes current until the session ends.
func (s *Session) follow(version uint64) {
	for {
		outcome, _, err := s.ask(s.ctx, &wire.Control{Command: &wire.Control_Follow{Follow: version}}, nil)
		if err != nil {
			s.cancel(err)
			return
		}
		version = outcome.Version
		s.noteSaved(outcome)
		s.router.Follow(outcome)
	}
}

// noteSaved keeps the newer word, since answers to different requests come in any order.
func (s *Session) noteSaved(outcome *wire.Outcome) {
	for known := s.saved.Load(); known == nil || known.Version < outcome.GetVersion(); known = s.saved.Load() {
		s.saved.CompareAndSwap(known, &wire.Outcome{Version: outcome.GetVersion(), Saved: outcome.GetSaved()})
	}
}

// cancel ends the session, unless it has ended. A loss names the way out.
func (s *Session) cancel(cause error) {
	if saved := s.saved.Load(); saved != nil && errors.Is(cause, protocol.ErrShardLost) {
		cause = protocol.Lost(cause, saved.Saved)
	}
	s.end(cause)
}

// Drop frees a job that has no trainers, or with force any job. The outcome describes what was there, even beside a refusal.
func Drop(ctx context.Context, config Config, force bool) (*wire.Outcome, error) {
	s := newSession(config, wire.Open_ROLE_READER)
	defer s.Close(ctx, protocol.ErrStopped)
	outcome, _, err := s.ask(ctx, &wire.Control{Command: &wire.Control_Drop{Drop: config.Job}, Force: force}, nil)
	return outcome, err
}

// Status describes the cluster.
func Status(ctx context.Context, config Config) (*wire.Status, error) {
	return askStatus(ctx, config, false)
}

// Survey is Status with the details of each job.
func Survey(ctx context.Context, config Config) (*wire.Status, error) {
	return askStatus(ctx, config, true)
}

func askStatus(ctx context.Context, config Config, detail bool) (*wire.Status, error) {
	s := newSession(config, wire.Open_ROLE_READER)
	defer s.cancel(protocol.ErrStopped)
	request := plain(wire.Plain_PLAIN_STATUS)
	request.Detail = detail
	outcome, _, err := s.ask(ctx, request, nil)
	return outcome.GetStatus(), err
}

// Context ends with the session, and has the cause.
func (s *Session) Context() context.Context { return s.ctx }

// Ended is closed once the session has ended and its lost pushes are in the ledger.
func (s *Session) Ended() <-chan struct{} { return s.ended }

// Close leaves the job, waiting briefly, and within ctx, for the coordinator to hear.
// Pushes that are not settled count as lost, by this cause.
func (s *Session) Close(ctx context.Context, cause error) {
	s.cancel(cause)
	<-s.ended
	ctx, cancel := context.WithTimeout(ctx, closeWait)
	defer cancel()
	s.send(plain(wire.Plain_PLAIN_CLOSE), nil, func(*link.Call) { cancel() })
	select {
	case <-ctx.Done():
	case <-s.Node.Context().Done():
	}
}

func (s *Session) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, b := range s.batches {
		b.Fail(context.Cause(s.ctx))
		s.stops[i]()
	}
	s.router.Close(context.Cause(s.ctx))
	close(s.ended)
}

// check ends the session if err shows that it cannot go on, and returns err.
func (s *Session) check(err error) error {
	if err == nil {
		return nil
	}
	fatal := []error{protocol.ErrFenced, protocol.ErrDropped, protocol.ErrShardLost, protocol.ErrUnreachable, protocol.ErrInternal}
	if slices.ContainsFunc(fatal, func(kind error) bool { return errors.Is(err, kind) }) {
		if s.cancel(err); errors.Is(err, protocol.ErrShardLost) {
			return context.Cause(s.ctx)
		}
	}
	return err
}

// put sends v on c, and take receives from c, unless ctx or the session ends first.
func put[T any](ctx context.Context, s *Session, c chan<- T, v T) error {
	select {
	case c <- v:
		return nil
	case <-ctx.Done():
		return cmp.Or(context.Cause(s.ctx), ctx.Err()) // ctx may be the session's own
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	}
}

func take[T any](ctx context.Context, s *Session, c <-chan T) (v T, err error) {
	select {
	case v = <-c:
		return v, nil
	case <-ctx.Done():
		return v, cmp.Or(context.Cause(s.ctx), ctx.Err())
	case <-s.ctx.Done():
		return v, context.Cause(s.ctx)
	}
}
