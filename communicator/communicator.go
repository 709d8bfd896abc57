package communicator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/session"
	"github.com/braid-ml/braid/internal/status"
	"github.com/braid-ml/braid/internal/wire"
)

// Communicator is one trainer's connection to a job.
type Communicator struct {
	config  Config
	ledger  protocol.Ledger
	traffic link.Traffic
	steps   atomic.Uint64 // its own, over all terms

	reporter *status.Reporter
	unwatch  func() // ends the monitoring; set by Start

	// life ends, with the cause, when Stop is called or the communicator fails.
	life context.Context
	end  context.CancelCauseFunc
	term atomic.Pointer[term] // nil until Start succeeds

	transitions chan transition
	data        sync.Map // of *Data, by declaration

	gathered atomic.Bool // whether MinTrainers has been met
	stepping atomic.Bool // whether a Step is under way, if rounds forbid a second
	saver    sync.WaitGroup
	done     chan struct{}
	outcome  error // what Stop returns, once done is closed

	mu        sync.Mutex
	active    bool            // whether Start or keep will close done
	stopping  context.Context // bounds the last flush
	node      session.Node
	variables []*variable
	names     map[string]bool
	paced     atomic.Pointer[paced]
}

// New checks the settings. It touches no network.
func New(config Config) (*Communicator, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, err
	}
	c := &Communicator{config: config, done: make(chan struct{}), transitions: make(chan transition), names: map[string]bool{}}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.reporter = newReporter(c)
	return c, nil
}

// Start joins the cluster and the job, and registers the variables declared so
// far, all at once. The first trainer to declare a variable sets its values, and
// later ones get the current values. ctx bounds only the start. After an error,
// Start may be called again.
func (c *Communicator) Start(ctx context.Context) error {
	defer timed().end(calls, "start")
	c.mu.Lock()
	active, err := c.active, context.Cause(c.life)
	c.active = active || err == nil
	c.mu.Unlock()
	if err != nil {
		return fmt.Errorf("start: %w", err)
	}
	if active {
		return invalid("start: the communicator has been started already")
	}
	ctx, cancel := c.whileAlive(ctx)
	defer cancel()
	t, err := c.start(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.node = t.Node
		c.term.Store(t)
		c.saver.Go(c.autosave)
		go c.keep(t)
		return nil
	}
	if c.active = false; c.life.Err() != nil {
		err = context.Cause(c.life)
		close(c.done)
	}
	return fmt.Errorf("start job %q: %w", c.config.Job, err)
}

func (c *Communicator) start(ctx context.Context) (_ *term, err error) {
	if len(c.config.Seeds) == 0 {
		c.config.Logger.Info("no seeds: training on an embedded shard", "job", c.config.Job)
	}
	if err := c.offerAttached(); err != nil {
		return nil, err
	}
	if c.unwatch, err = c.monitor(ctx); err != nil {
		return nil, err
	}
	config, err := c.connect(ctx)
	if err != nil {
		c.unwatch()
		return nil, err
	}
	defer func() {
		if err != nil {
			config.Node.Stop()
			c.unwatch()
		}
	}()
	// A restore or a drop this early loses nothing.
	for fresh := c.config.Fresh; ; fresh = false {
		t, err := c.open(ctx, config, fresh)
		if err == nil {
			if err = c.registerAll(ctx, t); err == nil {
				err = c.bindPaced(ctx, t)
			}
			if err == nil {
				if t.Resumed && !c.config.ReadOnly {
					c.config.Logger.Info("joined a job that is resuming from the values of an earlier run or a restore", "job", c.config.Job, "step", t.Step.Load())
				}
				return t, nil
			}
			t.Close(ctx, err)
		}
		if !errors.Is(err, ErrFenced) && !errors.Is(err, ErrDropped) {
			return nil, err
		}
	}
}

// connect starts a node and finds the coordinator.
func (c *Communicator) connect(ctx context.Context) (session.Config, error) {
	settings := c.config.node(&c.traffic)
	settings.Reporter = c.reporter
	node, err := actors.NewNode(ctx, settings)
	if err != nil {
		return session.Config{}, err
	}
	coordinator, err := node.Coordinator(ctx)
	if err != nil {
		node.Stop()
	}
	return session.Config{
		Node: node, Coordinator: coordinator, Job: c.config.Job,
		Ledger: &c.ledger, MaxMerge: c.config.MaxMerge, MaxBytes: int(c.config.MaxBytes), CacheBytes: c.config.CacheBytes,
	}, err
}

