package optim

// Rule is one of the rules of this package. There can be no others, since shards run no user code.
type Rule interface{ rule() }

// SGD moves values against the gradient: w -= Rate * (g + Decay*w). It keeps no state.
type SGD struct {
	Rate     float64
	Decay    float64 // L2 weight decay
	Clip     Clip
	Schedule Schedule
}

// Momentum is SGD along a decaying sum of gradients. It keeps one float a value.
type Momentum struct {
	Rate     float64
	Momentum float64 // below 1; default 0.9
	Nesterov bool
	Decay    float64 // L2 weight decay, added to the gradient
	Clip     Clip
	Schedule Schedule
}

// Adagrad divides each value's step by the root of its summed squared gradients.
// It suits tables whose ids differ in frequency, and keeps one float a value.
type Adagrad struct {
	Rate        float64
	Accumulator float64 // where the sum of squares starts; more than 0 softens the first steps
	Epsilon     float64 // default 1e-10
	Clip        Clip
	Schedule    Schedule
}

// RowAdagrad is [Adagrad] with one sum for a whole row, of its mean squared gradient.
// It is for tables only, and keeps one float a row.
type RowAdagrad struct {
	Rate        float64
	Accumulator float64 // where the sum of squares starts
	Epsilon     float64 // default 1e-10
	Clip        Clip
	Schedule    Schedule
}

// Adam steps along the running mean of the gradient, divided by the root of the running mean
// of its square. It keeps two floats a value, and each row of a table counts its own updates.
type Adam struct {
	Rate     float64
	Beta1    float64 // below 1; default 0.9
	Beta2    float64 // below 1; default 0.999
	Epsilon  float64 // default 1e-8
	Clip     Clip
	Schedule Schedule
}

// AdamW is [Adam] with decoupled weight decay: each update also takes Rate*Decay*w from w.
type AdamW struct {
	Rate     float64
	Beta1    float64 // below 1; default 0.9
	Beta2    float64 // below 1; default 0.999
	Epsilon  float64 // default 1e-8
	Decay    float64 // 0 is none, whereas PyTorch defaults to 0.01
	Clip     Clip
	Schedule Schedule
}

// FTRL is FTRL-Proximal, whose L1 term keeps weak features at exactly zero.
// It keeps two floats a value.
type FTRL struct {
	Rate     float64 // often called alpha
	Beta     float64 // softens the first steps; default 1
	L1, L2   float64 // weighed against the sum of all gradients, not their mean
	Clip     Clip
	Schedule Schedule
}

// Clip bounds each push on the trainer, before pushes are merged: first by Value, then by Norm.
// Zero sets no bound.
type Clip struct {
	Value float64 // the largest magnitude of an element
	Norm  float64 // the largest L2 norm of a dense push, or of each row of a table's push
}

func (SGD) rule()        {}
func (Momentum) rule()   {}
func (Adagrad) rule()    {}
func (RowAdagrad) rule() {}
func (Adam) rule()       {}
func (AdamW) rule()      {}
func (FTRL) rule()       {}
