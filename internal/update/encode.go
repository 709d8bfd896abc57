package update

import (
	"cmp"
	"reflect"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/optim"
)

// Encode checks a declared rule and returns it with every default filled in.
func Encode(rule optim.Rule) (*wire.Rule, error) {
	var (
		r        *wire.Rule
		clip     optim.Clip
		schedule optim.Schedule
	)
	switch o := Indirect(rule).(type) {
	case optim.SGD:
		r = &wire.Rule{Kind: wire.Rule_KIND_SGD, Rate: o.Rate, Decay: o.Decay}
		clip, schedule = o.Clip, o.Schedule
	case optim.Momentum:
		r = &wire.Rule{Kind: wire.Rule_KIND_MOMENTUM, Rate: o.Rate, Decay: o.Decay, Momentum: cmp.Or(o.Momentum, 0.9), Nesterov: o.Nesterov}
		clip, schedule = o.Clip, o.Schedule
	case optim.Adagrad:
		r = adagrad(wire.Rule_KIND_ADAGRAD, o)
		clip, schedule = o.Clip, o.Schedule
	case optim.RowAdagrad:
		r = adagrad(wire.Rule_KIND_ROW_ADAGRAD, optim.Adagrad(o))
		clip, schedule = o.Clip, o.Schedule
	case optim.Adam:
		r = adam(wire.Rule_KIND_ADAM, optim.AdamW{Rate: o.Rate, Beta1: o.Beta1, Beta2: o.Beta2, Epsilon: o.Epsilon})
		clip, schedule = o.Clip, o.Schedule
	case optim.AdamW:
		r = adam(wire.Rule_KIND_ADAMW, o)
		clip, schedule = o.Clip, o.Schedule
	case optim.FTRL:
		r = &wire.Rule{Kind: wire.Rule_KIND_FTRL, Rate: o.Rate, Beta: cmp.Or(o.Beta, 1), L1: o.L1, L2: o.L2}
		clip, schedule = o.Clip, o.Schedule
	case nil:
		return nil, invalid("the rule is nil; give one such as optim.SGD{Rate: 0.1}")
	default:
		return nil, invalid("%T is not a rule of package optim; shards run no others", rule)
	}
	r.ClipValue, r.ClipNorm = clip.Value, clip.Norm
	if r.Rate == 0 {
		return nil, invalid("%s: Rate is not set; give one above 0", Name(r))
	}
	var err error
	if r.Schedule, err = encodeSchedule(schedule); err != nil {
		return nil, invalid("%s: %w", Name(r), err)
	}
	if err := Check(r); err != nil {
		return nil, err
	}
	return r, nil
}

func adagrad(kind wire.Rule_Kind, o optim.Adagrad) *wire.Rule {
	return &wire.Rule{Kind: kind, Rate: o.Rate, Accumulator: o.Accumulator, Epsilon: cmp.Or(o.Epsilon, 1e-10)}
}

func adam(kind wire.Rule_Kind, o optim.AdamW) *wire.Rule {
	return &wire.Rule{
		Kind: kind, Rate: o.Rate, Decay: o.Decay,
		Beta1: cmp.Or(o.Beta1, 0.9), Beta2: cmp.Or(o.Beta2, 0.999), Epsilon: cmp.Or(o.Epsilon, 1e-8),
	}
}

func encodeSchedule(schedule optim.Schedule) (*wire.Schedule, error) {
	var (
		kind          wire.Schedule_Kind
		warmup, steps int
		factor        float64
	)
	switch o := Indirect(schedule).(type) {
	case nil:
		return nil, nil
	case optim.Linear:
		kind, warmup, steps, factor = wire.Schedule_KIND_LINEAR, o.Warmup, o.Steps, o.Floor
	case optim.Cosine:
		kind, warmup, steps, factor = wire.Schedule_KIND_COSINE, o.Warmup, o.Steps, o.Floor
	case optim.Exponential:
		kind, warmup, steps, factor = wire.Schedule_KIND_EXPONENTIAL, o.Warmup, o.Steps, o.Factor
	default:
		return nil, invalid("%T is not a Schedule of package optim; shards run no others", schedule)
	}
	if warmup < 0 || steps < 0 {
		return nil, invalid("Schedule.Warmup is %d and Schedule.Steps is %d, want neither negative", warmup, steps)
	}
	return &wire.Schedule{Kind: kind, Warmup: uint64(warmup), Steps: uint64(steps), Factor: factor}, nil
}

// Indirect follows a pointer, since a pointer to a declaration satisfies its sealed interface too.
// A nil pointer gives nil.
func Indirect(declaration any) any {
	if v := reflect.Indirect(reflect.ValueOf(declaration)); v.IsValid() {
		return v.Interface()
	}
	return nil
}

var names = map[wire.Rule_Kind]string{
	wire.Rule_KIND_SGD:         "SGD",
	wire.Rule_KIND_MOMENTUM:    "Momentum",
	wire.Rule_KIND_ADAGRAD:     "Adagrad",
	wire.Rule_KIND_ROW_ADAGRAD: "RowAdagrad",
	wire.Rule_KIND_ADAM:        "Adam",
	wire.Rule_KIND_ADAMW:       "AdamW",
	wire.Rule_KIND_FTRL:        "FTRL",
}

// Name returns the name of r's type in package optim.
func Name(r *wire.Rule) string { return cmp.Or(names[r.GetKind()], "unknown rule") }

func invalid(format string, args ...any) error {
	return protocol.Errorf(protocol.ErrInvalid, format, args...)
}