func (c *Communicator) open(ctx context.Context, config session.Config, fresh bool) (*term, error) {
	role := wire.Open_ROLE_TRAINER
	if c.config.ReadOnly {
		role = wire.Open_ROLE_READER
	}
	s, err := session.Open(ctx, config, role, fresh)
	if err != nil {
		return nil, err
	}
	return &term{Session: s, leases: session.NewLeases(s), stepsBefore: c.steps.Load(), suspended: make(chan struct{}), over: make(chan struct{})}, nil
}

func (c *Communicator) whileAlive(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.life, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// keep leads from term to term, through fences and suspensions, and releases everything at the end.
func (c *Communicator) keep(t *term) {
	for c.life.Err() == nil {
		ended := t.Ended()
		if t.isSuspended() {
			ended = nil
		}
		select {
		case <-c.life.Done():
		case <-ended:
			t = c.rejoin(t)
		case r := <-c.transitions:
			t = c.transit(t, r)
		}
	}
	ctx, cause := c.lastContext(t), context.Cause(c.life)
	var failure error
	if !errors.Is(cause, ErrStopped) {
		failure = cause
	} else if !t.isSuspended() {
		cause, failure = c.drain(ctx, t, cause)
	}
	c.saver.Wait()
	if !t.isSuspended() {
		t.Close(ctx, cause)
	}
	t.Node.Stop()
	c.unwatch()
	c.outcome = c.news(failure)
	close(t.over)
	close(c.done)
}

// lastContext bounds what is left to do once life has ended.
func (c *Communicator) lastContext(t *term) context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cmp.Or(c.stopping, t.Context())
}

// drain is a term's last flush. It returns the cause to close the session with, and a failure that the ledger does not show.
func (c *Communicator) drain(ctx context.Context, t *term, why error) (cause, failure error) {
	err := t.leases.Drain(ctx)
	if err == nil || errors.Is(err, ErrRefused) {
		return why, err
	}
	cause = fmt.Errorf("%w before the shards had answered: %w", why, err)
	if slices.ContainsFunc(c.declared(), func(v *variable) bool { return !v.codecs.Push.Exact() }) {
		failure = protocol.Errorf(ErrUnconfirmed, "what compression had held back is unconfirmed: %w", cause)
	}
	return cause, failure
}

// news returns the ledger's, and a failure unless that is part of them.
func (c *Communicator) news(failure error) error {
	news := c.ledger.News()
	if errors.Is(news, failure) {
		return news
	}
	return errors.Join(failure, news)
}

func (c *Communicator) succeed(t, next *term) {
	c.term.Store(next)
	close(t.over)
}

// rejoin returns the term that follows one that has ended, or the same one if the communicator ends too.
func (c *Communicator) rejoin(t *term) *term {
	for cause := context.Cause(t.Context()); ; {
		if !errors.Is(cause, ErrFenced) {
			c.end(cause)
			return t
		}
		c.config.Logger.Info("joining the job again", "job", c.config.Job, "cause", cause, "unconfirmed", c.ledger.Counts().Unconfirmed)
		t.Close(c.life, cause)
		var next *term
		if next, cause = c.open(c.life, t.Config, false); cause == nil {
			next.resumes = t.resumes
			c.succeed(t, next)
			return next
		}
	}
}

// Stop flushes, leaves the job and releases everything. If ctx ends first, the
// pushes still unanswered count as Unconfirmed, and the error says how many.
// It is safe to repeat, and to call before Start.
func (c *Communicator) Stop(ctx context.Context) error {
	defer timed().end(calls, "stop")
	c.mu.Lock()
	first := c.stopping == nil
	if first {
		c.stopping = ctx
		if c.end(ErrStopped); !c.active {
			close(c.done)
		}
	}
	c.mu.Unlock()
	if !first && c.Err() == nil {
		select {
		case <-c.done:
		case <-ctx.Done():
			return fmt.Errorf("stop: %w", ctx.Err())
		}
	}
	// The flush obeys the first caller's context, and the rest takes a moment.
	if <-c.done; c.outcome != nil {
		return fmt.Errorf("stop: %w", c.outcome)
	}
	return nil
}

// IsRunning reports whether the communicator has started, and has neither been stopped nor failed. It may be suspended.
func (c *Communicator) IsRunning() bool { return c.term.Load() != nil && c.life.Err() == nil }

// Done is closed once the communicator has ended, by Stop or by a failure, and its ledger is final.
func (c *Communicator) Done() <-chan struct{} { return c.done }

// Err returns nil until Done is closed, and then why: ErrStopped, or the failure.
func (c *Communicator) Err() error {
	select {
	case <-c.done:
		return context.Cause(c.life)
	default:
		return nil
	}
}
