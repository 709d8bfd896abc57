package reduce

import "fmt"

// Type is the type of a tensor's elements. The numbers travel between ranks, so new ones go last.
type Type uint8

// The types. Zero is none.
const (
	Int8 Type = iota + 1
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float16
	BFloat16
	Float32
	Float64
	Complex64
	Complex128
)

var types = [...]struct {
	name string
	size int
}{
	Int8: {"int8", 1}, Int16: {"int16", 2}, Int32: {"int32", 4}, Int64: {"int64", 8},
	Uint8: {"uint8", 1}, Uint16: {"uint16", 2}, Uint32: {"uint32", 4}, Uint64: {"uint64", 8},
	Float16: {"float16", 2}, BFloat16: {"bfloat16", 2}, Float32: {"float32", 4}, Float64: {"float64", 8},
	Complex64: {"complex64", 8}, Complex128: {"complex128", 16},
}

// Valid reports whether t is one of the types.
func (t Type) Valid() bool { return t >= Int8 && int(t) < len(types) }

// Size returns the bytes of one element, or 0 if t is not valid.
func (t Type) Size() int {
	if !t.Valid() {
		return 0
	}
	return types[t].size
}

func (t Type) String() string {
	if !t.Valid() {
		return fmt.Sprintf("type %d", uint8(t))
	}
	return types[t].name
}

// Half reports whether t is a float of 16 bits.
func (t Type) Half() bool { return t == Float16 || t == BFloat16 }

// Integer reports whether t is an integer, signed or not.
func (t Type) Integer() bool { return t >= Int8 && t <= Uint64 }

func (t Type) unsigned() bool { return t >= Uint8 && t <= Uint64 }

func (t Type) complex() bool { return t == Complex64 || t == Complex128 }

// Op is a way to combine two elements. Like a Type, it travels as its number.
type Op uint8

// The operators.
const (
	Sum Op = iota
	Min
	Max
	Product
)

func (o Op) String() string {
	if o > Product {
		return fmt.Sprintf("operator %d", uint8(o))
	}
	return [...]string{"Sum", "Min", "Max", "Product"}[o]
}

type (
	integer interface {
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
	}
	float interface{ float32 | float64 }
)

// block is how many elements are worked on at once. They stay in the first cache, in buffers on the stack.
const block = 512

func checkLengths(size int, sources [][]byte) {
	for _, source := range sources {
		if len(source) != size {
			panic("reduce: slices differ in length")
		}
	}
}
