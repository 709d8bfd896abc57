package kernel

import "math"

// MaxGradient is where the rules with state saturate a gradient, so that its square is finite.
const MaxGradient = 0x1p60

// minNormal is where a decaying average drops to zero. Rounding would otherwise hold it
// at a subnormal value for ever, and those are many times slower on some CPUs.
const minNormal = 0x1p-126

// SGD computes w -= rate*(g + decay*w).
func SGD(w, g []float32, rate, decay float32) {
	if len(w) != len(g) {
		panic(badLengths)
	}
	if useAVX2 && len(g) >= lanes {
		sgdAVX2(&w[0], &g[0], len(g), rate, decay)
		return
	}
	for i, d := range g {
		w[i] -= float32(rate * (d + float32(decay*w[i])))
	}
}

// MomentumArgs are the constants of one call of [Momentum].
type MomentumArgs struct {
	Rate, Decay, Momentum float32
	// The step is OfGradient*gradient + OfVelocity*velocity: 0 and 1, or 1 and Momentum for Nesterov's form.
	OfGradient, OfVelocity float32
}

// Momentum adds g to the decayed velocity, and moves w against it.
func Momentum(w, velocity, g []float32, a *MomentumArgs) {
	if len(w) != len(g) || len(velocity) != len(g) {
		panic(badLengths)
	}
	if useAVX2 && len(g) >= lanes {
		momentumAVX2(&w[0], &velocity[0], &g[0], len(g), a)
		return
	}
	for i, d := range g {
		d = clamp(d+float32(a.Decay*w[i]), MaxGradient)
		v := flush(float32(a.Momentum*velocity[i]) + d)
		velocity[i] = v
		w[i] -= float32(a.Rate * (float32(a.OfGradient*d) + float32(a.OfVelocity*v)))
	}
}

// Adagrad computes squares += g*g, then w -= rate*g/(sqrt(squares) + epsilon).
func Adagrad(w, squares, g []float32, rate, epsilon float32) {
	if len(w) != len(g) || len(squares) != len(g) {
		panic(badLengths)
	}
	if useAVX2 && len(g) >= lanes {
		adagradAVX2(&w[0], &squares[0], &g[0], len(g), rate, epsilon)
		return
	}
	for i, d := range g {
		d = clamp(d, MaxGradient)
		s := atMost(squares[i]+float32(d*d), math.MaxFloat32)
		squares[i] = s
		w[i] -= float32(rate * (d / (sqrt(s) + epsilon)))
	}
}

// AdamArgs are the constants of one call of [Adam].
type AdamArgs struct {
	Beta1, Rest1 float32 // Rest is 1 - Beta, rounded once
	Beta2, Rest2 float32
	Step         float32 // rate / (1 - Beta1^t)
	Unbias       float32 // 1 / sqrt(1 - Beta2^t)
	Epsilon      float32
	Shrink       float32 // rate * decay
}

// Adam updates the running means of g and of its square, and moves w by their ratio.
func Adam(w, mean, square, g []float32, a *AdamArgs) {
	if len(w) != len(g) || len(mean) != len(g) || len(square) != len(g) {
		panic(badLengths)
	}
	if useAVX2 && len(g) >= lanes {
		adamAVX2(&w[0], &mean[0], &square[0], &g[0], len(g), a)
		return
	}
	for i, d := range g {
		d = clamp(d, MaxGradient)
		m := flush(float32(a.Beta1*mean[i]) + float32(a.Rest1*d))
		s := flush(float32(a.Beta2*square[i]) + float32(a.Rest2*float32(d*d)))
		mean[i], square[i] = m, s
		ratio := m / (float32(sqrt(s)*a.Unbias) + a.Epsilon)
		w[i] -= float32(a.Step*ratio) + float32(a.Shrink*w[i])
	}
}

// FTRLArgs are the constants of one call of [FTRL].
type FTRLArgs struct{ InverseRate, Beta, L1, L2 float32 }

// FTRL is FTRL-Proximal. The usual sum z equals -(w*curvature + held), where held is the part
// that the L1 term absorbs. Keeping held in place of z leaves the rate out of the state.
func FTRL(w, squares, held, g []float32, a *FTRLArgs) {
	if len(w) != len(g) || len(squares) != len(g) || len(held) != len(g) {
		panic(badLengths)
	}
	if useAVX2 && len(g) >= lanes {
		ftrlAVX2(&w[0], &squares[0], &held[0], &g[0], len(g), a)
		return
	}
	for i, d := range g {
		d = clamp(d, MaxGradient)
		s := atMost(squares[i]+float32(d*d), math.MaxFloat32)
		curvature := atMost(float32((sqrt(s)+a.Beta)*a.InverseRate)+a.L2, math.MaxFloat32)
		pull := held[i] - d
		total := float32(w[i]*curvature) + pull
		h := clamp(total, a.L1)
		squares[i], held[i] = s, h
		if h == total {
			w[i] = 0
		} else {
			w[i] += (pull - h) / curvature
		}
	}
}

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }

func flush(x float32) float32 {
	if math.Float32bits(x)&^signBit < math.Float32bits(minNormal) {
		return 0
	}
	return x
}
