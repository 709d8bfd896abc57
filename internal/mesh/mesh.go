package mesh

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/timeline"
)

// Peer is a rank or a shard.
type Peer struct {
	// Label follows the rank in errors, or names the shard.
	Label string
	// Host is the same for ranks that share a machine.
	Host string
	Pipe *link.Pipe
}

// Config describes one rank's end of a mesh.
type Config struct {
	Rank int
	// Ranks has every rank, this one without a pipe. The mesh takes over the pipes.
	Ranks []Peer
	// Shards are the same on every rank, or missing on one that could not reach them all.
	Shards []Peer
	// Silence is how long a peer may say nothing before it counts as lost.
	Silence time.Duration
	// StallWarning and StallLimit are how long an operation waits for callers before it is logged, and before it fails.
	StallWarning, StallLimit time.Duration
	Log                      *slog.Logger
}

// Mesh is one rank of a group. Its methods may be called from any goroutine.
type Mesh struct {
	config   Config
	hosts    []int // for each rank, the first rank on its host
	interval time.Duration
	recorder atomic.Pointer[timeline.Recorder]
	driver

	mu     sync.Mutex
	peers  []*peer // the other ranks, then the shards
	ranks  []*peer // nil for this one
	shards []*peer
	sets   map[uint64]*Set

	ops     map[uint64]*Op // those that have not ended
	lastID  uint64
	starts  uint64
	carried uint64 // bytes of the tensors of those
	running int    // operations that have started
	loads   loads
	backlog int // bytes that others may be holding for ops

	scanner  link.Scanner
	frames   uint64
	spare    stock[frame]
	intents  stock[intent]
	spans    [][]byte
	folder   folder
	squeezer squeezer
	trash    []byte // for frames that nobody wants; set once there are such
	health
}

// New starts a mesh. If it fails, the pipes are closed.
func New(config Config) (*Mesh, error) {
	m := &Mesh{
		config: config, ranks: make([]*peer, len(config.Ranks)), sets: map[uint64]*Set{}, ops: map[uint64]*Op{}, loads: loads{},
		interval: max(time.Millisecond, min(maxInterval, config.Silence/(2*beatsPerSilence))),
	}
	var failures error
	adopt := func(rank int, label string, pipe *link.Pipe) *peer {
		raw, err := pipe.Raw()
		p := &peer{mesh: m, rank: rank, label: label, raw: raw}
		if err == nil {
			p.slots = raw.Slots()
			m.scanner.Add(raw)
		}
		m.peers, failures = append(m.peers, p), errors.Join(failures, err)
		return p
	}
	for rank, r := range config.Ranks {
		m.hosts = append(m.hosts, slices.IndexFunc(config.Ranks, func(first Peer) bool { return first.Host == r.Host }))
		if rank != config.Rank {
			m.ranks[rank] = adopt(rank, fmt.Sprintf("rank %d (%s)", rank, r.Label), r.Pipe)
		}
	}
	for _, s := range config.Shards {
		m.shards = append(m.shards, adopt(-1, "shard "+s.Label, s.Pipe))
	}
	if failures == nil {
		failures = m.startDriver()
	}
	if failures != nil {
		for _, p := range m.peers {
			p.end(nil)
		}
		return nil, protocol.Errorf(protocol.ErrInternal, `set up the links of rank %d: %w; is "ulimit -n" too low?`, config.Rank, failures)
	}
	return m, nil
}

// Record has operations add spans to r, which may be nil.
// The last recorder gets those that are under way.
func (m *Mesh) Record(r *timeline.Recorder) {
	m.lock()
	defer m.mu.Unlock()
	for _, o := range m.ops {
		o.record(", unfinished")
	}
	m.recorder.Store(r)
}

// Abandon breaks the group if any operation with this Request.Owner is under way. That one fails with the cause.
func (m *Mesh) Abandon(owner any, cause error) {
	m.lock()
	defer m.mu.Unlock()
	if o := m.oldest(func(o *Op) bool { return o.Owner == owner }); o != nil {
		o.giveUp(cause)
	}
}

// Close tells the other ranks, and waits until they have what this one sent, or fall silent, or ctx ends.
// Operations that have not ended fail with the cause, and break the group. Later ones just fail.
func (m *Mesh) Close(ctx context.Context, cause error) {
	m.lock()
	if o := m.oldest(func(*Op) bool { return true }); o != nil {
		m.fail(cause, protocol.Errorf(protocol.ErrRankLost, "rank %d left the group in the middle of %s", m.config.Rank, o))
	} else if m.err == nil {
		m.leave(cause, goodbye, 3*m.config.Silence)
	}
	m.err, m.closed = cause, true
	m.rouse()
	m.mu.Unlock()
	defer context.AfterFunc(ctx, func() {
		m.lock()
		defer m.mu.Unlock()
		m.linger = 0
	})()
	<-m.stopped
}

// place finds room for the body of p's frame, and reports false if it must wait.
func (m *Mesh) place(p *peer) (bool, error) {
	switch h := p.head; {
	case h.kind == abortFrame, h.kind == intentFrame && p.rank >= 0 && m.trash == nil:
		p.buffer()
	case m.trash != nil:
		if h.slot == 0 {
			p.skip = h.size
		}
	case h.kind == dataFrame:
		o := m.ops[h.op]
		if o != nil && !o.started {
			return false, nil
		}
		p.body = p.slots.Borrow(int(h.slot), h.size)
		if o == nil || o.plan == nil || h.size == 0 || h.slot != 0 && p.body == nil || !o.plan.place(p) {
			return false, errStray
		}
		p.target = o
	case h.size > 0:
		return false, errStray
	}
	return true, nil
}

// receive acts on p's frame, once it is whole.
func (m *Mesh) receive(p *peer) error {
	switch o := p.target; {
	case o != nil:
		p.target = nil
		o.open++
		if err := o.plan.arrived(p); err != nil {
			return err
		}
		o.advance()
	case p.head.kind == abortFrame:
		m.heardAbort(p, p.take().B)
	case p.head.kind == goodbyeFrame:
		p.left = true
		p.end(nil)
	case p.head.kind == intentFrame && m.trash == nil && p.body != nil:
		return m.heardIntent(p)
	}
	return nil
}

func (m *Mesh) newFrame() *frame { return m.spare.get() }

// written recycles a frame.
func (m *Mesh) written(f *frame) {
	o := f.op
	f.held.Release()
	clear(f.spans)
	if *f = (frame{own: f.own[:0], spans: f.spans[:0]}); cap(f.own) <= 2*eagerBytes {
		m.spare.put(f)
	}
	if o != nil {
		o.advance()
	}
}

// oldest returns the first operation to have been issued of those that qualify.
func (m *Mesh) oldest(qualifies func(*Op) bool) (first *Op) {
	for _, o := range m.ops {
		if (first == nil || o.id < first.id) && qualifies(o) {
			first = o
		}
	}
	return first
}
