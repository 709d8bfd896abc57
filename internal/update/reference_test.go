package update

import (
	"cmp"
	"math"

	"github.com/braid-ml/braid/optim"
)

// reference returns a function that updates w by g in float64. It follows the textbook form of
// each rule, and shares no code, defaults or layout of state with the package.
func reference(rule optim.Rule, w []float64) func(g []float64) {
	a, b := make([]float64, len(w)), make([]float64, len(w))
	t := 0.0
	switch o := rule.(type) {
	case optim.SGD:
		return func(g []float64) {
			for i := range w {
				w[i] = w[i]*(1-o.Rate*o.Decay) - o.Rate*g[i]
			}
		}
	case optim.Momentum:
		mu := cmp.Or(o.Momentum, 0.9)
		return func(g []float64) {
			for i := range w {
				d := g[i] + o.Decay*w[i]
				a[i] = mu*a[i] + d
				if o.Nesterov {
					w[i] -= o.Rate * (d + mu*a[i])
				} else {
					w[i] -= o.Rate * a[i]
				}
			}
		}
	case optim.Adagrad:
		return func(g []float64) {
			for i := range w {
				a[i] += g[i] * g[i]
				w[i] -= o.Rate * g[i] / (math.Sqrt(o.Accumulator+a[i]) + cmp.Or(o.Epsilon, 1e-10))
			}
		}
	case optim.RowAdagrad:
		return func(g []float64) {
			for _, d := range g {
				t += d * d / float64(len(g))
			}
			for i := range w {
				w[i] -= o.Rate * g[i] / (math.Sqrt(o.Accumulator+t) + cmp.Or(o.Epsilon, 1e-10))
			}
		}
	case optim.Adam:
		return reference(optim.AdamW{Rate: o.Rate, Beta1: o.Beta1, Beta2: o.Beta2, Epsilon: o.Epsilon}, w)
	case optim.AdamW:
		b1, b2 := cmp.Or(o.Beta1, 0.9), cmp.Or(o.Beta2, 0.999)
		return func(g []float64) {
			t++
			for i := range w {
				w[i] *= 1 - o.Rate*o.Decay
				a[i] = b1*a[i] + (1-b1)*g[i]
				b[i] = b2*b[i] + (1-b2)*g[i]*g[i]
				w[i] -= o.Rate * a[i] / (1 - math.Pow(b1, t)) / (math.Sqrt(b[i]/(1-math.Pow(b2, t))) + cmp.Or(o.Epsilon, 1e-8))
			}
		}
	case optim.FTRL:
		z, n, beta := a, b, cmp.Or(o.Beta, 1)
		for i := range w {
			if w[i] != 0 { // the z whose solution is w
				z[i] = -w[i]*(beta/o.Rate+o.L2) - math.Copysign(o.L1, w[i])
			}
		}
		return func(g []float64) {
			for i := range w {
				sigma := (math.Sqrt(n[i]+g[i]*g[i]) - math.Sqrt(n[i])) / o.Rate
				z[i] += g[i] - sigma*w[i]
				n[i] += g[i] * g[i]
				w[i] = 0
				if math.Abs(z[i]) > o.L1 {
					w[i] = -(z[i] - math.Copysign(o.L1, z[i])) / ((beta+math.Sqrt(n[i]))/o.Rate + o.L2)
				}
			}
		}
	}
	panic("no reference")
}
