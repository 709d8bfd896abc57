package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// eachHalf finishes a function that runs body over n floats and as many halves, in whole vectors.
func eachHalf(body func(floats, halves operand.Mem)) {
	halves, x := pointer("halves"), pointer("x")
	newLoop().by(lanes, 1, func(v lane) { body(v.at(x), operand.Mem{Base: halves, Index: v.index, Scale: 2}) })
	finish()
}

func halves() {
	build.Implement("narrowFloat16AVX2")
	eachHalf(func(floats, halves operand.Mem) {
		const nearestEven = 0
		build.VCVTPS2PH(operand.U8(nearestEven), apply(build.VMOVUPS, floats), halves)
	})

	build.Implement("widenFloat16AVX2")
	eachHalf(func(floats, halves operand.Mem) { build.VMOVUPS(apply(build.VCVTPH2PS, halves), floats) })

	build.Implement("narrowBFloat16AVX2")
	one, half, quiet := bitPattern(1), bitPattern(0x7fff), bitPattern(quietBits)
	eachHalf(func(floats, halves operand.Mem) {
		x := apply(build.VMOVUPS, floats)
		odd := v8.op(build.VANDPS, apply(build.VPSRLD, operand.U8(16), x), one)
		rounded := v8.op(build.VPADDD, x, v8.op(build.VPADDD, odd, half))
		x = apply(build.VPSRLD, operand.U8(16), v8.nanWhere(x, x, rounded, v8.op(build.VORPS, x, quiet)))
		// Packing works within each half of a vector, and leaves the middle quarters swapped.
		build.VMOVDQU(apply(build.VPERMQ, operand.U8(0xd8), v8.op(build.VPACKUSDW, x, x)).AsX(), halves)
	})

	build.Implement("widenBFloat16AVX2")
	eachHalf(func(floats, halves operand.Mem) {
		build.VMOVUPS(apply(build.VPSLLD, operand.U8(16), apply(build.VPMOVZXWD, halves)), floats)
	})
}
