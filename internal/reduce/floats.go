package reduce

import (
	"math"

	"github.com/braid-ml/braid/internal/kernel"
)

// foldFloats takes a complex number as two floats.
func foldFloats[F float](r Rule, dst []byte, sources [][]byte) {
	out := kernel.View[F](dst)
	if len(sources) == 2 && r.plain() {
		combine(r, out, kernel.View[F](sources[0]), kernel.View[F](sources[1]))
		return
	}
	if singles, ok := any(out).([]float32); ok && len(sources) == 2 && r.Op == Sum && r.Pre == 1 {
		kernel.SumRatio(singles, float32(r.Post), kernel.View[float32](sources[0]), kernel.View[float32](sources[1]), float32(r.Divisor))
		return
	}
	// dst may be a source that is still to be read, so only a block's last pass writes to it.
	var totals, terms [block]F
	for from := 0; from < len(out); from += block {
		to := min(from+block, len(out))
		total := prescaled(r, totals[:to-from], kernel.View[F](sources[0])[from:to])
		for k := 1; k < len(sources); k++ {
			next := totals[:to-from]
			if k == len(sources)-1 && r.plain() {
				next = out[from:to]
			}
			combine(r, next, total, prescaled(r, terms[:to-from], kernel.View[F](sources[k])[from:to]))
			total = next
		}
		if !r.plain() {
			postscale(r, out[from:to], total)
		}
	}
}

func foldHalves(r Rule, dst []byte, sources [][]byte) {
	var totals, terms [block]float32
	for from := 0; from < len(dst); from += 2 * block {
		to := min(from+2*block, len(dst))
		total := widen(r.Type, &totals, sources[0][from:to])
		prescaled(r, total, total)
		for _, source := range sources[1:] {
			term := widen(r.Type, &terms, source[from:to])
			combine(r, total, total, prescaled(r, term, term))
		}
		if !r.plain() {
			postscale(r, total, total)
		}
		narrow(r.Type, dst[from:to], total)
	}
}

// widen returns up to a block of float32s or halves as float32s, in buffer if they need converting.
func widen(t Type, buffer *[block]float32, source []byte) []float32 {
	if t == Float32 {
		return kernel.View[float32](source)
	}
	x := buffer[:len(source)/2]
	if t == Float16 {
		kernel.WidenFloat16(x, kernel.View[uint16](source))
	} else {
		kernel.WidenBFloat16(x, kernel.View[uint16](source))
	}
	return x
}

func narrow(t Type, dst []byte, x []float32) {
	if t == Float16 {
		kernel.NarrowFloat16(kernel.View[uint16](dst), x)
	} else {
		kernel.NarrowBFloat16(kernel.View[uint16](dst), x)
	}
}

// prescaled returns Pre*x, in buffer unless it is x.
func prescaled[F float](r Rule, buffer, x []F) []F {
	if r.Pre == 1 {
		return x
	}
	if singles, ok := any(buffer).([]float32); ok {
		kernel.Scale(singles, float32(r.Pre), any(x).([]float32))
		return buffer
	}
	for i, v := range x {
		buffer[i] = F(r.Pre) * v
	}
	return buffer
}

func postscale[F float](r Rule, dst, x []F) {
	if singles, ok := any(dst).([]float32); ok {
		kernel.Ratio(singles, float32(r.Post), any(x).([]float32), float32(r.Divisor))
		return
	}
	post, divisor := F(r.Post), F(r.Divisor)
	for i, v := range x {
		dst[i] = oneNaN(post * v / divisor)
	}
}

func combine[F float](r Rule, dst, x, y []F) {
	if r.Op == Product && r.Type.complex() {
		for i := 0; i+1 < len(dst); i += 2 {
			a, b, c, d := x[i], x[i+1], y[i], y[i+1]
			dst[i], dst[i+1] = oneNaN(F(a*c)-F(b*d)), oneNaN(F(a*d)+F(b*c)) //nolint:unconvert // they keep the compiler from fusing
		}
		return
	}
	if singles, ok := any(dst).([]float32); ok {
		combineSingles(r.Op, singles, any(x).([]float32), any(y).([]float32))
		return
	}
	x, y = x[:len(dst)], y[:len(dst)]
	switch r.Op {
	case Sum:
		for i := range dst {
			dst[i] = oneNaN(x[i] + y[i])
		}
	case Min:
		for i := range dst {
			dst[i] = oneNaN(min(x[i], y[i]))
		}
	case Max:
		for i := range dst {
			dst[i] = oneNaN(max(x[i], y[i]))
		}
	case Product:
		for i := range dst {
			dst[i] = oneNaN(x[i] * y[i])
		}
	}
}

func combineSingles(op Op, dst, x, y []float32) {
	switch op {
	case Sum:
		kernel.Sum(dst, x, y)
	case Min:
		kernel.Min(dst, x, y)
	case Max:
		kernel.Max(dst, x, y)
	case Product:
		kernel.Product(dst, x, y)
	}
}

// oneNaN replaces any NaN with the kernels' own, since CPUs differ in the sign and payload that they choose.
func oneNaN[F float](x F) F {
	if x != x { //nolint:gocritic // it holds for a NaN
		return F(math.Float64frombits(0x7ff8 << 48))
	}
	return x
}
