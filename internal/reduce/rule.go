package reduce

import (
	"math"

	"github.com/braid-ml/braid/internal/protocol"
)

// Rule says how tensors are combined: Post * (Pre*a Op Pre*b Op …) / Divisor.
//
// Half floats are widened to float32, and rounded once at the end. Min and Max pass a NaN on. Integers wrap,
// and their division rounds down; a Sum that is divided is exact whenever the result fits the type.
type Rule struct {
	Type      Type
	Op        Op
	Pre, Post float64 // 0 means 1
	Divisor   int     // 0 means 1
}

// Check says why the rule cannot be used, with an error that wraps protocol.ErrInvalid.
func (r Rule) Check() error {
	switch {
	case !r.Type.Valid():
		return invalid("%v is unknown; use an integer, float or complex type", r.Type)
	case r.Op > Product:
		return invalid("%v is unknown; use Sum, Min, Max or Product", r.Op)
	case r.Type.complex() && (r.Op == Min || r.Op == Max):
		return invalid("%v needs an order, and %v has none; use Sum or Product, or pass the parts as floats", r.Op, r.Type)
	case r.Divisor < 0:
		return invalid("the divisor is %d; use a positive one, or 0 for none", r.Divisor)
	}
	if err := r.checkScale("prescale", r.Pre); err != nil {
		return err
	}
	return r.checkScale("postscale", r.Post)
}

func (r Rule) checkScale(name string, scale float64) error {
	switch {
	case !scales(scale):
		return nil
	case math.IsNaN(scale) || math.IsInf(scale, 0):
		return invalid("the %s is %v; use a finite number", name, scale)
	case r.Type.Integer():
		bits := 8 * r.Type.Size()
		low, end := -math.Ldexp(1, bits-1), math.Ldexp(1, bits-1)
		if r.Type.unsigned() {
			low, end = 0, math.Ldexp(1, min(bits, 63))
		}
		if scale != math.Trunc(scale) {
			return invalid("the %s %v is a fraction, which %v cannot hold; use a whole number, or a float type", name, scale, r.Type)
		}
		if scale < low || scale >= end {
			return invalid("the %s %v is out of range for %v; use a type that holds it", name, scale, r.Type)
		}
	case r.Type != Float64 && r.Type != Complex128:
		if size := math.Abs(scale); size > math.MaxFloat32 || size < math.SmallestNonzeroFloat32 {
			return invalid("the %s %v is out of range for the float32 in which %v is scaled; use float64", name, scale, r.Type)
		}
	}
	return nil
}

func invalid(format string, args ...any) error {
	return protocol.Errorf(protocol.ErrInvalid, format, args...)
}

func scales(scale float64) bool { return scale != 0 && scale != 1 }

// Fold combines one or more sources into dst, in their order. The rule must have passed Check. It does not allocate.
func (r Rule) Fold(dst []byte, sources [][]byte) {
	checkLengths(len(dst), sources)
	if r.Pre == 0 {
		r.Pre = 1
	}
	if r.Post == 0 {
		r.Post = 1
	}
	r.Divisor = max(r.Divisor, 1)
	if len(sources) == 1 && r.plain() {
		copy(dst, sources[0])
		return
	}
	switch r.Type {
	case Int8:
		foldIntegers[int8](r, dst, sources)
	case Int16:
		foldIntegers[int16](r, dst, sources)
	case Int32:
		foldIntegers[int32](r, dst, sources)
	case Int64:
		foldIntegers[int64](r, dst, sources)
	case Uint8:
		foldIntegers[uint8](r, dst, sources)
	case Uint16:
		foldIntegers[uint16](r, dst, sources)
	case Uint32:
		foldIntegers[uint32](r, dst, sources)
	case Uint64:
		foldIntegers[uint64](r, dst, sources)
	case Float16, BFloat16:
		foldHalves(r, dst, sources)
	case Float32, Complex64:
		foldFloats[float32](r, dst, sources)
	case Float64, Complex128:
		foldFloats[float64](r, dst, sources)
	}
}

// plain reports whether the rule, with its zeros filled in, only combines.
func (r Rule) plain() bool { return r.Pre == 1 && r.Post == 1 && r.Divisor == 1 }
