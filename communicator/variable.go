package communicator

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/merge"
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/session"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
)

// Option changes how a variable is declared.
type Option func(*options)

type options struct {
	priority int
	shape    []int64
	mean     bool

	mode        Mode
	compression *Compression
	outside     merge.Outside // the values of Attach
}

// WithPriority lets a variable's traffic overtake that of variables with a lower priority. The default is 0.
func WithPriority(priority int) Option { return func(o *options) { o.priority = priority } }

// WithShape gives a dense variable the shape under which it is saved and exported.
// The shape is part of its identity. The default is one dimension.
func WithShape(dims ...int) Option {
	shape := make([]int64, len(dims))
	for i, d := range dims {
		shape[i] = int64(d)
	}
	return func(o *options) { o.shape = shape }
}

// WithMean averages the pushes that are merged into one payload, instead of summing them.
// The model then moves less the more is merged, which depends on the load.
func WithMean() Option { return func(o *options) { o.mean = true } }

// WithMode gives a variable a mode of its own, in place of Config.Mode.
func WithMode(mode Mode) Option { return func(o *options) { o.mode = mode } }

// WithCompression gives a variable a compression of its own, in place of Config.Compression.
func WithCompression(compression Compression) Option {
	return func(o *options) { o.compression = &compression }
}

func collect(opts []Option) (o options) {
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	return o
}

// variable is what dense variables and tables share.
type variable struct {
	c *Communicator
	options
	exchange
	name         string
	held         atomic.Pointer[wire.Variable] // as declared; once bound, as the job has it
	snapshot     atomic.Pointer[merge.Snapshot]
	registration atomic.Pointer[registration]
	prefetched   prefetches
}

func (c *Communicator) declare(decl *wire.Variable, o options, snapshot *merge.Snapshot) (*variable, error) {
	if err := protocol.CheckName("variable", decl.Name); err != nil {
		return nil, err
	}
	x, err := c.exchangeFor(decl, o)
	if err != nil {
		return nil, err
	}
	v := &variable{c: c, options: o, exchange: x, name: decl.Name}
	v.held.Store(decl)
	v.snapshot.Store(snapshot)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := context.Cause(c.life); err != nil {
		return nil, err
	}
	if c.names[v.name] {
		return nil, invalid("this communicator has declared the name already; keep the first handle")
	}
	c.names[v.name], c.variables = true, append(c.variables, v)
	if v.pace != nil {
		c.paced.Store(c.paced.Load().with(v))
	}
	return v, nil
}

func (v *variable) declaration() session.Declaration {
	return session.Declaration{
		Variable: v.held.Load(), Snapshot: v.snapshot.Load(), Mean: v.mean, Mode: v.pace, Compression: v.codecs,
		Priority: int32(min(max(v.priority, math.MinInt32), link.Control-1)),
	}
}

// learn keeps what a reader did not know, and fixes the handle's size for later terms.
func (v *variable) learn(b *session.Binding) {
	declared := v.held.Swap(b.Variable)
	if !v.c.config.ReadOnly {
		v.compare(declared.Rule, b.Variable.Rule)
		v.compare(declared.Table, b.Variable.Table)
		v.compare(v.pace, b.Batch.Mode)
	}
	v.snapshot.Store(b.Snapshot)
}

// compare logs each setting in which the job overrules a declaration.
func (v *variable) compare(declared, held proto.Message) {
	mine, jobs := declared.ProtoReflect(), held.ProtoReflect()
	fields := mine.Descriptor().Fields()
	for i := range fields.Len() {
		if f := fields.Get(i); !mine.Get(f).Equal(jobs.Get(f)) {
			show := func(m protoreflect.Message) any {
				if f.Message() != nil {
					return m.Get(f).Message().Interface()
				}
				return m.Get(f)
			}
			v.c.config.Logger.Info("the job's setting stands, not the one declared here",
				"variable", v.name, string(f.Name()), show(jobs), "declared", show(mine))
		}
	}
}

// do runs op on the variable's binding, as Communicator.do does, and names the operation in errors.
func (v *variable) do(ctx context.Context, verb string, op func(*session.Binding) error) error {
	return v.wrap(verb, v.c.do(ctx, func(t *term) error {
		b, err := v.bind(ctx, t)
		if err != nil {
			return err
		}
		defer timed().endOn(verb, v, b.Batch.Stream)
		return op(b)
	}))
}

// write is do for operations that change the job.
func (v *variable) write(ctx context.Context, verb string, op func(*session.Binding) error) error {
	if v.c.config.ReadOnly {
		return v.wrap(verb, ErrReadOnly)
	}
	return v.do(ctx, verb, op)
}

func (v *variable) wrap(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %q: %w", verb, v.name, err)
}

// screen returns the size of the largest value of a push, or refuses the push before it can spoil merged ones.
func (v *variable) screen(b *session.Binding, grad []float32) (float32, error) {
	bound := merge.MaxAbs(grad)
	if partition.Finite(bound) {
		b.Pushes.Add(1)
		return bound, nil
	}
	v.c.ledger.Reject()
	return 0, protocol.Errorf(ErrRefused, "%w, so the push of %s was refused; lower the rate or check the data", finite(grad), b.Session.Node.Name())
}

// finite names the first value that is NaN or Inf.
func finite(values []float32) error {
	if partition.Finite(merge.MaxAbs(values)) {
		return nil
	}
	i := slices.IndexFunc(values, func(x float32) bool { return !partition.Finite(max(x, -x)) })
	return fmt.Errorf("value %d is %v", i, values[max(i, 0)])
}

// settle waits until the variable's pushes so far are applied.
func (v *variable) settle(ctx context.Context, b *session.Binding) error {
	if b.Batch.Pending() {
		if err := v.c.gather(ctx, b.Session); err != nil {
			return err
		}
	}
	return b.Flush(ctx)
}

func (v *variable) setRate(ctx context.Context, rate float64) error {
	return v.write(ctx, "set the rate of", func(b *session.Binding) error {
		if err := update.CheckRate(rate); err != nil {
			return err
		}
		if b.Local == nil {
			if err := v.settle(ctx, b); err != nil {
				return err
			}
		}
		if err := b.Session.SetRate(ctx, v.name, rate); err != nil || b.Local == nil {
			return err
		}
		// An answer that is on its way has the old rate.
		err := b.Batch.Await(ctx, b.Batch.Mark(0))
		b.Local.SetRate(rate)
		return err
	})
}
