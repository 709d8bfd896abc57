package optim

// Schedule scales a rule's rate by the job's step; nil keeps it constant.
// Every schedule first rises in a straight line to the full rate, over Warmup steps.
type Schedule interface{ schedule() }

// Linear falls in a straight line to Floor times the rate, and stays there.
type Linear struct {
	Warmup int
	Steps  int     // the step at which the fall ends, warm-up included; 0 for a warm-up alone
	Floor  float64 // a fraction of the rate, from 0 to 1
}

// Cosine falls along half a cosine wave to Floor times the rate, and stays there.
type Cosine struct {
	Warmup int
	Steps  int     // the step at which the fall ends, warm-up included; 0 for a warm-up alone
	Floor  float64 // a fraction of the rate, from 0 to 1
}

// Exponential multiplies the rate by Factor every Steps steps after the warm-up.
type Exponential struct {
	Warmup int
	Steps  int
	Factor float64 // above 0, at most 1
}

func (Linear) schedule()      {}
func (Cosine) schedule()      {}
func (Exponential) schedule() {}
