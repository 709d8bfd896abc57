package collective

import (
	"reflect"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/reduce"
)

// Number is the type of a tensor's elements. It includes Float16 and BFloat16.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr |
		~float32 | ~float64 | ~complex64 | ~complex128
}

// Float16 is the bits of an IEEE half float. Sums are made in float32, and rounded once.
type Float16 uint16

// BFloat16 is the upper half of a float32's bits. Sums are made in float32, and rounded once.
type BFloat16 uint16

// ToFloat16 returns the nearest Float16.
func ToFloat16(x float32) Float16 { return Float16(kernel.ToFloat16(x)) }

// ToBFloat16 returns the nearest BFloat16.
func ToBFloat16(x float32) BFloat16 { return BFloat16(kernel.ToBFloat16(x)) }

// Float32 returns the value.
func (x Float16) Float32() float32 { return kernel.FromFloat16(uint16(x)) }

// Float32 returns the value.
func (x BFloat16) Float32() float32 { return kernel.FromBFloat16(uint16(x)) }

var types = [...]reduce.Type{
	reflect.Int8: reduce.Int8, reflect.Int16: reduce.Int16, reflect.Int32: reduce.Int32, reflect.Int64: reduce.Int64,
	reflect.Uint8: reduce.Uint8, reflect.Uint16: reduce.Uint16, reflect.Uint32: reduce.Uint32, reflect.Uint64: reduce.Uint64,
	reflect.Int: reduce.Int64, reflect.Uint: reduce.Uint64, reflect.Uintptr: reduce.Uint64, // braid builds for 64-bit machines only
	reflect.Float32: reduce.Float32, reflect.Float64: reduce.Float64,
	reflect.Complex64: reduce.Complex64, reflect.Complex128: reduce.Complex128,
}

func typeOf[T Number]() reduce.Type {
	switch any(T(0)).(type) {
	case Float16:
		return reduce.Float16
	case BFloat16:
		return reduce.BFloat16
	}
	return types[reflect.TypeFor[T]().Kind()]
}

func valuesOf[T Number](data []byte) []T {
	if len(data) == 0 {
		return []T{}
	}
	return kernel.View[T](data)
}

// Op is how an allreduce combines the ranks' values.
type Op int

// The operators. Integers wrap on overflow, and their Average rounds down. Min and Max pass a NaN on.
const (
	Sum Op = iota + 1
	Average
	Min
	Max
	Product
	// Adasum is the sum where gradients are orthogonal and the average where they are the same.
	// It works on any number of ranks, and treats each tensor of a group apart.
	Adasum
)

var operators = map[Op]reduce.Op{Sum: reduce.Sum, Average: reduce.Sum, Adasum: reduce.Sum, Min: reduce.Min, Max: reduce.Max, Product: reduce.Product}
