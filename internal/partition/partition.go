package partition

import (
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/quota"
	"github.com/braid-ml/braid/internal/rowstore"
	"github.com/braid-ml/braid/internal/wire"
)

// Spec is one partition's share of a job's map.
type Spec struct {
	// Placements has one variable, or several fused ones in the order of their pieces.
	Placements []*wire.Placement
	// Index says which of its variable's partitions this is.
	Index    int
	Sessions []uint64
	Trainers []*wire.Trainer
	// Quota is the shard's memory. It may be nil.
	Quota *quota.Quota
}

// content is the part of a partition that differs between dense variables and tables.
// A method that returns an error has changed nothing but the step.
type content interface {
	// configure takes a map. If renew, the open rounds end as if the map had no modes.
	configure(spec *Spec, renew bool)
	push(*link.Call) error
	// prepare refuses an exchange that show could not answer.
	prepare(*link.Call) error
	// take is push for an exchange. It returns the shares of movement that it applied.
	take(*link.Call) ([]float32, error)
	// show answers an exchange, or a table's other reads. Unless closed, the caller's round is still open.
	show(call *link.Call, closed bool) error
	// rounds yields the rounds of the variables that a call concerns, or of all.
	rounds(*link.Call) iter.Seq[*round]
	// changes counts those to the values, from 1.
	changes() uint64
	load(*link.Call) error
	pull(*link.Call) error
	scan(*link.Call) error
	step() uint64
	setStep(uint64)
	// image fills in the head of an image, without copying, and returns the bytes that follow it.
	image(*wire.Image) [][]byte
	// restore undoes image, and returns who takes those bytes.
	restore(*wire.Image) ([]*rowstore.Loader, error)
	close()
}

// common is what a partition shares with its content.
type common struct {
	account   quota.Account
	replaying bool         // whether nobody wants the call's answer
	shown     *link.Buffer // the values, if they are on loan to an answer
}

// recall must come before any change to the values.
func (c *common) recall() {
	c.shown.Recall()
	c.shown = nil
}

// Partition must be closed.
type Partition struct {
	content
	*common
	streams protocol.Streams
	dense   bool
	roster  []*wire.Trainer
	waiting []*link.Call
	failure error // of a round that could not be applied, or of an image
	refused error // while replaying, what the primary said to the call
	loading *loading
	used    bool // whether it is too late for an image
	// Finish, if not nil, finishes the calls that the partition has kept.
	Finish func(*link.Call, error)
	// Now is the time of the next event, which the owner sets while Timed. Graces are measured by it.
	Now   time.Time
	timed bool
}

// New makes a partition with no rows, or with values of zero.
func New(spec *Spec) (*Partition, error) {
	p := &Partition{dense: spec.Placements[0].Variable.GetTable() == nil, common: &common{account: quota.Account{Quota: spec.Quota, Reach: quota.All}}}
	var err error
	if p.dense {
		p.content, err = newDense(spec, p.common)
	} else {
		p.content, err = newTable(spec, p.common)
	}
	if err != nil {
		p.account.Close()
		return nil, err
	}
	p.account.Reach = quota.Most
	p.Configure(spec)
	return p, nil
}

// Configure takes the rates, modes and sessions of a newer map.
func (p *Partition) Configure(spec *Spec) {
	p.recall()
	if p.loading != nil {
		p.failure = protocol.Errorf(protocol.ErrInternal, "a map came to a partition in the middle of its image")
		return
	}
	// A map may have been skipped. If nobody has stayed, it had no trainers, and so no modes.
	stays := func(t *wire.Trainer) bool {
		return slices.ContainsFunc(spec.Trainers, func(u *wire.Trainer) bool { return u.Session == t.Session })
	}
	p.streams.Allow(spec.Sessions)
	p.configure(spec, len(p.roster) > 0 && !slices.ContainsFunc(p.roster, stays))
	p.roster = spec.Trainers
	p.timed = slices.ContainsFunc(spec.Placements, func(p *wire.Placement) bool { return p.Mode.GetGrace() > 0 })
	p.Tick()
}

// ErrKept says that the partition has kept a call, and will finish it later.
var ErrKept = errors.New("kept")

// Handle fills in a call's answer, or returns why it fails.
func (p *Partition) Handle(call *link.Call) error {
	if p.failure != nil {
		return p.failure
	}
	p.recall()
	call.Reply.Found, p.used = p.changes(), true
	err := p.handle(call)
	if err != ErrKept { //nolint:errorlint // never wrapped
		call.Reply.Version = p.changes()
	}
	return err
}

func (p *Partition) handle(call *link.Call) error {
	r := &call.Request
	switch r.Op {
	case wire.Op_OP_EXCHANGE, wire.Op_OP_CHANGES, wire.Op_OP_FETCH, wire.Op_OP_WAIT, wire.Op_OP_PROBE:
		if r.Exchange == nil {
			return malformed(call)
		}
		return p.exchange(call)
	case wire.Op_OP_PUSH:
		err := p.once(call, p.push)
		if err == nil && p.dense {
			return p.pull(call)
		}
		return err
	case wire.Op_OP_LOAD:
		return p.once(call, p.load)
	case wire.Op_OP_PULL, wire.Op_OP_LOOKUP:
		return p.pull(call)
	case wire.Op_OP_SCAN:
		return p.scan(call)
	}
	return protocol.Errorf(protocol.ErrInvalid, "a partition cannot answer %v; upgrade the shards", r.Op)
}

func (p *Partition) once(call *link.Call, apply func(*link.Call) error) error {
	r := &call.Request
	return p.streams.Once(r.Session, r.Stream, r.Sequence, func() error {
		if p.refused != nil {
			return p.refused
		}
		return apply(call)
	})
}

// Close frees the partition's memory.
func (p *Partition) Close() {
	p.Abandon(protocol.Errorf(protocol.ErrFenced, "the shard no longer holds the variable"))
	p.close()
	p.account.Close()
}

func malformed(call *link.Call) error {
	return protocol.Errorf(protocol.ErrRefused, "malformed %v of %d bytes from %s", call.Request.Op, len(call.Body.Bytes()), call.From)
}

func refusal(kind, name string, err error) error {
	if err == nil {
		return nil
	}
	return protocol.Errorf(protocol.ErrRefused, "%s %q: %v", kind, name, err)
}

func notFinite(variable string, call *link.Call) error {
	return protocol.Errorf(protocol.ErrRefused, "the gradient of %q from %s sums to NaN or Inf; lower the rate or clip it", variable, call.From)
}
