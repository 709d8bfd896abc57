package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// reduce finishes a function that returns what fold does.
func reduce(combine func(...operand.Op), term func(lane) vector) {
	result := fold(combine, term)
	build.VZEROUPPER()
	build.Store(result, build.ReturnIndex(0))
	build.RET()
}

// fold combines term over n floats. The identity of combine must be zero.
// It keeps four vectors of partial results, folds them in halves, and then takes the floats left over.
func fold(combine func(...operand.Op), term func(lane) vector) reg.Register {
	var partial [4]vector
	for i := range partial {
		partial[i] = build.YMM()
		build.VXORPS(partial[i], partial[i], partial[i])
	}
	accumulate := func(v lane) {
		into := v.reg(partial[v.offset/lanes])
		combine(v.reg(term(v)), into, into)
	}
	l := newLoop()
	l.by(lanes, len(partial), accumulate)
	l.by(lanes, 1, accumulate)

	combine(partial[2], partial[0], partial[0])
	combine(partial[3], partial[1], partial[1])
	combine(partial[1], partial[0], partial[0])
	result, upper := partial[0].AsX(), build.XMM()
	build.VEXTRACTF128(operand.U8(1), partial[0], upper)
	combine(upper, result, result)
	build.VMOVHLPS(result, result, upper)
	combine(upper, result, result)
	build.VMOVSHDUP(result, upper)
	combine(upper, result, result)

	l.by(1, 1, accumulate)
	return result
}

func dot() {
	build.Implement("dotAVX2")
	x, y := pointer("x"), pointer("y")
	reduce(build.VADDPS, func(v lane) vector { return v.mul(v.load(x), v.load(y)) })
}

func maxAbs() {
	build.Implement("maxAbsAVX2")
	x, magnitude := pointer("x"), bitPattern(1<<31-1)
	reduce(build.VPMAXUD, func(v lane) vector { return v.op(build.VANDPS, v.load(x), magnitude) })
}
