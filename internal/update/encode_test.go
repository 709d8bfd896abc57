package update

import (
	"errors"
	"math"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/optim"
)

func TestEncodeNamesTheBadField(t *testing.T) {
	type custom struct{ optim.SGD }
	for _, test := range []struct {
		rule optim.Rule
		want string
	}{
		{nil, "the rule is nil"},
		{(*optim.SGD)(nil), "the rule is nil"},
		{custom{}, "update.custom is not a rule"},
		{optim.Adam{}, "Adam: Rate is not set"},
		{optim.SGD{Rate: -1}, "SGD: Rate is -1"},
		{optim.SGD{Rate: math.NaN()}, "Rate is NaN"},
		{optim.SGD{Rate: math.Inf(1)}, "Rate is +Inf"},
		{optim.SGD{Rate: 1, Decay: -1}, "Decay is -1"},
		{optim.Momentum{Rate: 1, Momentum: 1}, "Momentum is 1, want 0 to 0.9999999"},
		{optim.Adagrad{Rate: 1, Accumulator: -1}, "Accumulator is -1"},
		{optim.RowAdagrad{Rate: 1, Epsilon: 1e-50}, "RowAdagrad: Epsilon is 1e-50"},
		{optim.Adam{Rate: 1, Beta1: -0.1}, "Beta1 is -0.1"},
		{optim.AdamW{Rate: 1, Beta2: 1}, "AdamW: Beta2 is 1"},
		{optim.FTRL{Rate: 1, Beta: -1}, "Beta is -1"},
		{optim.FTRL{Rate: 1, L1: -1}, "L1 is -1"},
		{optim.FTRL{Rate: 1, L2: math.NaN()}, "L2 is NaN"},
		{optim.SGD{Rate: 1, Clip: optim.Clip{Value: -1}}, "Clip.Value is -1"},
		{optim.SGD{Rate: 1, Clip: optim.Clip{Norm: math.NaN()}}, "Clip.Norm is NaN"},
		{optim.SGD{Rate: 1, Schedule: optim.Linear{}}, "Schedule.Steps is 0"},
		{optim.SGD{Rate: 1, Schedule: optim.Linear{Warmup: -1, Steps: 5}}, "Schedule.Warmup is -1"},
		{optim.SGD{Rate: 1, Schedule: optim.Cosine{Warmup: 5, Steps: 5}}, "want more than Warmup (5)"},
		{optim.SGD{Rate: 1, Schedule: optim.Cosine{Steps: 5, Floor: 2}}, "Schedule.Floor is 2"},
		{optim.SGD{Rate: 1, Schedule: optim.Exponential{Factor: 0.5}}, "Schedule.Steps is not set"},
		{optim.SGD{Rate: 1, Schedule: optim.Exponential{Steps: 5}}, "Schedule.Factor is 0"},
	} {
		if _, err := Encode(test.rule); !errors.Is(err, protocol.ErrInvalid) || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%#v: got %v, want ErrInvalid with %q", test.rule, err, test.want)
		}
	}
}

func TestEveryRuleCarriesItsClipAndSchedule(t *testing.T) {
	c, s := optim.Clip{Value: 2, Norm: 3}, optim.Cosine{Warmup: 1, Steps: 9, Floor: 0.5}
	want := &wire.Schedule{Kind: wire.Schedule_KIND_COSINE, Warmup: 1, Steps: 9, Factor: 0.5}
	for name, rule := range map[string]optim.Rule{
		"SGD":        &optim.SGD{Rate: 1, Clip: c, Schedule: s},
		"Momentum":   &optim.Momentum{Rate: 1, Clip: c, Schedule: s},
		"Adagrad":    &optim.Adagrad{Rate: 1, Clip: c, Schedule: s},
		"RowAdagrad": &optim.RowAdagrad{Rate: 1, Clip: c, Schedule: s},
		"Adam":       &optim.Adam{Rate: 1, Clip: c, Schedule: s},
		"AdamW":      &optim.AdamW{Rate: 1, Clip: c, Schedule: s},
		"FTRL":       &optim.FTRL{Rate: 1, Clip: c, Schedule: s},
	} {
		r, err := Encode(rule)
		if err != nil || Name(r) != name || r.ClipValue != 2 || r.ClipNorm != 3 || !proto.Equal(r.Schedule, want) {
			t.Errorf("%s became %v, %v", name, r, err)
		}
	}
}

func TestNewChecksAStoredRule(t *testing.T) {
	for _, r := range []*wire.Rule{
		nil,
		{Kind: 99, Rate: 1},
		{Kind: wire.Rule_KIND_ADAGRAD, Rate: 1}, // no epsilon
		{Kind: wire.Rule_KIND_SGD, Rate: 1, Schedule: &wire.Schedule{Kind: 99}},
	} {
		if _, err := New(r); !errors.Is(err, protocol.ErrInvalid) {
			t.Errorf("%v: got %v, want ErrInvalid", r, err)
		}
	}
	paused := &wire.Rule{Kind: wire.Rule_KIND_SGD}
	u, err := New(paused)
	if err != nil {
		t.Fatalf("a stored rate of 0: %v", err)
	}
	if u.SetRate(1); paused.Rate != 0 {
		t.Error("SetRate changed the caller's rule")
	}
}
