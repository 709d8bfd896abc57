package merge

import (
	"runtime"
	"sync"

	"github.com/braid-ml/braid/internal/kernel"
)

// shareValues is the least that is worth another core.
const shareValues = 1 << 19

// MaxAbs is kernel.MaxAbs. Nothing can be sent before a push is known to be
// finite, so a large one is read by several cores.
func MaxAbs(grad []float32) float32 {
	shares := len(grad) / shareValues
	if shares < 2 {
		return maxAbs(grad)
	}
	shares = min(shares, runtime.GOMAXPROCS(0), 4)
	var wg sync.WaitGroup
	tops := make([]float32, shares)
	top := func(i int) { tops[i] = maxAbs(grad[i*len(grad)/shares : (i+1)*len(grad)/shares]) }
	for i := 1; i < shares; i++ {
		wg.Go(func() { top(i) })
	}
	top(0)
	wg.Wait()
	return kernel.MaxAbs(tops)
}

func maxAbs(grad []float32) (top float32) {
	for from, to := range spans(len(grad)) {
		top = max(top, kernel.MaxAbs(grad[from:to])) // which keeps a NaN
	}
	return top
}
