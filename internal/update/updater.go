package update

import (
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/wire"
)

// maxCount is where Adam's count of updates stops, as the last integer that a float32 can count to.
const maxCount = 1 << 24

// Updater applies one rule to blocks or rows. It is not safe for concurrent use.
type Updater struct {
	rule *wire.Rule // a private copy, whose Rate is the base rate
	step uint64

	// The rule's settings at this step, as the kernels take them.
	rate, decay, epsilon float32
	momentum             kernel.MomentumArgs
	adam                 kernel.AdamArgs
	ftrl                 kernel.FTRLArgs

	corrections [32]correction // Adam's, cached by count, since every row has its own
}

// correction undoes the bias of Adam's running means after count updates.
type correction struct {
	count      uint32
	mean, root float32
}

// New checks r, which may come from a peer or a file, and keeps a copy of it.
func New(r *wire.Rule) (*Updater, error) {
	if err := Check(r); err != nil {
		return nil, err
	}
	u := &Updater{
		rule:     proto.CloneOf(r),
		decay:    float32(r.Decay),
		epsilon:  float32(r.Epsilon),
		momentum: kernel.MomentumArgs{Decay: float32(r.Decay), Momentum: float32(r.Momentum), OfVelocity: 1},
		ftrl:     kernel.FTRLArgs{Beta: float32(r.Beta), L1: float32(r.L1), L2: float32(r.L2)},
		adam: kernel.AdamArgs{
			Beta1: float32(r.Beta1), Rest1: float32(1 - r.Beta1),
			Beta2: float32(r.Beta2), Rest2: float32(1 - r.Beta2),
			Epsilon: float32(r.Epsilon),
		},
	}
	if r.Nesterov {
		u.momentum.OfGradient, u.momentum.OfVelocity = 1, float32(r.Momentum)
	}
	u.schedule()
	return u, nil
}

// SetRate changes the base rate, which the schedule scales. The rate must pass [CheckRate].
func (u *Updater) SetRate(rate float64) {
	u.rule.Rate = rate
	u.schedule()
}

// SetStep tells the schedule the job's step. An earlier step is ignored.
func (u *Updater) SetStep(step uint64) {
	if step > u.step && u.rule.Schedule != nil {
		u.step = step
		u.schedule()
	}
}

// Step returns the step that the schedule is at, or 0 if there is none.
func (u *Updater) Step() uint64 { return u.step }

func (u *Updater) schedule() {
	rate := u.rule.Rate * fraction(u.rule.Schedule, u.step)
	u.rate = float32(rate)
	u.momentum.Rate = u.rate
	u.adam.Shrink = float32(rate * u.rule.Decay)
	u.ftrl.InverseRate = float32(min(1/math.Abs(rate), math.MaxFloat32))
}

// StateLen returns the number of floats of state for a block or row of n values.
func (u *Updater) StateLen(n int) int {
	switch u.rule.Kind {
	case wire.Rule_KIND_MOMENTUM, wire.Rule_KIND_ADAGRAD:
		return n
	case wire.Rule_KIND_ROW_ADAGRAD:
		return 1
	case wire.Rule_KIND_ADAM, wire.Rule_KIND_ADAMW:
		return 2*n + 1
	case wire.Rule_KIND_FTRL:
		return 2 * n
	default:
		return 0
	}
}

// InitState overwrites state with that of values which have had no update.
func (u *Updater) InitState(values, state []float32) {
	clear(state)
	switch u.rule.Kind {
	case wire.Rule_KIND_ADAGRAD, wire.Rule_KIND_ROW_ADAGRAD:
		for i := range state {
			state[i] = float32(u.rule.Accumulator)
		}
	case wire.Rule_KIND_FTRL:
		// A value other than zero has already overcome the L1 term.
		held := state[len(values):]
		for i, w := range values {
			if w != 0 {
				held[i] = float32(math.Copysign(u.rule.L1, float64(w)))
			}
		}
	}
}

// Apply updates values and their state by grad, which it neither clips nor changes.
func (u *Updater) Apply(values, state, grad []float32) {
	n := len(values)
	switch u.rule.Kind {
	case wire.Rule_KIND_SGD:
		if u.decay == 0 {
			kernel.Axpy(values, -u.rate, grad)
		} else {
			kernel.SGD(values, grad, u.rate, u.decay)
		}
	case wire.Rule_KIND_MOMENTUM:
		kernel.Momentum(values, state, grad, &u.momentum)
	case wire.Rule_KIND_ADAGRAD:
		kernel.Adagrad(values, state, grad, u.rate, u.epsilon)
	case wire.Rule_KIND_ROW_ADAGRAD:
		u.rowAdagrad(values, &state[0], grad)
	case wire.Rule_KIND_ADAM, wire.Rule_KIND_ADAMW:
		u.countUpdate(&state[2*n])
		kernel.Adam(values, state[:n], state[n:2*n], grad, &u.adam)
	case wire.Rule_KIND_FTRL:
		if u.rate != 0 { // FTRL divides by the rate
			kernel.FTRL(values, state[:n], state[n:], grad, &u.ftrl)
		}
	}
}

// Amend adds what grad contributes to an update, without the rest of one: momentum
// does not run on, nothing decays, and Adam does not count it.
func (u *Updater) Amend(values, state, grad []float32) {
	n := len(values)
	with, without := slices.Concat(values, state), slices.Concat(values, state)
	u.Apply(with[:n], with[n:], grad)
	u.Apply(without[:n], without[n:], make([]float32, n))
	kernel.Axpy(with, -1, without)
	kernel.Add(values, with[:n])
	kernel.Add(state, with[n:])
}

func (u *Updater) rowAdagrad(values []float32, sum *float32, grad []float32) {
	const limit = kernel.MaxGradient
	squares := float64(kernel.Dot(grad, grad))
	huge := squares > limit*limit
	if huge {
		squares = sumSquares(grad, limit)
	}
	*sum = float32(min(float64(*sum)+squares/float64(len(grad)), math.MaxFloat32))
	step := -u.rate / (float32(math.Sqrt(float64(*sum))) + u.epsilon)
	if !huge {
		kernel.Axpy(values, step, grad)
		return
	}
	for i, g := range grad {
		values[i] += float32(step * max(-limit, min(g, limit)))
	}
}

// countUpdate advances Adam's count and sets the bias corrections for it.
func (u *Updater) countUpdate(stored *float32) {
	count := uint32(1)
	if *stored >= maxCount {
		count = maxCount
	} else if *stored > 0 {
		count += uint32(*stored)
	}
	*stored = float32(count)

	c := &u.corrections[count%uint32(len(u.corrections))]
	if c.count != count {
		c.count = count
		c.mean = float32(1 / (1 - power(u.rule.Beta1, uint64(count))))
		c.root = float32(1 / math.Sqrt(1-power(u.rule.Beta2, uint64(count))))
	}
	u.adam.Step, u.adam.Unbias = u.rate*c.mean, c.root
}
